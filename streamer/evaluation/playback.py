"""Play labelled clips, composed into two-party calls, through the live path."""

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
from streamer.evaluation.clips import load_wave
from streamer.evaluation.composer import ComposedTurn, compose_call
from streamer.evaluation.labelled import LabelledTurn, by_speaker
from streamer.events import Alert, Turn
from streamer.inference import Floats
from streamer.tracker import Tracker

_PAUSE_S = 0.75  # after each clip


class ClipResult(NamedTuple):
    """What the tracker made of one clip of a composed call."""

    truth: ComposedTurn[LabelledTurn]
    position: float  # 0 at the call's first turn, towards 1 at its last
    turn: Turn | None  # the longest that was found in the clip
    first_alert: bool = False  # it raised its speaker's first alert about emotion


def play_calls(
    tracker: Tracker,
    clips: Sequence[LabelledTurn],
    *,
    calls: int,
    turns: int,
    phone: str | None,
    seed: int,
) -> Iterator[list[ClipResult]]:
    """Give each call's results. Speakers are paired in rounds, so all play about equally often."""
    rng, speakers = random.Random(seed), []
    for own in by_speaker(clips):
        by_label = defaultdict(list)
        for clip in own:
            by_label[clip.label or tracker.bundle.description.labels[0]].append(clip)
        speakers.append(dict(by_label))
    waiting: list[dict[str, list[LabelledTurn]]] = []
    for _ in range(calls):
        if len(waiting) < 2:
            waiting = rng.sample(speakers, len(speakers))
        pair, waiting = waiting[:2], waiting[2:]
        yield _play(tracker, compose_call(pair, turns, rng), phone)


def _play(
    tracker: Tracker, composed: list[ComposedTurn[LabelledTurn]], phone: str | None
) -> list[ClipResult]:
    call = tracker.open_call(PHONE_RATE if phone else WIDE_RATE, 2)
    load = lru_cache(maxsize=256)(load_wave)
    events, edges = [], [0.0]  # the times between which each clip lies
    for truth in composed:
        wave = np.pad(load(truth.item.path), (0, round(_PAUSE_S * WIDE_RATE)))
        wave = through_phone(wave, phone) if phone else wave
        audio = np.zeros((len(wave), 2), wave.dtype)
        audio[:, truth.party] = wave
        events += call.push(audio)
        edges.append(call.seconds)
    found: dict[int, list[Turn]] = defaultdict(list)
    first_alerts: dict[str | None, int] = {}
    for event in events + call.end():
        if isinstance(event, Turn):
            found[bisect_left(edges, event.end or 0) - 1].append(event)
        elif isinstance(event, Alert) and event.kind == "emotion":
            first_alerts.setdefault(event.speaker, bisect_left(edges, event.time) - 1)
    return [
        ClipResult(
            truth,
            index / len(composed),
            max(found[index], key=lambda turn: turn.seconds, default=None),
            index in first_alerts.values(),
        )
        for index, truth in enumerate(composed)
    ]


def through_phone(wave: Floats, edges: str) -> np.ndarray:
    """300 to 3400 Hz, with `gentle` edges (24 dB an octave) or `steep` ones (walls), in mu-law."""
    spectrum = np.fft.rfft(soxr.resample(wave, WIDE_RATE, PHONE_RATE))
    hertz = np.linspace(0, PHONE_RATE / 2, len(spectrum))
    outside = np.maximum(300 / np.maximum(hertz, 1), hertz / 3400)
    narrow = np.fft.irfft(
        spectrum * (outside <= 1 if edges == "steep" else (1 + outside**8) ** -0.5)
    )
    steps = np.unique(ENCODINGS["mulaw"].decode(bytes(range(256)), 1))
    return steps[np.searchsorted((steps[1:].astype(float) + steps[:-1]) / 2, narrow * 32768)]
