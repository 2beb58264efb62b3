"""The sentences that the text encoder learns from, each with its share of every tone."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamer.errors import InputError
from streamer.inference import Floats, shipped_folder
from streamer.tables import read_table, read_text

TONES = (
    "neutral",
    "problem",
    "confused",
    "worried",
    "disappointed",
    "frustrated",
    "angry",
    "sarcastic",
    "pleased",
    "apologetic",
)
_HELD_OUT = 8  # one dialogue in so many is kept from the encoder, for the cell to learn from
# GoEmotions' other classes have no counterpart in a support call.
_COMMENTS = {
    "neutral": "neutral curiosity realization",
    "confused": "confusion",
    "worried": "fear nervousness",
    "disappointed": "disappointment sadness grief",
    "frustrated": "annoyance",
    "angry": "anger disgust",
    "pleased": "gratitude joy relief admiration excitement love",
    "apologetic": "remorse",
}


class Sentence(NamedTuple):
    text: str
    tones: Floats  # each one's share
    speaker: str = ""

    @classmethod
    def of(cls, text: str, tones: Sequence[str], speaker: str = "") -> "Sentence":
        shares = np.array([tones.count(tone) / len(tones) for tone in TONES], np.float32)
        return cls(text, shares, speaker)


def read_dialogues(*, held_out: bool) -> list[list[Sentence]]:
    """The shipped, model-labelled dialogues: those held out from the text encoder, or the rest."""
    calls = defaultdict(list)
    for path in sorted((shipped_folder() / "dialogues").glob("*.tsv")):
        for line, row in read_table(path, ("call", "speaker", "tone", "text")):
            if row["tone"] not in TONES:
                raise InputError(f"{path}, line {line}: the tone is not one of {', '.join(TONES)}")
            if (zlib.crc32(row["call"].encode()) % _HELD_OUT == 0) == held_out:
                calls[row["call"]].append(Sentence.of(row["text"], [row["tone"]], row["speaker"]))
    return list(calls.values())


def read_comments(folder: Path) -> list[Sentence]:
    """GoEmotions' training set, as it is published."""
    tone_of = {name: tone for tone, names in _COMMENTS.items() for name in names.split()}
    classes = [tone_of.get(name) for name in read_text(folder / "labels.txt").split()]
    comments = []
    for line in read_text(folder / "train.tsv").strip().split("\n"):
        text, numbers, _ = line.split("\t")
        if tones := [tone for number in numbers.split(",") if (tone := classes[int(number)])]:
            comments.append(Sentence.of(text, tones))
    return comments
