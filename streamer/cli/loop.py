"""The event loop of the commands that stay alive, and how they are told to stop."""

import asyncio
import signal
import sys
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

Result = TypeVar("Result")

_WAKE_EVERY_S = 0.2


def run(main: Coroutine[Any, Any, Result]) -> Result:
    # Threads that come back from a network should not wait the usual 5 ms for the interpreter.
    sys.setswitchinterval(0.001)
    if sys.platform == "win32":
        return _run_on_selector(main)
    import uvloop

    return uvloop.run(main)


def _run_on_selector(main: Coroutine[Any, Any, Result]) -> Result:
    """Windows' default loop lacks `add_reader`, which aiomqtt needs."""
    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        loop = runner.get_loop()

        def wake() -> None:  # there, Ctrl-C does not interrupt an idle `select`
            loop.call_later(_WAKE_EVERY_S, wake)

        wake()
        return runner.run(main)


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
