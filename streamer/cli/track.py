"""`erc-stream FILE...` and `erc-stream --mic`."""

import os
from pathlib import Path
from typing import Any

import click

from streamer.cli import options
from streamer.cli.chats import is_chat
from streamer.cli.rttm import rttm_writer
from streamer.cli.sources import check_source
from streamer.errors import InputError
from streamer.inference import usable_cores
from streamer.speakers.roles import parse_roles

_EPILOG = """\b
Other commands, each with its own --help:
  serve     take many live calls over the network
  send      stream a file or a microphone to a server
  token     make a secret, or a short-lived token for one call
  history   list, export or delete stored calls
  devices   list the microphones
  decode    run the dialogue decoder on any classifier's scores
  train     adapt a model to your own calls, or make one from a recipe
  evaluate  score a model on labelled clips
  schema    print the events' JSON Schema
"""


@click.command(epilog=_EPILOG)
@click.argument("files", nargs=-1, type=click.Path(path_type=Path, readable=False))
@options.source
@click.option("--realtime", is_flag=True, help="Replay files at their own pace, and serve events.")
@click.option(
    "--report",
    type=options.FILE,
    metavar="OUT.html",
    help="Write the files' timelines as one page.",
)
@click.option(
    "--table", type=options.FILE, metavar="OUT.csv", help="Write a row a call, worst first."
)
@click.option(
    "--jobs",
    type=click.IntRange(min=1),
    metavar="N",
    help="A folder's recordings to hear at once.  [default: one for each core]",
)
@click.option("--rttm", type=options.FILE, metavar="OUT.rttm", help="Write who spoke when.")
@click.option("--hindsight", is_flag=True, help="Rescore each file with all of it known.")
@options.as_json
@options.scoring
@options.words("Transcribe each turn, and score its words too.", default=True)
@options.outlets
@options.config
@click.version_option(package_name="erc-stream")
def command(
    files: tuple[Path, ...],
    mic: bool,
    device: str | None,
    channels: int | None,
    realtime: bool,
    as_json: bool,
    report: Path | None,
    table: Path | None,
    jobs: int | None,
    rttm: Path | None,
    **values: Any,
) -> int:
    """Tell how each speaker sounds, turn by turn. Each audio file is one call; - is standard input.

    A folder stands for every recording below it.

    A .jsonl or .csv file holds chats: a row for each turn, with call, speaker and text.

    With --mic or --realtime, events and a dashboard are also served.
    """
    check_source(files, mic, device, channels)
    if rttm and rttm.suffix.lower() != ".rttm" and rttm.is_file():
        raise click.UsageError(f"--rttm takes the name of its output, and would overwrite {rttm}")
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise click.UsageError("--report takes the name of an .html file")
    if (mic or realtime) and (report or values["hindsight"]):
        raise click.UsageError("--report and --hindsight do not go with --mic or --realtime")
    if (mic or realtime) and (table or any(path.is_dir() for path in files)):
        raise click.UsageError("--table and folders do not go with --mic or --realtime")
    if table:
        _check_table(table, files)
    for output in filter(None, (report, table, rttm)):
        _check_writable(output)
    if realtime and any(map(is_chat, files)):
        raise click.UsageError("a chat has no pace of its own; leave out --realtime")
    if mic and (values["speakers"] or values["enroll"]):
        channels = channels or 1
    if parse_roles(values["roles"]) in (["customer"], ["agent"]) and not values["enroll"]:
        values["speakers"] = values["speakers"] or 1  # also where stereo carries that one voice
    if mic or realtime:
        from streamer.cli import live, loop

        settings, tracker = options.make_settings(values), options.make_tracker(values)
        with rttm_writer(rttm) as record:
            return loop.run(
                live.follow(files, device, channels, tracker, settings, as_json, record)
            )
    from streamer.cli.batch import Batch
    from streamer.cli.results import Results

    settings = options.make_settings(values | {"host": "localhost"})  # no port is opened
    tracker = options.make_tracker(values, audio=not all(map(is_chat, files)))
    # If Whisper could not be had, the workers need not try again.
    same = options.tracker_options(values, audio=tracker.whisper is not None)
    with rttm_writer(rttm) as record:
        results, jobs = Results(table, report), jobs or usable_cores()
        return Batch(tracker, same, settings, results, record, as_json, jobs).run(files)


def _check_table(table: Path, files: tuple[Path, ...]) -> None:
    from streamer.cli.call_details import Sheet

    if table.suffix.lower() != ".csv":
        raise click.UsageError("--table takes the name of a .csv file")
    if table.is_file() and (
        any(path.exists() and path.samefile(table) for path in files)
        or Sheet.read(table, lambda _: None)
    ):
        raise click.UsageError(f"--table takes the name of its output, and would overwrite {table}")


def _check_writable(path: Path) -> None:
    """Try it, and leave it as it was: permissions alone miss locked files and read-only disks."""
    try:
        if not os.path.lexists(path):
            path.touch()
            path.unlink()
        elif not path.is_fifo():  # whose reader would take the closing for the end
            path.open("a").close()
    except FileNotFoundError:
        raise InputError(f"cannot write {path}: there is no folder {path.parent}") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {str(error.strerror).lower()}") from None
