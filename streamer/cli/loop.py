"""The event loop of the commands that stay alive, and how they are told to stop."""

import asyncio
import signal
import sys
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

Result = TypeVar("Result")


def run(main: Coroutine[Any, Any, Result]) -> Result:
    # Threads that come back from a network should not wait the usual 5 ms for the interpreter.
    sys.setswitchinterval(0.001)
    if sys.platform == "win32":
        return asyncio.run(main)
    import uvloop

    return uvloop.run(main)


def on_signals(stop: Callable[[int], None]) -> None:
    """Call `stop` on the loop, with the signal's number, at each Ctrl-C or SIGTERM."""
    loop = asyncio.get_running_loop()

    def handle(number: int, _: object) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(stop, number)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)


def stop_event() -> asyncio.Event:
    """An event that the first signal sets; a second one ends the process at once."""
    stop = asyncio.Event()

    def first(number: int) -> None:
        stop.set()
        signal.signal(number, signal.SIG_DFL)

    on_signals(first)
    return stop
