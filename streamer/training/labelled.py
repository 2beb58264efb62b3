"""Labelled calls: the turns that a model is adapted or trained on, and the CSV that lists them."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from streamer.errors import InputError
from streamer.speakers.roles import ROLES, parse_roles
from streamer.tables import label_name, read_table

DIMENSIONS = ("valence", "arousal", "expectancy", "power")
SPLITS = ("train", "dev", "test")
MAX_TURN_S = 600.0
_RECORDINGS = (".wav", ".flac", ".mp3", ".m4a", ".ogg", ".opus", ".webm")
_CLOCK = re.compile(r"(?:\d{1,4}:){0,2}\d{1,6}(?:[.,]\d*)?")


@dataclass(frozen=True)
class LabelledTurn:
    where: str  # for messages
    call: str
    speaker: str
    label: str | None = None  # with none, and no values, the turn is only context
    values: tuple[float, ...] = ()  # of the DIMENSIONS, NaN where unknown
    text: str = ""
    audio: Path | None = None
    start: float | None = None
    end: float | None = None
    channel: int | None = None
    features: Path | None = None
    split: str = ""
    faces: Path | None = None
    role: str | None = None

    @property
    def is_agent(self) -> bool:
        return "agent" in (self.role, self.speaker.lower())

    @property
    def person(self) -> tuple[str, str]:
        """`customer` or `B` is someone else in each call; any other name is one person in all."""
        name = self.speaker.lower()
        return self.call if name in ROLES or len(name) == 1 else "", name


def by_call(turns: Iterable[LabelledTurn]) -> list[list[LabelledTurn]]:
    """In spoken order: by time within one recording, or else as listed."""
    calls = defaultdict(list)
    for turn in turns:
        calls[turn.call].append(turn)
    for call in calls.values():
        if len({turn.audio for turn in call}) == 1 and all(t.start is not None for t in call):
            call.sort(key=lambda turn: turn.start or 0)
    return list(calls.values())


def read_labelled_csv(path: Path, recordings: Path | None = None) -> list[LabelledTurn]:
    """A row with no audio takes the file in `recordings` that is named after its call."""
    if recordings and not recordings.is_dir():
        raise InputError(f"{recordings}: there is no such folder of recordings")
    files = sorted(recordings.resolve().iterdir()) if recordings else ()
    named = {file.stem: str(file) for file in files if file.suffix.lower() in _RECORDINGS}
    turns = []
    for line, row in read_table(path, ("call", "speaker")):
        where = f"{path}, line {line}"
        # An export puts a quote before what a spreadsheet would take for a formula.
        row = {column: re.sub(r"^'(?=\s*[=+@-])", "", cell) for column, cell in row.items()}
        row["audio"] = row.get("audio") or named.get(row["call"], "")
        try:
            turns.append(_read_row(row, where, path.parent))
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
    if not any(turn.label or turn.values for turn in turns):
        raise InputError(f"{path}: no row has a label")
    return turns


def _read_row(row: dict[str, str], where: str, folder: Path) -> LabelledTurn:
    for column in ("call", "speaker"):
        if not row[column]:
            raise InputError(f"the {column} is empty")
    audio, features, faces = (_file(row.get(c), folder) for c in ("audio", "features", "faces"))
    start, end = _seconds(row.get("start")), _seconds(row.get("end"))
    if end is not None and not 0 < end - (start or 0) <= MAX_TURN_S:
        raise InputError(f"the end must follow the start, by {MAX_TURN_S:g} s at most")
    label = label_name(row.get("label", row.get("emotion", "")))
    values = tuple(_number(row.get(name), name) for name in DIMENSIONS)
    if label and not (audio or features or row.get("text")):
        raise InputError("a labelled turn needs audio or text")
    if (split := row.get("split", "").lower()) not in (*SPLITS, ""):
        raise InputError(f"the split {split!r} is not one of {', '.join(SPLITS)}")
    if not re.fullmatch(r"\d{0,2}", channel := row.get("channel", "")):
        raise InputError("the channel must be a whole number, from 0")
    return LabelledTurn(
        where,
        row["call"],
        row["speaker"],
        label or None,
        () if all(map(math.isnan, values)) else values,
        row.get("text", ""),
        audio,
        start,
        end,
        int(channel) if channel else None,
        features,
        split,
        faces,
        parse_roles([row.get("role")])[0],
    )


def _file(cell: str | None, folder: Path) -> Path | None:
    path = folder / cell.replace("\\", "/") if cell else None
    if path and not path.is_file():
        raise InputError(f"there is no file {cell!r}")
    return path


def _seconds(cell: str | None) -> float | None:
    if not cell:
        return None
    if not _CLOCK.fullmatch(cell):
        raise InputError(f"{cell[:20]!r} is not a time, such as 75.5 or 1:15.5")
    parts = reversed(cell.replace(",", ".").split(":"))
    return float(sum(float(part) * 60**place for place, part in enumerate(parts)))


def _number(cell: str | None, name: str) -> float:
    if cell and not re.fullmatch(r"[-+]?\d{0,9}[.,]?\d+(?:[eE]-\d+)?", cell):
        raise InputError(f"the {name} {cell[:20]!r} is not a number")
    return float(cell.replace(",", ".")) if cell else math.nan
