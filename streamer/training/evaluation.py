"""Play labelled clips, composed into calls, through the live path. It needs no torch."""

import random
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import soxr

from streamer.audio.encodings import ENCODINGS
from streamer.audio.frames import PHONE_RATE, WIDE_RATE
from streamer.events import Alert, Turn
from streamer.inference import Floats
from streamer.tracker import Tracker
from streamer.training.manifest import Clip, by_speaker, load_wave
from streamer.training.scripts import Line, write_script

_PAUSE_S = 0.75


class Outcome(NamedTuple):
    line: Line[Clip]
    position: float  # 0 at the call's first turn, towards 1 at its last
    turn: Turn | None  # the longest that was heard in the clip
    first_alert: bool = False  # it raised its speaker's first alert about emotion


def play_calls(
    tracker: Tracker, clips: Sequence[Clip], *, calls: int, turns: int, phone: str | None, seed: int
) -> Iterator[list[Outcome]]:
    """Speakers take turns at being paired, so that each is heard about equally often."""
    rng, speakers = random.Random(seed), []
    waiting: list[dict[str, list[Clip]]] = []
    for own in by_speaker(clips):
        by_label = defaultdict(list)
        for clip in own:
            by_label[clip.emotion or tracker.bundle.description.labels[0]].append(clip)
        speakers.append(dict(by_label))
    for _ in range(calls):
        if len(waiting) < 2:
            waiting = rng.sample(speakers, len(speakers))
        pair, waiting = waiting[:2], waiting[2:]
        yield _play(tracker, write_script(pair, turns, rng), phone)


def _play(tracker: Tracker, script: list[Line[Clip]], phone: str | None) -> list[Outcome]:
    rate = PHONE_RATE if phone else WIDE_RATE
    call = tracker.open_call(rate, 2)
    load = lru_cache(maxsize=256)(load_wave)
    events, edges = [], [0.0]
    for line in script:
        wave = np.pad(load(line.item.path), (0, round(_PAUSE_S * WIDE_RATE)))
        wave = _through_phone(wave, phone) if phone else wave
        audio = np.zeros((len(wave), 2), wave.dtype)
        audio[:, line.party] = wave
        events += call.push(audio)
        edges.append(call.seconds)
    heard: dict[int, list[Turn]] = defaultdict(list)
    first_alerts: dict[str | None, int] = {}
    for event in events + call.end():
        if isinstance(event, Turn):
            heard[bisect_left(edges, event.end or 0) - 1].append(event)
        elif isinstance(event, Alert) and event.kind == "emotion":
            first_alerts.setdefault(event.speaker, bisect_left(edges, event.time) - 1)
    return [
        Outcome(
            line,
            index / len(script),
            max(heard[index], key=lambda turn: turn.seconds, default=None),
            index in first_alerts.values(),
        )
        for index, line in enumerate(script)
    ]


def _through_phone(wave: Floats, edges: str) -> np.ndarray:
    """300 to 3400 Hz, with `gentle` edges (24 dB an octave) or `steep` ones (walls), in mu-law."""
    spectrum = np.fft.rfft(soxr.resample(wave, WIDE_RATE, PHONE_RATE))
    hertz = np.linspace(0, PHONE_RATE / 2, len(spectrum))
    outside = np.maximum(300 / np.maximum(hertz, 1), hertz / 3400)
    narrow = np.fft.irfft(
        spectrum * (outside <= 1 if edges == "steep" else (1 + outside**8) ** -0.5)
    )
    steps = np.unique(ENCODINGS["mulaw"].decode(bytes(range(256)), 1))
    return steps[np.searchsorted((steps[1:].astype(float) + steps[:-1]) / 2, narrow * 32768)]
