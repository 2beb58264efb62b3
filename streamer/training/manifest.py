"""Manifests: CSV lists of clips, with who speaks and how they sound."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soxr

from streamer.audio.endpointer import Endpointer
from streamer.audio.files import read_audio
from streamer.audio.frames import WIDE_RATE, to_float
from streamer.audio.vad_events import Utterance
from streamer.errors import InputError
from streamer.inference import Floats
from streamer.tables import column_name, read_table

_VOTES = "votes_"


@dataclass(frozen=True)
class Clip:
    path: Path
    speaker: str
    corpus: str
    split: str
    emotion: str | None  # None for ordinary speech, which nobody labelled
    votes: dict[str, float]
    columns: dict[str, str]

    @property
    def identity(self) -> tuple[str, int]:
        """Stands for the audio in cache keys, wherever the data's folder is."""
        return self.path.name, self.path.stat().st_size

    def target(self, labels: Sequence[str], listeners: float) -> Floats:
        """The label as shares, blended with the listeners' votes where there are any."""
        intended = np.array([label == (self.emotion or labels[0]) for label in labels], np.float32)
        votes = np.array([self.votes.get(column_name(label), 0) for label in labels], np.float32)
        shares: Floats = votes / votes.sum() if votes.any() else intended
        return (1 - listeners) * intended + listeners * shares


def read_manifest(path: Path) -> list[Clip]:
    clips = []
    for line, row in read_table(path, required=["path"]):
        where = f"{path}, line {line}"
        audio = path.parent / row["path"].replace("\\", "/")
        if not audio.is_file():
            raise InputError(f"{where}: there is no file {row['path']!r}")
        emotion = row.get("emotion", row.get("label"))
        if emotion == "":
            raise InputError(f"{where}: the emotion is empty")
        votes = {
            c.removeprefix(_VOTES): cell for c, cell in row.items() if c.startswith(_VOTES) and cell
        }
        if not all(re.fullmatch(r"\d{1,9}([.,]0*)?", cell) for cell in votes.values()):
            raise InputError(f"{where}: votes must be whole numbers")
        clips.append(
            Clip(
                path=audio,
                # A clip with no speaker stands alone: it may not lend its voice to another.
                speaker=row.get("speaker") or row["path"],
                corpus=row.get("corpus", "").lower(),
                split=row.get("split", "").lower(),
                emotion=emotion and emotion.lower(),
                votes={label: float(cell.replace(",", ".")) for label, cell in votes.items()},
                columns=row,
            )
        )
    return clips


def by_speaker(clips: Iterable[Clip]) -> list[list[Clip]]:
    speakers = defaultdict(list)
    for clip in clips:
        speakers[clip.corpus, clip.speaker.lower()].append(clip)
    return list(speakers.values())


def load_wave(path: Path) -> Floats:
    """One channel at 16 kHz."""
    samples, rate = read_audio(path)
    wave: Floats = soxr.resample(to_float(samples).mean(axis=1), rate, WIDE_RATE)
    return wave


def load_speech(path: Path) -> Floats:
    """The same, without its silences."""
    listener = Endpointer(WIDE_RATE, 1)
    heard = listener.push(np.pad(load_wave(path), WIDE_RATE // 2)[:, None]) + listener.end()
    speech = [item.samples for item in heard if isinstance(item, Utterance)]
    return np.concatenate([np.zeros(0, np.float32), *speech])
