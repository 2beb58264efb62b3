"""The text encoder: what one turn's words mean, as numbers."""

import threading
from collections.abc import Callable

import numpy as np

from streamer.inference import Floats, Session

MAX_TOKENS = 128  # at a time


class TextEncoder:
    """The network is opened at first use, so that voice alone does not pay for it."""

    def __init__(self, open_encoder: Callable[[], Session]) -> None:
        self._open_encoder = open_encoder
        self._encoder: Session | None = None
        self._lock = threading.Lock()

    def load(self) -> Session:
        with self._lock:
            if self._encoder is None:
                from tokenizers import Tokenizer

                encoder = self._open_encoder()
                about = encoder.get_modelmeta().custom_metadata_map
                self._tokenizer = Tokenizer.from_str(about["tokenizer"])
                self._tokenizer.no_padding()
                self._tokenizer.enable_truncation(MAX_TOKENS)
                self._encoder = encoder
            return self._encoder

    def encode(self, text: str) -> Floats:
        """Each tone's logit, then the pooled encoding. A long text is the mean of its parts."""
        encoder = self.load()
        first = self._tokenizer.encode(text)
        parts = [np.array([part.ids]) for part in (first, *first.overflowing)]
        vectors = [encoder.run(None, {"tokens": tokens})[0][0] for tokens in parts]
        return np.average(vectors, 0, [tokens.size for tokens in parts]).astype(np.float32)
