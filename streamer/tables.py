"""CSV tables as spreadsheets save them: any usual separator, any letter case, stray rows."""

import csv
import io
import math
from collections.abc import Callable, Iterator, Sequence, Set
from pathlib import Path
from statistics import multimode
from typing import NamedTuple

from streamer.errors import InputError

MAX_ROW_LINES = 1000
_SEPARATORS = ",;\t|"
_HEADER_REACH = 20  # lines that may stand above the header
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # by preference: nearly any bytes are valid in the last
_STRAY_QUOTE = 'a quote is opened and not closed; inside quotes, write one as ""'

Values = Set[tuple[int, str]]  # (column, cell)


class _Record(NamedTuple):
    offset: int  # of its first line, below the header
    cells: list[str]
    fault: str = ""


def read_text(path: Path) -> str:
    """A file in UTF-8, UTF-16 with a byte-order mark, or Windows-1252, with Unix line ends."""
    from charset_normalizer import from_bytes

    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {str(error.strerror).lower()}") from None
    # With no threshold, validity alone decides. How natural a short text looks says too little.
    valid = from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    text = min(valid, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if text is None:
        raise InputError(f"{path}: not UTF-8, UTF-16 or Windows-1252 text; save it as UTF-8")
    return io.StringIO(str(text), newline=None).read()


def column_name(cell: str) -> str:
    """`Votes Angry` and `votes-angry` are both `votes_angry`."""
    return "_".join(cell.lower().replace("-", " ").split())


def label_name(text: str) -> str:
    """`Fed  Up` is `fed up`, whether typed in the dashboard or in a table."""
    return " ".join(text.lower().split())


def read_table(
    path: Path, required: Sequence[str], on_bad_row: Callable[[InputError], None] | None = None
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row's first line number, and its cells by `column_name`.

    A bad row raises, unless `on_bad_row` takes its error; the rows after it then still come.
    """
    lines = io.StringIO(read_text(path)).readlines()
    above, separator, columns = _find_header(path, lines, required)
    parser = _Parser(lines[above + 1 :], separator, spaced=f"{separator} " in lines[above])
    records = [record for record in parser.records() if record.fault or any(record.cells)]
    # Some programs end every row with a separator, and the header with none.
    width = max(len(columns), min(multimode(len(r.cells) for r in records), default=0))
    for offset, cells, fault in records:
        line = above + 2 + offset
        if any(cells[len(required) if len(cells) > width else len(columns) :]):
            fault = f"more cells than the header has columns; quote a cell that has {separator!r}"
        if fault:
            error = InputError(f"{path}, line {line}: {fault}")
            if on_bad_row is None:
                raise error
            on_bad_row(error)
        elif list(map(column_name, cells)) != columns:
            yield line, dict.fromkeys(columns, "") | dict(zip(columns, cells, strict=False))


class _Parser:
    """Splits the lines below a header into records, so that a stray quote costs one line."""

    def __init__(self, lines: list[str], separator: str, *, spaced: bool) -> None:
        self._lines, self._separator, self._spaced = lines, separator, spaced

    def records(self) -> list[_Record]:
        records = list(self._parse(frozenset()))
        if not any("\n" in cell for record in records for cell in record.cells):
            return records
        # Two stray quotes make a valid cell of the rows between them. The table's other values
        # tell such rows from prose.
        values = {pair for record in records for pair in enumerate(record.cells) if pair[1]}
        return list(self._parse(values))

    def _parse(self, values: Values) -> Iterator[_Record]:
        offset = 0
        while offset < len(self._lines):
            try:
                cells, count = self._record_at(offset, values)
                yield _Record(offset, [cell.strip() for cell in cells])
            except csv.Error as error:
                count = 1
                yield _Record(offset, [], str(error))
            offset += count

    def _record_at(self, offset: int, values: Values) -> tuple[list[str], int]:
        """Its cells, and how many lines it has. Only a record of one line may be sloppy."""
        cells, count = self._read([self._lines[offset], ""], strict=False)
        if count == 1:
            return cells, count
        try:
            cells, count = self._read(self._lines[offset : offset + MAX_ROW_LINES], strict=True)
        except csv.Error:
            raise csv.Error(_STRAY_QUOTE) from None
        if any(self._holds_rows(cells, column, values) for column in range(len(cells))):
            raise csv.Error(_STRAY_QUOTE)
        return cells, count

    def _read(self, lines: list[str], *, strict: bool) -> tuple[list[str], int]:
        rows = csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=strict)
        return next(rows), rows.line_num

    def _holds_rows(self, cells: list[str], column: int, values: Values) -> bool:
        """Whether a cell's lines have, at their ends, what the columns around it usually have."""
        lines = [line.split(self._separator) for line in cells[column].split("\n")]
        after = len(cells) - column - 1
        heads = (parts[: column + 1] for parts in lines[1:] if len(parts) > column)
        tails = (parts[-after - 1 :] for parts in lines[:-1] if len(parts) > after)
        return any(
            any(
                (at, part.strip()) in values for at, part in enumerate(parts, first) if at != column
            )
            # In prose, a space follows each comma.
            and (self._spaced or not any(part.startswith(" ") for part in parts[1:]))
            for first, ends in ((0, heads), (column, tails))
            for parts in ends
        )


def _find_header(
    path: Path, lines: list[str], required: Sequence[str]
) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:_HEADER_REACH]):
        for separator in _SEPARATORS:
            cells = csv.reader(
                [line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True
            )
            columns = list(map(column_name, next(cells)))
            if set(required) <= set(columns):
                if twice := [name for name in columns if name and columns.count(name) > 1]:
                    raise InputError(f"{path}: the column {twice[0]!r} appears twice")
                return number, separator, columns
    raise InputError(f"{path}: no header row with the columns {', '.join(required)}")
