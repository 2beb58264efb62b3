"""`erc-stream decode`."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any, TextIO

import click
import msgspec

from streamer.cli.display import report
from streamer.dialogue.decoder import Decoder, DecoderSettings, search
from streamer.errors import InputError

MAX_LINE = 1 << 20  # characters

Fields = dict[str, Any]


class _Row(msgspec.Struct):
    call: str | int
    speaker: str | int
    probabilities: dict[str, float]

    def __post_init__(self) -> None:
        values = self.probabilities.values()
        if not any(values) or not all(0 <= value < math.inf for value in values):
            raise ValueError("probabilities must be numbers from 0 up, and not all 0")


@click.command()
@click.argument("file", type=click.File(encoding="utf-8-sig"))
@click.option(
    "--shift", type=float, required=True, help="The chance that a speaker's emotion changes."
)
@click.option("--alpha", default=1.0, show_default=True, help="The count of a label not yet met.")
@click.option("--window", type=int, help="Count only this many recent blocks.  [default: all]")
@click.option(
    "--weight", default=1.0, show_default=True, help="The decoder's weight against the scores."
)
@click.option(
    "--terms",
    type=click.Choice(["both", "shift", "assignment"]),
    default="both",
    show_default=True,
    help="Which of the decoder's terms count.",
)
@click.option(
    "--beam", type=click.IntRange(1, 10_000), default=1, show_default=True, help="Paths kept: n."
)
@click.option(
    "--repeats", type=click.IntRange(1, 100), default=1, show_default=True, help="Passes: K."
)
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
def command(file: TextIO, beam: int, repeats: int, **values: object) -> int:
    """Set `emotion` on each JSON line of FILE (- for standard input) by dialogue decoding.

    Lines have `call`, `speaker` and `probabilities`, in spoken order. Other keys are kept.
    """
    try:
        settings = msgspec.convert(values, DecoderSettings)
    except msgspec.ValidationError as error:
        raise click.UsageError(str(error).replace("`$.", "`--")) from None
    bad_lines: list[int] = []
    rows = _rows(file, bad_lines)
    for fields in (
        _greedy(rows, settings) if beam == repeats == 1 else _whole(rows, settings, beam, repeats)
    ):
        print(json.dumps(fields), flush=not file.seekable())
    return int(bool(bad_lines))


def _greedy(rows: Iterable[tuple[Fields, _Row]], settings: DecoderSettings) -> Iterator[Fields]:
    decoders: dict[str, Decoder] = defaultdict(lambda: Decoder(settings))
    for fields, row in rows:
        yield fields | {
            "emotion": decoders[str(row.call)].step(str(row.speaker), row.probabilities)
        }


def _whole(
    rows: Iterable[tuple[Fields, _Row]], settings: DecoderSettings, beam: int, repeats: int
) -> Iterator[Fields]:
    """It looks ahead, so nothing comes out until the input has ended."""
    rows, calls = list(rows), defaultdict(list)
    for _, row in rows:
        calls[str(row.call)].append((str(row.speaker), row.probabilities))
    labels = {call: iter(search(turns, settings, beam, repeats)) for call, turns in calls.items()}
    for fields, row in rows:
        yield fields | {"emotion": next(labels[str(row.call)])}


def _rows(file: TextIO, bad_lines: list[int]) -> Iterator[tuple[Fields, _Row]]:
    for number, line in _lines(file):
        try:
            fields = msgspec.json.decode(line, type=dict)
            yield fields, msgspec.convert(fields, _Row, strict=False)
        except (msgspec.DecodeError, RecursionError) as error:
            report(f"{file.name}, line {number}: {error}")
            bad_lines.append(number)


def _lines(file: TextIO) -> Iterator[tuple[int, str]]:
    for number in count(1):
        try:
            line = file.readline(MAX_LINE + 1)
        except UnicodeDecodeError:
            raise InputError(f"{file.name}: not UTF-8 text; save it as UTF-8") from None
        if not line:
            return
        if len(line) > MAX_LINE:
            raise InputError(f"{file.name}, line {number}: longer than {MAX_LINE} characters")
        if line.strip():
            yield number, line
