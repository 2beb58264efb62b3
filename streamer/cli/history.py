"""`erc-stream history`: list, export or delete stored calls."""

import sys
from datetime import datetime
from pathlib import Path

import click

from streamer.cli import options
from streamer.cli.display import clock, printable
from streamer.errors import HistoryError
from streamer.storage.export import FORMATS, export, export_corrections
from streamer.storage.history import History


@click.command()
@click.argument("store", type=options.FILE)
@click.option("--call", help="Only the calls with this id.")
@click.option(
    "--export",
    "form",
    type=click.Choice([*FORMATS, "corrections"], False),
    help="Print events, turns as CSV, or corrected calls as the CSV that `train` takes.",
)
@click.option("--delete", metavar="CALL", help="Delete every call with this id.")
def command(store: Path, call: str | None, form: str | None, delete: str | None) -> None:
    """List the calls that --store has kept in the file STORE."""
    history = History(store)
    if delete is not None:
        if call is not None or form:
            raise click.UsageError("--delete goes alone")
        if not (count := history.delete(delete)):
            raise HistoryError(f"{store}: there is no call {delete!r}")
        click.echo(f"Deleted {count} call(s)")
        return
    found = history.calls(name=call)[::-1]
    if call is not None and not found:
        raise HistoryError(f"{store}: there is no call {call!r}")
    if form:
        ids = [each.id for each in found]
        lines = export(history, ids, form) if form in FORMATS else export_corrections(history, call)
        sys.stdout.buffer.writelines(line.encode() for line in lines)
        return
    history.retention.warn_of_corrections()
    for each in found:
        began = f"{datetime.fromtimestamp(each.started):%Y-%m-%d %H:%M}"
        turns = sum(speaker["turns"] for speaker in each.summary["speakers"])
        length = f"{turns} turn(s)" if each.chat else clock(each.summary["duration"])
        length = length if each.finished else f"unfinished {length}"
        click.echo(f"{began}  {length:>18}  {each.alerts} alert(s)  {printable(each.call)}")
