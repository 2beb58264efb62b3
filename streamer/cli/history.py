"""`erc-stream history`: list, export or delete stored calls."""

import sys
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import click

from streamer.cli import options
from streamer.cli.display import clock, printable
from streamer.errors import HistoryError, InputError
from streamer.storage.export import FORMATS, export, export_corrections
from streamer.storage.history import History
from streamer.storage.search import ALERT_STATES, ORDERS, Search


@click.command()
@click.argument("store", type=options.FILE)
@click.option("--call", help="Only the calls with this id.")
@click.option("--containing", metavar="TEXT", help="Only those whose id has this in it.")
@click.option("--from", metavar="DATE", help="From this day, or time: 2027-01-31[T09:30].")
@click.option("--to", metavar="DATE", help="Up to the end of this day, or to this time.")
@click.option("--queue", metavar="NAME", help="Only this queue's.")
@click.option("--agent", metavar="NAME", help="Only this agent's.")
@click.option(
    "--alert", type=click.Choice(ALERT_STATES, False), help="Only those with such alerts."
)
@click.option("--rule", metavar="NAME", help="Only those in which this rule raised an alert.")
@click.option("--said", metavar="WORDS", help="Only those in which these words were said.")
@click.option("--sort", type=click.Choice([*ORDERS], False), help="[default: oldest first]")
@click.option(
    "--export",
    "form",
    type=click.Choice([*FORMATS, "corrections"], False),
    help="Print events; CSV with a row for each turn or each call; or the CSV that `train` takes.",
)
@click.option("--delete", metavar="CALL", help="Delete every call with this id.")
def command(store: Path, form: str | None, delete: str | None, **filters: str | None) -> None:
    """List the calls that --store has kept in the file STORE."""
    try:
        search = Search.parse(filters)
    except InputError as error:
        raise click.UsageError(str(error)) from None
    history = History(store)
    if delete is not None:
        if form or any(value is not None for value in filters.values()):
            raise click.UsageError("--delete goes alone")
        if not (count := history.delete(delete)):
            raise HistoryError(f"{store}: there is no call {delete!r}")
        click.echo(f"Deleted {count} call(s)")
        return
    if search.said:
        with suppress(HistoryError):  # a file that is locked or read-only is searched as it is
            history.refresh_index()
    if search.call is not None and not history.find(Search(call=search.call)):
        raise HistoryError(f"{store}: there is no call {search.call!r}")
    order = 1 if filters["sort"] else -1
    if form:
        ids = history.find(search)[::order]
        lines = export(history, ids, form) if form in FORMATS else export_corrections(history, ids)
        sys.stdout.buffer.writelines(line.encode() for line in lines)
        return
    history.retention.warn_of_corrections()
    for each in history.calls(search)[::order]:
        began = f"{datetime.fromtimestamp(each.started):%Y-%m-%d %H:%M}"
        turns = sum(speaker["turns"] for speaker in each.summary["speakers"])
        length = f"{turns} turn(s)" if each.chat else clock(each.summary["duration"])
        length = length if each.finished else f"unfinished {length}"
        click.echo(f"{began}  {length:>18}  {each.alerts} alert(s)  {printable(each.call)}")
