"""Two connections that are one call. Neither has a clock, so they are lined up as they come."""

import asyncio
import time
from contextlib import suppress

from streamer.errors import InputError
from streamer.serve.engine.sessions import LiveCall
from streamer.serve.ingest.actions import Open
from streamer.serve.ingest.tracks import LAG_S, Tracks

_LEAD_S = LAG_S / 4  # a leg that is further ahead waits for the other
_PATIENCE_S = 2.0  # by the wall clock; then the other counts as silent
_TOGETHER_S = 0.3  # legs that connect within this time began at the same moment


class Legs:
    def __init__(self, live: LiveCall, opening: Open) -> None:
        self.live = live
        self._format = opening.rate, opening.encoding
        self._tracks = Tracks(2, *self._format)
        self._present: set[int] = set()
        self._moved = asyncio.Event()
        self._began = self._fed_at = time.monotonic()
        self._feeding = 0
        self._piece = round(_LEAD_S * opening.rate) * live.encoding.dtype.itemsize

    @property
    def heard_at(self) -> float:
        """When either leg last sent audio. One that we are holding up is still sending."""
        return time.monotonic() if self._feeding else self._fed_at

    async def join(self, opening: Open) -> None:
        (side,) = opening.sides
        if side in self._present or (opening.rate, opening.encoding) != self._format:
            raise InputError("a call has one leg for each role, both with the same codec")
        self._present.add(side)
        if time.monotonic() - self._began > _TOGETHER_S:
            lead_s = min(self._tracks.lead_s(1 - side), time.monotonic() - self._began)
            samples = round(lead_s * opening.rate) * self.live.encoding.dtype.itemsize
            await self.feed(side, self.live.encoding.silence * samples)

    async def feed(self, side: int, data: bytes) -> None:
        self._feeding += 1
        try:
            for first in range(0, len(data), self._piece):
                await self._feed_piece(side, data[first : first + self._piece])
        finally:
            self._feeding, self._fed_at = self._feeding - 1, time.monotonic()

    async def leave(self, side: int, error: str | None) -> None:
        self._present.discard(side)
        self._tracks.give_up_on(side)
        self._moved.set()
        if error or not self._present:
            rest = self._tracks.flush()
            await self.live.feed(b"".join(part for part in rest if isinstance(part, bytes)))
            self.live.end(error)

    async def _feed_piece(self, side: int, piece: bytes) -> None:
        interleaved = self._tracks.add(side, piece)
        self._moved.set()
        await self.live.feed(b"".join(part for part in interleaved if isinstance(part, bytes)))
        while self._tracks.lead_s(side) > _LEAD_S and await self._other_moves():
            pass
        if self._tracks.lead_s(side) > _LEAD_S:
            self._tracks.give_up_on(1 - side)

    async def _other_moves(self) -> bool:
        self._moved.clear()
        if not self._tracks.has_idle:
            with suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE_S):
                    return await self._moved.wait()
        return False
