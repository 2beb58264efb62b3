"""Progress bars on standard error, and checkpoints that let a stopped run go on."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol, TypeVar

import torch
from rich.console import Console
from rich.progress import track

_SAVE_EVERY = 50  # steps

Item = TypeVar("Item")
console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)


class Stateful(Protocol):
    def state_dict(self) -> Any: ...
    def load_state_dict(self, state: Any, /) -> Any: ...


def show(items: Iterable[Item], title: str, total: int) -> Iterable[Item]:
    return track(items, title, total, console=console, update_period=1)


def digest(*parts: object) -> str:
    """A short name for whatever a cached result depends on."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:15]


def save(value: object, path: Path) -> None:
    """Write whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(value, path.with_suffix(".tmp"))
    path.with_suffix(".tmp").replace(path)


def resumable_steps(
    title: str, steps: int, seed: int, checkpoint: Path, parts: Mapping[str, Stateful]
) -> Iterator[int]:
    """Count the steps still to do. Each is seeded anew, so a resumed run equals an unbroken one."""
    done = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location="cpu")
        done = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])
    for step in show(range(done, steps), title, steps - done):
        torch.manual_seed(seed * steps + step)
        yield step
        if (step + 1) % _SAVE_EVERY == 0 or step + 1 == steps:
            save(
                {"step": step + 1} | {name: part.state_dict() for name, part in parts.items()},
                checkpoint,
            )
