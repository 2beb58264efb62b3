"""Progress bars, on standard error."""

from collections.abc import Iterable
from typing import TypeVar

from rich.console import Console
from rich.progress import track

Item = TypeVar("Item")
_console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)


def show_progress(items: Iterable[Item], title: str, total: int) -> Iterable[Item]:
    return track(items, title, total, console=_console, update_period=1)
