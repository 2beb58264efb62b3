"""Put decoded audio on one clock: follow each track's timestamps, and merge tracks as channels."""

from collections import deque
from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from streamer.inference import Floats

JITTER_S = 0.1  # timestamps may be this far ahead of the audio before it counts as a hole
MAX_LAG_S = 30.0  # of one track's audio, held while waiting for another's
_LATE_TAIL_S = 0.5  # FFmpeg may keep the last frames of a track that stops until the file ends
_EXACT_S = 0.002  # the jitter allowed just after damage; many containers count in milliseconds
_JUMP_S = 1.0  # a larger step, either way, may be a corrupt timestamp

Item = TypeVar("Item")


class Stamped(NamedTuple, Generic[Item]):
    item: Item
    time: float | None
    seconds: float
    after_damage: bool = False


class TrackClock(Generic[Item]):
    """Finds the holes in one track. It drops no frame, and never runs backwards.

    A jump is believed once `confirm_s` of audio has followed it without returning.
    """

    def __init__(self, confirm_s: float) -> None:
        self._confirm_s = confirm_s
        self._expected: float | None = None  # the next frame's timestamp, if nothing is missing
        self._held: list[Stamped[Item]] = []
        self._held_s = 0.0

    def push(self, frame: Stamped[Item]) -> Iterator[tuple[float, Stamped[Item]]]:
        """Yield frames in order, each with the seconds that are missing before it."""
        if self._expected is None:
            self._expected = frame.time or 0.0
        if self._held:
            step = self._step(frame) - self._held_s
            if -_JUMP_S / 2 < step < max(_JUMP_S, self._step(self._held[0])) / 2:
                yield from (self._place(held, 0.0) for held in self._release())
        if not self._held and abs(step := self._step(frame)) <= _JUMP_S:
            yield self._place(frame, step)
            return
        self._held.append(frame)
        self._held_s += frame.seconds
        if self._held_s >= self._confirm_s:
            yield from self.flush()

    def flush(self) -> Iterator[tuple[float, Stamped[Item]]]:
        """Believe the timestamps of the frames that are held."""
        for frame in self._release():
            if self._step(frame) < -_JUMP_S:  # they start again, as in joined files
                self._expected = frame.time
            yield self._place(frame, self._step(frame))

    def _release(self) -> list[Stamped[Item]]:
        held, self._held, self._held_s = self._held, [], 0.0
        return held

    def _step(self, frame: Stamped[Item]) -> float:
        return 0.0 if frame.time is None else frame.time - (self._expected or 0.0)

    def _place(self, frame: Stamped[Item], step: float) -> tuple[float, Stamped[Item]]:
        hole = step if step > (_EXACT_S if frame.after_damage else JITTER_S) else 0.0
        self._expected = (self._expected or 0.0) + hole + frame.seconds
        return hole, frame


class Piece(NamedTuple):
    start: int  # in samples, from the origin that the tracks share
    samples: Floats  # (time, the track's channels)

    @property
    def end(self) -> int:
        return self.start + len(self.samples)


class TrackMerger:
    """Lays tracks side by side. One with no audio is silent; where none has any, it is a gap."""

    def __init__(
        self, tracks: int, channels_each: int, rate: int, block_size: int, origin: int | None = None
    ) -> None:
        """The clock starts at the earliest piece, or at `origin` if that is earlier."""
        self._origin = origin
        self._width, self._rate, self._block_size = channels_each, rate, block_size
        self._waiting = [deque[Piece]() for _ in range(tracks)]
        self._waiting_samples, self._late_samples = [0] * tracks, [0] * tracks
        self._position: int | None = None  # of the next sample to come out
        self.dropped_late = False  # whether audio came after its time had been given out

    def push(self, track: int, piece: Piece) -> Iterator[Floats | float]:
        """Take a track's next piece; yield (time, channels) blocks, and the seconds of gaps."""
        if self._position is None or piece.start >= self._position:
            self._late_samples[track] = 0
        else:
            self._late_samples[track] += min(piece.end, self._position) - piece.start
            self.dropped_late |= self._late_samples[track] > _LATE_TAIL_S * self._rate
            piece = Piece(self._position, piece.samples[self._position - piece.start :])
        if len(piece.samples):
            self._waiting[track].append(piece)
            self._waiting_samples[track] += len(piece.samples)
        while all(self._waiting) or max(self._waiting_samples) > MAX_LAG_S * self._rate:
            yield from self._advance()

    def flush(self) -> Iterator[Floats | float]:
        while any(self._waiting):
            yield from self._advance()

    def _advance(self) -> Iterator[Floats | float]:
        heads = {track: pieces[0] for track, pieces in enumerate(self._waiting) if pieces}
        start = min(head.start for head in heads.values())
        reached = self._origin if self._position is None else self._position
        if reached is not None and start > reached:
            yield (start - reached) / self._rate
        edges = (head.end if head.start == start else head.start for head in heads.values())
        self._position = end = min(start + self._block_size, *edges)
        block = np.zeros((end - start, len(self._waiting), self._width), np.float32)
        for track, head in heads.items():
            if head.start == start:
                block[:, track] = head.samples[: len(block)]
                self._waiting_samples[track] -= len(block)
                self._waiting[track].popleft()
                if head.end > end:
                    self._waiting[track].appendleft(Piece(end, head.samples[len(block) :]))
        yield block.reshape(len(block), -1)
