"""Speaker embeddings: whose voice a stretch of speech is. They stay in the call's memory."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Protocol

import msgspec
import numpy as np

from streamer.audio.frames import WIDE_RATE
from streamer.errors import BundleError
from streamer.features.voice import widen
from streamer.inference import Floats, Session, open_network

_SECOND_LAYER = "/layers.1/attention_norm/LayerNormalization"


class EmbeddingSpace(msgspec.Struct, frozen=True):
    """How one speaker model's embeddings vary. Variances are summed over dimensions."""

    line: float
    speaker: float
    mood: float
    turn: float
    words: float  # of one second of speech; it falls with the length
    freedom: float  # degrees of freedom: how many independent numbers an embedding is worth
    newcomer: float  # log odds of a further speaker, where their number is unknown

    def noise(self, seconds: float) -> float:
        return self.turn + self.words / seconds

    def rescale(self, embedding: Floats, seconds: float) -> Floats:
        """Give a unit embedding its expected length: much of a short turn's is noise."""
        return embedding * math.sqrt(self.line + self.speaker + self.mood + self.noise(seconds))


class EmbeddingSpaces(msgspec.Struct, frozen=True):
    """Once the speakers are counted, a mood cannot add one, so less need be put down to mood."""

    uncounted: EmbeddingSpace
    counted: EmbeddingSpace


class StepEmbeddings(NamedTuple):
    steps: Floats  # (equal steps of time, size): any stretch of them adds up to its embedding
    encode: Callable[[], Floats] | None = None  # gives the encoder's output, from the work done


class SpeakerModel(Protocol):
    spaces: EmbeddingSpaces

    def embed(self, samples: Floats, rate: int) -> StepEmbeddings: ...


def unit(vectors: Floats) -> Floats:
    return vectors / (np.sqrt(np.square(vectors).sum(axis=-1, keepdims=True)) + 1e-9)


class EncoderSpeakerModel:
    """A small head on the encoder's first layer, which a scored turn needs anyway."""

    def __init__(self, head: Path, encoder: Path, *, share: bool) -> None:
        """`share` says that the bundle has this encoder too."""
        self._head = open_network(str(head))
        about = self._head.get_modelmeta().custom_metadata_map
        self.spaces = msgspec.json.decode(about["spaces"], type=EmbeddingSpaces)
        self._lower, upper = split_encoder(encoder)
        self._upper = upper if share else None

    def embed(self, samples: Floats, rate: int) -> StepEmbeddings:
        (frames,) = self._lower.run(None, {"wave": widen(samples, rate)[None]})
        steps = self._head.run(None, {"frames": frames})[0][0]
        return StepEmbeddings(steps, self._upper and partial(_run, self._upper, frames))


def split_encoder(path: Path) -> tuple[Session, Session]:
    """The encoder up to the end of its first layer, and the rest of it."""
    import onnx

    model = onnx.load(path)
    cut = next((node.input[0] for node in model.graph.node if node.name == _SECOND_LAYER), None)
    if cut is None:
        raise BundleError(f"{path}: telling speakers apart needs an encoder of two layers or more")
    shape = (1, "frames", "width")
    model.graph.value_info.append(
        onnx.helper.make_tensor_value_info(cut, onnx.TensorProto.FLOAT, shape)
    )
    whole = onnx.utils.Extractor(model)
    lower, upper = whole.extract_model(["wave"], [cut]), whole.extract_model([cut], ["pooled"])
    return open_network(lower.SerializeToString()), open_network(upper.SerializeToString())


class FilterBankSpeakerModel:
    """A WeSpeaker or 3D-Speaker network: 80 Kaldi filter banks in, one embedding out."""

    # A guess that should suit most such networks; it is fitted to none.
    _SPACE = EmbeddingSpace(
        line=0.1, speaker=0.5, mood=0.15, turn=0.1, words=0.4, freedom=40, newcomer=-2
    )
    spaces = EmbeddingSpaces(_SPACE, _SPACE)
    _BANDS, _STEP, _REACH = 80, 50, 50  # in frames of 10 ms: each step is heard with its neighbours

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise BundleError(f"speaker model {path}: there is no such file")
        try:
            self._network = open_network(str(path))
            port = self._network.get_inputs()[0]
            self._window = "hamming" if port.name == "feats" else "povey"  # `feats` is WeSpeaker's
            for seconds in (1, 2):
                self.embed(np.zeros(seconds * WIDE_RATE, np.float32), WIDE_RATE)
        except Exception:  # onnxruntime's errors share no narrower base
            raise BundleError(
                f"speaker model {path}: not an ONNX network that takes (1, frames, {self._BANDS})"
            ) from None

    def embed(self, samples: Floats, rate: int) -> StepEmbeddings:
        import kaldi_native_fbank as kaldi

        options = kaldi.FbankOptions()
        options.frame_opts.dither, options.frame_opts.window_type = 0, self._window
        options.mel_opts.num_bins = self._BANDS
        banks = kaldi.OnlineFbank(options)
        banks.accept_waveform(WIDE_RATE, (widen(samples, rate) * 32768).tolist())
        banks.input_finished()
        frames = np.array([banks.get_frame(n) for n in range(banks.num_frames_ready)], np.float32)
        edges = np.linspace(0, len(frames), max(1, round(len(frames) / self._STEP)) + 1).astype(int)
        windows = (
            frames[max(0, start - self._REACH) : end + self._REACH]
            for start, end in pairwise(edges)
        )
        return StepEmbeddings(
            unit(np.array([_run(self._network, (w - w.mean(0))[None]) for w in windows]))
        )


def _run(network: Session, values: Floats) -> Floats:
    return network.run(None, {network.get_inputs()[0].name: values})[-1].reshape(-1)
