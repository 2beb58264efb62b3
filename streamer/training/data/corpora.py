"""Readers for research corpora, in the layouts in which their makers give them out."""

import math
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from streamer.errors import InputError
from streamer.evaluation.labelled import DIMENSIONS, LabelledTurn, read_turns
from streamer.tables import read_table, read_text

_MELD_CLIPS = {
    "train": "train_splits",
    "dev": "dev_splits_complete",
    "test": "output_repeated_splits_test",
}
# The six that DialogueRNN reports. Turns with another label, or no majority, are context.
_IEMOCAP_LABELS = {
    "neu": "neutral",
    "hap": "happy",
    "exc": "excited",
    "sad": "sad",
    "ang": "angry",
    "fru": "frustrated",
}
_IEMOCAP_SCORES = "Session*/dialog/EmoEvaluation/Ses*.txt"
_IEMOCAP_TURN = re.compile(
    r"^\[([\d.]+) - [\d.]+\]\s+(\w+_([FM])\d+)\s+(\w+)\s+\[([\d.]+), ([\d.]+), ([\d.]+)\]", re.M
)
_AVEC_WORDS = "*_transcript*.txt"
_AVEC_PAUSE_MS = 500


def read_labelled(source: Path, recordings: Path | None = None) -> list[LabelledTurn]:
    """Read a table of turns, or the folder of a corpus."""
    if not source.is_dir():
        return read_turns(source, recordings)
    for marker, reader in (
        ("train_sent_emo.csv", _read_meld),
        (_IEMOCAP_SCORES, _read_iemocap),
        (f"**/{_AVEC_WORDS}", _read_avec),
    ):
        if any(source.glob(marker)):
            return list(reader(source))
    raise InputError(f"{source}: not a folder of MELD, IEMOCAP or AVEC; give a CSV file")


def _read_meld(folder: Path) -> Iterator[LabelledTurn]:
    columns = ("utterance", "speaker", "emotion", "dialogue_id", "utterance_id")
    for split, clips in _MELD_CLIPS.items():
        for line, row in read_table(path := folder / f"{split}_sent_emo.csv", columns):
            clip = folder / clips / f"dia{row['dialogue_id']}_utt{row['utterance_id']}.mp4"
            yield LabelledTurn(
                f"{path}, line {line}",
                f"{split} {row['dialogue_id']}",
                row["speaker"],
                row["emotion"].lower(),
                # Some copies hold Windows' apostrophe as a control character.
                text=re.sub("[\x92\u2019]", "'", row["utterance"]),
                audio=clip if clip.is_file() else None,
                split=split,
            )


def _read_iemocap(folder: Path) -> Iterator[LabelledTurn]:
    for path in sorted(folder.glob(_IEMOCAP_SCORES)):
        session = path.parents[2]
        transcript = read_text(session / "dialog" / "transcriptions" / path.name)
        texts = dict(re.findall(r"^(\w+) \[.*?\]: (.*)$", transcript, re.M))
        rows = sorted(_IEMOCAP_TURN.findall(read_text(path)), key=lambda row: float(row[0]))
        for _, name, sex, label, valence, arousal, power in rows:
            clip = session / "sentences" / "wav" / path.stem / f"{name}.wav"
            yield LabelledTurn(
                f"{path}, {name}",
                path.stem,
                f"{session.name} {sex}",
                _IEMOCAP_LABELS.get(label),
                (float(valence), float(arousal), math.nan, float(power)),
                texts.get(name, ""),
                clip if clip.is_file() else None,
                split={"Session4": "dev", "Session5": "test"}.get(session.name, "train"),
            )


def _read_avec(folder: Path) -> Iterator[LabelledTurn]:
    """AVEC 2012 has a value for each word. A turn is a run of words, with their mean."""
    files = {path.name: path for path in folder.rglob("*")}
    for path in sorted(folder.rglob(_AVEC_WORDS)):
        part, number = path.stem.split("_transcript")
        try:
            words = [line.split() for line in read_text(path).splitlines() if line.strip()]
            times = np.array([word[:2] for word in words], float)
            labels = [files.get(f"labels_wordlevel_{part}{number}_{d}.dat") for d in DIMENSIONS]
            unknown = np.full(len(words), np.nan)
            values = np.array(
                [np.loadtxt(label, ndmin=1) if label else unknown for label in labels]
            )
            values = values.reshape(len(DIMENSIONS), len(words))
            pauses = np.flatnonzero(times[1:, 0] - times[:-1, 1] >= _AVEC_PAUSE_MS) + 1
        except (ValueError, IndexError):
            raise InputError(
                f"{path}: each word needs its times, and a value in each file"
            ) from None
        for first, after in pairwise([0, *pauses, len(words)]):
            yield LabelledTurn(
                f"{path}, word {first + 1}",
                f"{part}{number}",
                "A",
                values=tuple(values[:, first:after].mean(axis=1).tolist()) if any(labels) else (),
                text=" ".join(word[-1].strip("<>") for word in words[first:after]),
                audio=files.get(f"{part}_audio{number}.wav"),
                start=times[first, 0] / 1000,
                end=times[after - 1, 1] / 1000,
                split={"devel": "dev"}.get(part, part),
            )
