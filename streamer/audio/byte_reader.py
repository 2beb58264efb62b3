"""Bytes from a file or a pipe, with look-ahead."""

import queue
import threading
from collections.abc import Callable, Iterator
from typing import BinaryIO

_PIECE = 1 << 16
_QUEUED_PIECES = 16  # when they are all waiting, the pipe's writer waits too
_POLL_S = 0.1


class ByteReader:
    """A read-only stream over pieces of bytes. It waits for no more of them than it must."""

    def __init__(self, pieces: Iterator[bytes], name: str = "") -> None:
        self.name = name  # FFmpeg takes its suffix as a hint
        self._pieces, self._buffer = pieces, bytearray()

    def peek(self, size: int, *, offset: int = 0, at_most: int = 0) -> bytes:
        """`size` bytes, unless the stream ends first; up to `at_most` if they have arrived."""
        while len(self._buffer) < offset + size:
            if (piece := next(self._pieces, None)) is None:
                break
            self._buffer += piece
        return bytes(self._buffer[offset : offset + max(size, at_most)])

    def take(self, size: int) -> bytes:
        """Consume `size` bytes, unless the stream ends first."""
        data = self.peek(size)
        del self._buffer[: len(data)]
        return data

    def read(self, size: int = _PIECE) -> bytes:
        """Consume what has arrived, up to `size` bytes. It is empty only at the end."""
        return self.take(len(self.peek(1, at_most=size)))


def read_file(file: BinaryIO) -> Iterator[bytes]:
    return iter(lambda: file.read(_PIECE), b"")


def read_pipe(pipe: BinaryIO, stopped: Callable[[], bool]) -> Iterator[bytes]:
    """Pieces of an unbuffered pipe, until it ends or `stopped` is true. It closes the pipe.

    A thread does the reading, since Windows has no way to wait for a pipe with a time limit.
    """
    pieces: queue.Queue[bytes | OSError] = queue.Queue(_QUEUED_PIECES)

    def hand_over(piece: bytes | OSError) -> bool:
        while not stopped():
            try:
                pieces.put(piece, timeout=_POLL_S)
            except queue.Full:
                continue
            return True
        return False

    def pump() -> None:
        with pipe:
            try:
                if all(map(hand_over, read_file(pipe))):
                    hand_over(b"")
            except OSError as error:
                hand_over(error)

    threading.Thread(target=pump, name="pipe", daemon=True).start()
    while not stopped():
        try:
            piece = pieces.get(timeout=_POLL_S)
        except queue.Empty:
            continue
        if isinstance(piece, OSError):
            raise piece
        if not piece:
            return
        yield piece
