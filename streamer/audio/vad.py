"""Voice activity detection (VAD): each frame's probability of speech, for many calls at once.

The networks hold Silero VAD's weights; `erc-stream train vad` makes their files.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamer.audio.frames import FRAME_S
from streamer.inference import Floats, Session, open_network, shipped_folder

STATE_SIZE = 128  # of the network's LSTM
# Larger batches are no faster, and their work space would leave the cache.
_MAX_BATCH_FRAMES = 256
# Silero misses quiet speech, so it hears each channel with its loudest recent frame at one power.
_TARGET_POWER = 0.06
_MAX_GAIN = 300.0  # in power: 25 dB
_SILENT_BELOW = 1e-6  # frames 60 dB down count as pure silence, which is worked out only once
_LEVEL_DECAY = 0.996  # a frame: about half a dB a second
_MIXED_DECAY = 0.98  # 3 dB a second: the next to speak may be much quieter


class Activity(NamedTuple):
    """Both are (frames, channels)."""

    probability: Floats
    power: Floats


class VadState:
    """The VAD's recurrent state and gain control for one call's channels."""

    def __init__(self, rate: int, channels: int, mixed: bool = False) -> None:
        self.decay = np.full(channels, _MIXED_DECAY if mixed else _LEVEL_DECAY, np.float32)
        self.network = load_network(rate)
        self.context = np.zeros((channels, context_size(rate)), np.float32)
        self.memory = np.zeros((2, channels, STATE_SIZE), np.float32)
        self.level = np.zeros(channels, np.float32)


Job = tuple[VadState, Floats]


def context_size(rate: int) -> int:
    """Samples of the previous frame that the network takes ahead of each frame."""
    return round(rate * FRAME_S) // 8


def network_path(models: Path, rate: int) -> Path:
    return models / "vad" / f"{rate}.onnx"


@cache
def load_network(rate: int) -> Session:
    """The shipped network for 8000 or 16000 Hz."""
    return open_network(str(network_path(shipped_folder(), rate)))


def detect(jobs: Sequence[Job]) -> list[Activity]:
    """Run each call's (frames, channels, samples) on its own state, batching those alike."""
    alike: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for index, (_, frames) in enumerate(jobs):
        alike[frames.shape].append(index)
    found: dict[int, Activity] = {}
    for (count, channels, _), indices in alike.items():
        if not count:
            nothing = np.zeros((0, channels), np.float32)
            found.update(dict.fromkeys(indices, Activity(nothing, nothing)))
            continue
        size = max(1, _MAX_BATCH_FRAMES // (count * channels))
        for first in range(0, len(indices), size):
            batch = indices[first : first + size]
            found.update(zip(batch, _run([jobs[index] for index in batch]), strict=True))
    return [found[index] for index in range(len(jobs))]


def _run(jobs: list[Job]) -> list[Activity]:
    states = [state for state, _ in jobs]
    reach = states[0].context.shape[1]
    frames = np.ascontiguousarray(np.concatenate([frames for _, frames in jobs], axis=1))
    tails = frames[:, :, -reach:]
    contexts = np.concatenate((np.concatenate([s.context for s in states])[None], tails[:-1]))
    audio = np.concatenate((contexts, frames), axis=2)
    audio -= audio.mean(axis=2, keepdims=True)
    power = np.einsum("tbs,tbs->tb", audio, audio) / audio.shape[2]

    level, levels = np.concatenate([state.level for state in states]), np.empty_like(power)
    decay = np.concatenate([state.decay for state in states])
    for step, frame_power in enumerate(power):
        level = levels[step] = np.maximum(level * decay, frame_power)
    gain = _TARGET_POWER / np.maximum(levels, _TARGET_POWER / _MAX_GAIN)
    audible = power * gain > _SILENT_BELOW * _TARGET_POWER
    rows = np.zeros((1 + audible.sum(), audio.shape[2]), np.float32)
    np.multiply(audio[audible], np.sqrt(gain[audible])[:, None], out=rows[1:])
    order = audible.cumsum().reshape(audible.shape) * audible

    memory = np.concatenate([state.memory for state in states], axis=1)
    feed = {"audio": rows, "order": order, "h": memory[:1], "c": memory[1:]}
    probability, *outputs = states[0].network.run(None, feed)
    memory, context = np.concatenate(outputs), tails[-1].copy()
    channels = len(states[0].level)
    found = []
    for position, state in enumerate(states):
        own = slice(position * channels, (position + 1) * channels)
        state.memory, state.context, state.level = memory[:, own], context[own], level[own]
        found.append(Activity(probability[:, own], power[:, own]))
    return found
