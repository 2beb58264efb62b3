"""`erc-stream schema`."""

import json

import click

from streamer.events import json_schema


@click.command()
def command() -> None:
    """Print the JSON Schema of the events."""
    click.echo(json.dumps(json_schema(), indent=2))
