"""Recordings of people who talk calmly to each other: how a voice varies with no emotion in it."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr

from streamer.audio.files import read_audio
from streamer.audio.frames import WIDE_RATE, to_float
from streamer.errors import InputError
from streamer.inference import Floats
from streamer.tables import read_table

_MARGIN_S = 0.15  # on each side of a marked turn
_LONGEST_PAUSE_S = 2.0  # to which longer ones are cut

Span = tuple[float, float]


class Side(NamedTuple):
    """One person's part in one recording."""

    audio: Path
    speaker: str
    channel: int
    spans: tuple[Span, ...]

    def load(self) -> Floats:
        """Their turns at 16 kHz, with silence in place of everything else."""
        samples, rate = read_audio(self.audio)
        if self.channel >= samples.shape[1]:
            raise InputError(f"{self.audio}: there is no channel {self.channel}")
        wave = soxr.resample(to_float(samples[:, self.channel]), rate, WIDE_RATE)
        pieces, reached = [], -_LONGEST_PAUSE_S
        for start, end in sorted(self.spans):
            start, end = max(start - _MARGIN_S, reached, 0), end + _MARGIN_S
            pause = round(min(start - reached, _LONGEST_PAUSE_S) * WIDE_RATE)
            pieces += [np.zeros(pause, np.float32), wave[_sample(start) : _sample(end)]]
            reached = max(reached, end)
        return np.concatenate(pieces)


def read_sides(manifest: Path, split: str) -> list[Side]:
    """Of the calm recordings in this split.

    Where no file of turns says who speaks when, each channel counts as one person. If two share it,
    that is what the cell also meets on a mixed line whose voices were taken for one.
    """
    sides = []
    for _, row in read_table(manifest, ("path", "split", "mood")):
        if (row["split"].lower(), row["mood"].lower()) != (split, "calm"):
            continue
        audio = manifest.parent / row["path"]
        if row.get("turns"):
            sides += _read_turns(manifest.parent / row["turns"], audio)
            continue
        samples, rate = read_audio(audio)
        whole = ((0.0, len(samples) / rate),)
        sides += [Side(audio, f"{row['path']} {n}", n, whole) for n in range(samples.shape[1])]
    return sides


def _read_turns(path: Path, audio: Path) -> list[Side]:
    spans: dict[tuple[str, int], list[Span]] = defaultdict(list)
    for line, row in read_table(path, ("start", "end", "channel", "speaker")):
        try:
            span = float(row["start"]), float(row["end"])
            spans[row["speaker"], int(row["channel"])].append(span)
        except ValueError:
            raise InputError(f"{path}, line {line}: a time or the channel is no number") from None
    return [Side(audio, speaker, channel, tuple(own)) for (speaker, channel), own in spans.items()]


def _sample(seconds: float) -> int:
    return round(seconds * WIDE_RATE)
