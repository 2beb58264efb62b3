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
    rttm: Path | None,
    **values: Any,
) -> int:
    """Tell how each speaker sounds, turn by turn. Each audio file is one call; - is standard input.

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
    for output in filter(None, (report, rttm)):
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
    from streamer.cli import batch

    settings = options.make_settings(values | {"host": "localhost"})  # no port is opened
    tracker = options.make_tracker(values, audio=not all(map(is_chat, files)))
    with rttm_writer(rttm) as record:
        return batch.process(files, tracker, settings, as_json, report, record, values["hindsight"])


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
