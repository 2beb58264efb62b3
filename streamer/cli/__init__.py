"""The `erc-stream` command. Each subcommand is the `command` of the module with its name."""

import contextlib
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


class _LogHandler(logging.Handler):
    """Writes to `sys.stderr` as it is now, so that a live view shows a message above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(OSError):
            print(self.format(record), file=sys.stderr, flush=True)


def set_up_logging() -> None:
    logging.basicConfig(format="erc-stream: %(message)s", handlers=[_LogHandler()])
    logging.getLogger("streamer").setLevel(logging.INFO)


def main() -> None:
    name, module = "erc-stream", "track"
    if sys.argv[1:] and sys.argv[1] in COMMANDS:
        module = sys.argv.pop(1)
        name += f" {module}"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a name that the terminal cannot show
    set_up_logging()
    try:
        # Imported only now, so that each command pays only for what it uses.
        command = importlib.import_module(f"streamer.cli.{module}").command
        # Click expands `*.wav` on Windows only if it takes the arguments from `sys.argv` itself.
        status = command.main(
            prog_name=name, standalone_mode=False, help_option_names=["-h", "--help"]
        )
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        status = error.exit_code
    except StreamerError as error:
        report(error)
        status = 1
    except (click.Abort, KeyboardInterrupt) as error:
        status = INTERRUPTED
        # Click takes any EOFError for Ctrl-D at a prompt, but readers raise it for a short file.
        if isinstance(error.__cause__, EOFError):
            report(f"a file is empty or cut short: {error.__cause__}")
            status = 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    except OSError as error:
        report(error)
        status = 1
    sys.exit(status or 0)
