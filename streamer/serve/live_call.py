"""The buffer between a call's source and the engine. A source that is too fast has to wait."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from streamer.audio.encodings import Encoding
from streamer.audio.listener import Heard, Lost, Utterance
from streamer.call import Call
from streamer.serve import metrics

_INBOX_S = 2.0
_BITE_S = 1.0  # the most audio that one call gets into one batch
_LIVE_PACE, _LIVE_LEAD_S = 1.1, 0.5  # the most that a live line runs ahead of the wall clock
_MAX_WAITING = 3  # results not yet scored, past which a call is not listened to


class End(NamedTuple):
    error: str | None


Bite = bytearray | Lost | End


class Work(NamedTuple):
    """What the listener made of one bite."""

    heard: list[Heard]
    ongoing: list[Utterance]
    end: End | None


class LiveCall:
    def __init__(self, call: Call, encoding: Encoding, wake: Callable[[], None]) -> None:
        self.call, self.encoding = call, encoding
        self.work: asyncio.Queue[tuple[float, Work]] = asyncio.Queue()
        self.finished = asyncio.Event()
        self.error: str | None = None
        self.next_partial_s = 0.0
        self._wake = wake
        self._frame_bytes = encoding.dtype.itemsize * call.listener.channels
        self._bite_bytes = round(_BITE_S * call.listener.rate) * self._frame_bytes
        self._full_bytes = round(_INBOX_S / _BITE_S * self._bite_bytes)
        self._audio = bytearray()
        self._fed_bytes = 0
        self._after_audio: deque[Lost | End] = deque()
        self._room = asyncio.Event()
        self._ending = False
        self._opened_at = self.waiting_since = time.monotonic()

    @property
    def ahead(self) -> bool:
        """Whether the source is a recording, which can wait, rather than a live line."""
        fed_s = self._fed_bytes / (self._frame_bytes * self.call.listener.rate)
        return fed_s > _LIVE_PACE * (time.monotonic() - self._opened_at) + _LIVE_LEAD_S

    async def feed(self, data: bytes) -> None:
        """Take interleaved audio, cut anywhere. Audio after the end is ignored."""
        if self._ending:
            return
        if not self._audio:
            self.waiting_since = time.monotonic()
        self._audio += data
        self._fed_bytes += len(data)
        self._wake()
        while len(self._audio) > self._full_bytes:
            await self._wait_for_room()

    async def skip(self, seconds: float) -> None:
        metrics.lost_audio.inc(seconds)
        self._after_audio.append(Lost(seconds))
        self._wake()
        while self._after_audio and not self._ending:
            await self._wait_for_room()

    def end(self, error: str | None = None) -> None:
        """End the call once the audio that it holds is done; `finished` is then set."""
        if not self._ending:
            self._ending = True
            self._after_audio.append(End(error))
            self._wake()

    def abandon(self) -> None:
        """After a fault: take no more audio, and release the source."""
        self._ending = True
        self._audio.clear()
        self._after_audio.clear()
        self._room.set()

    def take(self) -> Bite | None:
        if self.work.qsize() >= _MAX_WAITING:
            return None
        size = min(len(self._audio), self._bite_bytes)
        size -= size % self._frame_bytes
        if not size and not self._after_audio:
            return None
        self._room.set()
        if not size:
            return self._after_audio.popleft()
        bite = self._audio[:size]
        del self._audio[:size]
        return bite

    async def _wait_for_room(self) -> None:
        self._room.clear()
        await self._room.wait()
