"""Labelled data: one type of row, and the reader of the CSV files that list such rows.

A file has one of two forms. A table of turns places each row in a call. A manifest lists clips: a
clip is a turn that fills its audio file and is a call of its own.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from streamer.errors import InputError
from streamer.speakers.roles import ROLES, parse_roles
from streamer.tables import label_name, read_table

DIMENSIONS = ("valence", "arousal", "expectancy", "power")
SPLITS = ("train", "dev", "test")
MAX_TURN_S = 600.0
_VOTES = "votes_"
_AUDIO_SUFFIXES = (".wav", ".flac", ".mp3", ".m4a", ".ogg", ".opus", ".webm")
_CLOCK = re.compile(r"(?:\d{1,4}:){0,2}\d{1,6}(?:[.,]\d*)?")

Cells = dict[str, str]  # of one row, by column


@dataclass(frozen=True)
class LabelledTurn:
    where: str  # the file and line, for messages
    call: str
    speaker: str
    label: str | None = None  # with none, and no values: only context, or ordinary speech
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
    corpus: str = ""
    votes: Mapping[str, float] = field(default_factory=dict)  # of listeners, by label
    columns: Mapping[str, str] = field(default_factory=dict)  # the row as it was written

    @property
    def path(self) -> Path:
        """The audio file, for work that cannot do without one. Every clip has one."""
        if self.audio is None:
            raise InputError(f"{self.where}: the row has no audio")
        return self.audio

    @property
    def is_labelled(self) -> bool:
        return bool(self.label or self.values)

    @property
    def is_agent(self) -> bool:
        return "agent" in (self.role, self.speaker.lower())

    @property
    def person(self) -> tuple[str, str]:
        """`customer` or `B` is someone else in each call; any other name is one person in all."""
        name = self.speaker.lower()
        return self.call if name in ROLES or len(name) == 1 else "", name


def by_call(turns: Iterable[LabelledTurn]) -> list[list[LabelledTurn]]:
    """Each call's turns in spoken order: by time within one recording, or else as listed."""
    calls = defaultdict(list)
    for turn in turns:
        calls[turn.call].append(turn)
    for call in calls.values():
        if len({turn.audio for turn in call}) == 1 and all(t.start is not None for t in call):
            call.sort(key=lambda turn: turn.start or 0)
    return list(calls.values())


def by_speaker(clips: Iterable[LabelledTurn]) -> list[list[LabelledTurn]]:
    """Each speaker's clips. A name means one speaker throughout its corpus."""
    speakers = defaultdict(list)
    for clip in clips:
        speakers[clip.corpus, clip.speaker.lower()].append(clip)
    return list(speakers.values())


def read_turns(path: Path, recordings: Path | None = None) -> list[LabelledTurn]:
    """Read a table of turns. A row with no audio takes its call's file in `recordings`."""
    if recordings and not recordings.is_dir():
        raise InputError(f"{recordings}: there is no such folder of recordings")
    files = sorted(recordings.resolve().iterdir()) if recordings else ()
    by_name = {file.stem: str(file) for file in files if file.suffix.lower() in _AUDIO_SUFFIXES}

    def turn_cells(row: Cells) -> Cells:
        # An export puts a quote before what a spreadsheet would take for a formula.
        cells = {column: re.sub(r"^'(?=\s*[=+@-])", "", cell) for column, cell in row.items()}
        if (split := cells.get("split", "").lower()) not in (*SPLITS, ""):
            raise InputError(f"the split {split!r} is not one of {', '.join(SPLITS)}")
        return cells | {
            "audio": cells.get("audio") or by_name.get(cells["call"], ""),
            "label": cells.get("label", cells.get("emotion", "")),
        }

    turns = _read(path, ("call", "speaker"), turn_cells)
    if not any(turn.is_labelled for turn in turns):
        raise InputError(f"{path}: no row has a label")
    return turns


def read_manifest(path: Path) -> list[LabelledTurn]:
    """Read a list of clips. One with no `emotion` column lists ordinary, unlabelled speech."""
    return _read(path, ("path",), _clip_cells)


def _clip_cells(row: Cells) -> Cells:
    """A manifest's row as a turn's. Its other columns are the user's, whatever their names."""
    label = row.get("emotion", row.get("label"))
    for column, cell in (("path", row["path"]), ("emotion", label)):
        if cell == "":
            raise InputError(f"the {column} is empty")
    shared = {c: row[c] for c in row if c in ("corpus", "split", "text") or c.startswith(_VOTES)}
    return shared | {
        "call": row["path"],
        "audio": row["path"],
        # A clip with no speaker stands alone: it may not lend its voice to another.
        "speaker": row.get("speaker") or row["path"],
        "label": label or "",
    }


def _read(
    path: Path, required: Sequence[str], to_schema: Callable[[Cells], Cells]
) -> list[LabelledTurn]:
    turns = []
    for line, row in read_table(path, required):
        where = f"{path}, line {line}"
        try:
            turns.append(_parse(to_schema(row), row, where, path.parent))
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
    return turns


def _parse(cells: Cells, row: Cells, where: str, folder: Path) -> LabelledTurn:
    """The schema: what each column means, and what it may hold."""
    for column in ("call", "speaker"):
        if not cells[column]:
            raise InputError(f"the {column} is empty")
    audio, features, faces = (_file(cells.get(c), folder) for c in ("audio", "features", "faces"))
    start, end = _seconds(cells.get("start")), _seconds(cells.get("end"))
    if end is not None and not 0 < end - (start or 0) <= MAX_TURN_S:
        raise InputError(f"the end must follow the start, by {MAX_TURN_S:g} s at most")
    label = label_name(cells["label"])
    values = tuple(_number(cells.get(name), name) for name in DIMENSIONS)
    if label and not (audio or features or cells.get("text")):
        raise InputError("a labelled turn needs audio or text")
    if not re.fullmatch(r"\d{0,2}", channel := cells.get("channel", "")):
        raise InputError("the channel must be a whole number, from 0")
    return LabelledTurn(
        where=where,
        call=cells["call"],
        speaker=cells["speaker"],
        label=label or None,
        values=() if all(map(math.isnan, values)) else values,
        text=cells.get("text", ""),
        audio=audio,
        start=start,
        end=end,
        channel=int(channel) if channel else None,
        features=features,
        split=cells.get("split", "").lower(),
        faces=faces,
        role=parse_roles([cells.get("role")])[0],
        corpus=cells.get("corpus", "").lower(),
        votes=_votes(cells),
        columns=row,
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


def _votes(cells: Cells) -> dict[str, float]:
    votes = {c.removeprefix(_VOTES): n for c, n in cells.items() if c.startswith(_VOTES) and n}
    if not all(re.fullmatch(r"\d{1,9}([.,]0*)?", count) for count in votes.values()):
        raise InputError("votes must be whole numbers")
    return {label: float(count.replace(",", ".")) for label, count in votes.items()}
