"""`erc-stream devices`."""

import json
from dataclasses import asdict

import click

from streamer.audio.microphone import list_devices
from streamer.cli import options
from streamer.cli.display import printable


@click.command()
@options.as_json
def command(as_json: bool) -> None:
    """List the microphones. Give an index or a name to --device."""
    for device in list_devices():
        details = f"{device.channels} channel(s), {device.rate} Hz" + ", default" * device.default
        line = f"{device.index:>3}  {printable(device.name)}  ({details})"
        click.echo(json.dumps(asdict(device)) if as_json else line)
