"""`erc-stream evaluate`."""

import importlib.util
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.progress import track

from streamer.cli import options
from streamer.cli.display import print_figures, report
from streamer.errors import InputError, StreamerError
from streamer.evaluation.labelled import read_manifest
from streamer.evaluation.playback import play_calls
from streamer.evaluation.report import draw_confusion, make_report
from streamer.tables import column_name
from streamer.tracker import Tracker


@click.command()
@click.argument("manifest", type=options.FILE)
@click.option("--corpus", help="Only rows with this corpus.")
@click.option("--split", help="Only rows with this split.")
@click.option("--emotion", help="Only rows with this emotion: callers who never change.")
@click.option("--calls", type=click.IntRange(1), default=60, show_default=True)
@click.option(
    "--turns", type=click.IntRange(1, 10_000), default=16, show_default=True, help="In each call."
)
@click.option(
    "--phone",
    type=click.Choice(["gentle", "steep"]),
    is_flag=False,
    flag_value="gentle",
    help="Pass the audio through a phone line whose band has such edges.",
)
@click.option("--by", multiple=True, metavar="COLUMN", help="Also score each value of a column.")
@click.option("--picture", type=options.FILE, help="Draw the confusion matrix: .png, .svg or .pdf.")
@click.option("--hindsight", is_flag=True, help="Rescore each call with all of it known.")
@click.option("--seed", default=0, show_default=True)
@options.model
@options.as_json
def command(
    manifest: Path,
    corpus: str | None,
    split: str | None,
    emotion: str | None,
    by: tuple[str, ...],
    picture: Path | None,
    hindsight: bool,
    model: str,
    as_json: bool,
    **calls: Any,
) -> None:
    """Compose two-party calls from MANIFEST's clips, run them through the tracker, and score it.

    MANIFEST is a CSV with the columns path, speaker and emotion. With no emotion column, every
    clip counts as neutral.
    """
    if picture and not importlib.util.find_spec("matplotlib"):
        raise StreamerError("--picture needs matplotlib: run `pip install matplotlib`")
    clips = [
        clip
        for clip in read_manifest(manifest)
        if (corpus or clip.corpus).lower() == clip.corpus
        and (split or clip.split).lower() == clip.split
    ]
    clips = [clip for clip in clips if not emotion or emotion.lower() == clip.label]
    if not clips:
        raise InputError(f"{manifest}: no rows" + " match" * bool(corpus or split or emotion))
    tracker, columns = Tracker(model, hindsight=hindsight), list(map(column_name, by))
    labels = tracker.bundle.description.labels
    if unknown := {clip.label for clip in clips if clip.label} - set(labels):
        raise InputError(
            f"{manifest}: the model has no label {min(unknown)!r}, only {', '.join(labels)}"
        )
    if absent := set(columns) - clips[0].columns.keys():
        raise InputError(f"{manifest}: there is no column {min(absent)!r}")
    if clips[0].label is None:
        report(f"{manifest} has no emotion column, so every clip counts as {labels[0]}")
    console = Console(stderr=True)
    played = track(
        play_calls(tracker, clips, **calls),
        "Calls",
        calls["calls"],
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    figures = make_report([result for call in played for result in call], columns)
    print_figures(figures, as_json)
    if picture:
        draw_confusion(figures["confusion"], labels, picture)
