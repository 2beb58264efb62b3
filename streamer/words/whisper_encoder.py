"""Whisper's encoder, run on one utterance at a time as if it had its whole window.

Whisper expects 30 s, and mishears or loops when it gets a moment. So the utterance is placed after
the speaker's earlier ones, and attends to their keys and values, which were kept; a few ready-made
frames stand for the silence in the rest of the window. Only the utterance itself is computed.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamer.inference import Floats, Session, open_network
from streamer.words.whisper_mel import HOP, log_mel
from streamer.words.whisper_memory import HEAD_SIZE, Memory, join

FRAME = 2 * HOP  # samples
# These count frames, of 20 ms.
WINDOW = 1500
_PAUSE = 25  # of silence, computed after the utterance
_SILENCE_STRIDE = 20
# Neighbouring frames are much alike, and Whisper-base needs 25 kB for each on either side.
_ENCODER_STRIDE, _DECODER_STRIDE = 2, 2


class Encoded(NamedTuple):
    """The start of a window, as each half of Whisper reads it."""

    frames: int
    for_encoder: Memory
    for_decoder: Memory


class Window(NamedTuple):
    """A window whose last sound has just been encoded."""

    whole: Memory  # for the decoder
    utterance: Memory  # the same, without what came before the utterance
    kept: Encoded  # for the next utterance to follow


class Encoder:
    def __init__(self, network: Path, silence: Path) -> None:
        # The encoder is much of a long turn's delay, and its matrices are large enough to share.
        self._network = open_network(str(network), threads=2)
        with np.load(silence) as tables:
            self._bands = int(tables["bands"])
            arrays = [tables[f"arr_{number}"] for number in range(len(tables) - 1)]
        count = _cache_count(self._network)
        bias = np.full(WINDOW // _SILENCE_STRIDE, np.log(_SILENCE_STRIDE), np.float32)
        self._silence = Memory(arrays[:count], bias), Memory(arrays[count:], bias)
        self._nothing = Encoded(0, *(memory.part(0, 0) for memory in self._silence))

    def encode(self, wave: Floats, earlier: Encoded | None, repeated: int = 0) -> Window:
        """`wave` is whole frames at 16 kHz. Its first `repeated` samples are earlier utterances."""
        earlier = earlier or self._nothing
        frames, first = len(wave) // FRAME, repeated // FRAME
        positions = earlier.frames + np.arange(frames + _PAUSE)
        first_silent = positions[-1] // _SILENCE_STRIDE + 1
        own_silence, cross_silence = (memory.part(first_silent) for memory in self._silence)
        cache = join((earlier.for_encoder, own_silence))
        own, cross = _run(
            self._network, log_mel(wave, self._bands, 2 * len(positions)), positions, cache
        )
        kept = Encoded(
            earlier.frames + frames,
            join((earlier.for_encoder, own.part(0, frames, _ENCODER_STRIDE))),
            join((earlier.for_decoder, cross.part(0, frames, _DECODER_STRIDE))),
        )
        utterance = join((cross.part(first), cross_silence))
        whole = join((earlier.for_decoder, cross.part(0, first, _DECODER_STRIDE), utterance))
        return Window(whole, utterance, kept)


def save_silence(network: Path, target: Path, bands: int, width: int) -> None:
    """Encode a silent window once, and keep the frames that will stand for it."""
    session, heads = open_network(str(network)), width // HEAD_SIZE
    # A moment of hiss sets the level against which the rest of the window is silent.
    hiss = np.random.default_rng(0).normal(0, 0.3, 1600).astype(np.float32)
    shapes = [(heads, HEAD_SIZE, 0), (heads, 0, HEAD_SIZE)] * (_cache_count(session) // 2)
    empty = Memory.of([np.zeros(shape, np.float32) for shape in shapes])
    found = _run(session, log_mel(hiss, bands, 2 * WINDOW), np.arange(WINDOW), empty)
    arrays = [array for memory in found for array in memory.part(stride=_SILENCE_STRIDE).arrays]
    np.savez(target, *map(np.ascontiguousarray, arrays), bands=bands)


def _run(
    network: Session, mel: Floats, positions: np.ndarray, cache: Memory
) -> tuple[Memory, Memory]:
    """The new frames, for the encoder and for the decoder."""
    feed = Memory(cache.arrays, np.pad(cache.bias, (0, len(positions)))).inputs("self0")
    outputs = network.run(None, feed | {"mel": mel, "positions": positions.astype(np.int64)})
    count = len(cache.arrays)
    return Memory.of(outputs[:count]).part(cache.size), Memory.of(outputs[count:])


def _cache_count(network: Session) -> int:
    return sum(port.name[-1].isdigit() for port in network.get_inputs())
