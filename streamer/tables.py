"""CSV tables as spreadsheets save them: any usual separator, any letter case, stray rows."""

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path

from streamer.errors import InputError

_SEPARATORS = ",;\t|"
_HEADER_REACH = 20  # lines that may stand above the header


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {str(error.strerror).lower()}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def column_name(cell: str) -> str:
    """`Votes Angry` and `votes-angry` are both `votes_angry`."""
    return "_".join(cell.lower().replace("-", " ").split())


def label_name(text: str) -> str:
    """`Fed  Up` is `fed up`, whether typed in the dashboard or in a table."""
    return " ".join(text.lower().split())


def read_table(path: Path, required: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row's line number and its cells by `column_name`."""
    lines = io.StringIO(read_text(path)).readlines()
    above, separator, columns = _find_header(path, lines, required)
    rows = csv.reader(lines[above + 1 :], delimiter=separator, skipinitialspace=True)
    try:
        for row in rows:
            line, cells = above + 1 + rows.line_num, [cell.strip() for cell in row]
            if any(cells[len(columns) :]):
                raise InputError(f"{path}, line {line}: more cells than the header has columns")
            if any(cells) and list(map(column_name, cells)) != columns:
                yield line, dict.fromkeys(columns, "") | dict(zip(columns, cells, strict=False))
    except csv.Error as error:
        raise InputError(f"{path}, line {above + 1 + rows.line_num}: {error}") from None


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
