"""A recording's date, queue and agent: from a CSV beside it, its path, or its own tags."""

import re
import time
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path, PurePosixPath

from streamer.errors import InputError
from streamer.storage.export import CALL_COLUMNS
from streamer.tables import read_table

TAGS = ("queue", "agent")
_FILE_COLUMNS = ("file", "filename", "recording", "audio", "call")
_DATE_COLUMNS = ("date", "started")
_DATE = re.compile(
    r"(?<!\d)(20\d\d)([-_./]?)(\d\d)\2(\d\d)"
    r"(?:[-_ T/]?([01]\d|2[0-3])[-_:.h]?([0-5]\d)(?:[-_:.m]?([0-5]\d))?)?(?!\d)"
)
_ASTERISK_ID = re.compile(r"(?<!\d)(1\d{9})\.\d+(?!\d)")  # Unix time, and a count
_TAG_IN_PATH = re.compile(rf"(?:^|[/_])({'|'.join(TAGS)})[=-]([^/_]+)", re.IGNORECASE)
_EARLIEST, _AHEAD_S = 946_684_800, 86_400  # from the year 2000, to tomorrow

Row = dict[str, str]


class Sheet:
    """A CSV with a row for each recording at or below its own folder."""

    def __init__(self, path: Path, rows: Iterable[tuple[int, Row]], column: str) -> None:
        self.path = path
        self._rows = {_key(row[column]): (line, row) for line, row in rows}

    @classmethod
    def read(cls, path: Path, complain: Callable[[InputError], None]) -> "Sheet | None":
        """None if it is some other table, such as one that --table wrote."""
        for column in _FILE_COLUMNS:
            faults: list[InputError] = []
            try:
                rows = [*read_table(path, [column], faults.append)]
            except InputError:
                continue
            columns = set(rows[0][1]) if rows else set()
            if columns >= {*CALL_COLUMNS} or columns.isdisjoint((*_DATE_COLUMNS, *TAGS)):
                return None
            for fault in faults:
                complain(fault)
            return cls(path, rows, column)
        return None

    def details(self, recording: Path) -> tuple[float | None, Row] | None:
        """The recording's date and row. It is named by its path from here, its name or its stem."""
        relative = recording.relative_to(self.path.parent)
        names = (
            relative.as_posix(),
            relative.with_suffix("").as_posix(),
            relative.name,
            relative.stem,
        )
        if not (found := next(filter(None, (self._rows.get(_key(n)) for n in names)), None)):
            return None
        line, row = found
        if not (date := next(filter(None, map(row.get, _DATE_COLUMNS)), "")):
            return None, row
        if (started := parse_date(f"{date} {row.get('time', '')}".strip())) is None:
            raise InputError(
                f"{recording}: left out, since its date in {self.path}, line {line}, "
                "is not a past one like 2027-01-31 09:30"
            )
        return started, row


def parse_date(text: str) -> float | None:
    """Unix time. A date with no offset is in this machine's time zone."""
    with suppress(ValueError, OverflowError, OSError):
        return _plausible(datetime.fromisoformat(text).timestamp())
    if re.fullmatch(r"1\d{9}(\.\d+)?", text):
        return _plausible(float(text))
    return _date_of(match) if (match := _DATE.fullmatch(text)) else None


def date_in_path(path: PurePosixPath) -> float | None:
    """The one nearest to the file's name. The year comes first, as no other order is certain."""
    dates = [_date_of(match) for match in _DATE.finditer(str(path))]
    ids = [_plausible(float(digits)) for digits in _ASTERISK_ID.findall(path.stem)]
    return next(filter(None, [*ids, *reversed(dates)]), None)


def date_in_tags(tags: Mapping[str, str]) -> float | None:
    """Broadcast WAV has the day and the time of day in a tag each."""
    day, created = tags.get("date", ""), tags.get("creation_time", "")
    return next(filter(None, map(parse_date, (created, f"{day} {created}".strip(), day))), None)


def tags_in_path(path: PurePosixPath) -> Row:
    """Such as `queue=billing/agent-7_0930.wav`."""
    return {key.lower(): value for key, value in _TAG_IN_PATH.findall(str(path.with_suffix("")))}


def _date_of(match: re.Match[str]) -> float | None:
    year, _, month, day, hour, minute, second = match.groups("0")
    with suppress(ValueError):
        date = datetime(int(year), int(month), int(day), int(hour), int(minute), int(second))
        return _plausible(date.timestamp())
    return None


def _plausible(unix_time: float) -> float | None:
    return unix_time if _EARLIEST <= unix_time <= time.time() + _AHEAD_S else None


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./").casefold()
