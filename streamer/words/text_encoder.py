"""The text encoder: what one turn's words mean, as numbers."""

import re
import threading
import unicodedata
from collections.abc import Callable

import numpy as np

from streamer.inference import Floats, Session

MAX_TOKENS = 128  # at a time
# An emoji, with its skin tone and any repeats of it.
_EMOJI = re.compile(
    r"([\u2600-\u27bf\u2b50\U0001f300-\U0001faff])(?:\1|[\ufe0f\u200d\U0001f3fb-\U0001f3ff])*"
)


def normalise(text: str) -> str:
    """Rewrite what a tokenizer has no good pieces for: emoji, and words in capitals."""
    words = text.split()
    capitals = [word.isupper() and len(word) > 1 for word in words]
    text = " ".join(w.lower() if upper else w for w, upper in zip(words, capitals, strict=True))
    if sum(capitals) > max(1, len(words) / 2):  # so that shouting still shows
        text += "!"
    return _EMOJI.sub(lambda emoji: f" ({unicodedata.name(emoji[1], '').lower()}) ", text)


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
        """Each class's logit, then the pooled encoding. A long text is the mean of its parts."""
        encoder = self.load()
        first = self._tokenizer.encode(normalise(text))
        parts = [np.array([part.ids]) for part in (first, *first.overflowing)]
        vectors = [encoder.run(None, {"tokens": tokens})[0][0] for tokens in parts]
        return np.average(vectors, 0, [tokens.size for tokens in parts]).astype(np.float32)
