"""The `erc-stream` command. Each subcommand is the `command` of the module with its name."""

import importlib
import io
import logging
import os
import sys

import click

from streamer.cli.display import report
from streamer.errors import StreamerError

COMMANDS = ("serve", "send", "token", "history", "devices", "decode", "train", "evaluate", "schema")
INTERRUPTED = 130


def main() -> None:
    arguments, name, module = sys.argv[1:], "erc-stream", "track"
    if arguments and arguments[0] in COMMANDS:
        module = arguments.pop(0)
        name += f" {module}"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a name that the terminal cannot show
    logging.basicConfig(format="erc-stream: %(message)s")
    logging.getLogger("streamer").setLevel(logging.INFO)
    try:
        # Imported only now, so that each command pays only for what it uses.
        command = importlib.import_module(f"streamer.cli.{module}").command
        status = command.main(
            arguments, name, standalone_mode=False, help_option_names=["-h", "--help"]
        )
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        status = error.exit_code
    except StreamerError as error:
        report(error)
        status = 1
    except (click.Abort, KeyboardInterrupt):
        status = INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    except OSError as error:
        report(error)
        status = 1
    sys.exit(status or 0)
