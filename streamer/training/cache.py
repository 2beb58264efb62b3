"""The cache of features and checkpoints: keys that depend on content, and atomic writes."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

_VERSION = 3  # part of every key: raise it when the same inputs give other files


def cache_key(*inputs: object) -> str:
    """A short name for a result, from all that it depends on. Give files as `content_hash`es."""
    return _short_hash((_VERSION, *inputs))


def derive_seed(*parts: object) -> int:
    """A random seed that is the same in every run and every process."""
    return int(_short_hash(parts), 16)


def content_hash(paths: Iterable[Path]) -> str:
    """One SHA-256 of these files' contents, in order, whatever their names or places."""
    combined = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            combined.update(hashlib.file_digest(file, "sha256").digest())
    return combined.hexdigest()


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Give a temporary path, which becomes `path` only once it is written whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(f".tmp{path.suffix}")
    yield unfinished
    unfinished.replace(path)


def save_tensors(value: object, path: Path) -> None:
    with atomic_write(path) as unfinished:
        torch.save(value, unfinished)


def _short_hash(parts: tuple[object, ...]) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:15]
