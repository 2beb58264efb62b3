"""`erc-stream token`."""

import secrets

import click

from streamer.cli import options
from streamer.serve.auth import MAX_TOKEN_LIFE_S, sign_token


@click.command()
@click.option("--call", help="Sign a token that is good for this call alone.")
@click.option("--right", type=click.Choice(["watch", "send"]), default="watch", show_default=True)
@click.option("--seconds", type=click.IntRange(1, MAX_TOKEN_LIFE_S), default=900, show_default=True)
@options.send_token
@options.watch_token
@options.config
def command(
    call: str | None, right: str, seconds: int, send_token: str | None, watch_token: str | None
) -> None:
    """Print a new random secret; or, with --call, a short-lived token signed with the server's."""
    if call is None:
        click.echo(secrets.token_urlsafe(32))
    elif secret := send_token if right == "send" else watch_token:
        click.echo(sign_token(secret, call, seconds))
    else:
        raise click.UsageError(f"signing needs the server's secret: set ERC_{right.upper()}_TOKEN")
