"""The buffer between a call's source and the engine. A source that is too fast has to wait."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from streamer.audio.encodings import Encoding
from streamer.audio.endpointer import Lost, Utterance, VadEvent
from streamer.serve import metrics
from streamer.session.call import Call
from streamer.session.conversation import Conversation

INBOX_S = 2.0
_BITE_S = 1.0  # the most audio that one call gets into one batch
_LIVE_PACE, _LIVE_LEAD_S = 1.1, 0.5  # the most that a live line runs ahead of the wall clock
_MAX_WAITING = 3  # results not yet scored, past which a call is not listened to
_MAX_PIECES = 64  # of audio and of losses, in the inbox


class End(NamedTuple):
    error: str | None


Chunk = bytearray | Lost | End


class Work(NamedTuple):
    """What the listener made of one bite."""

    heard: list[VadEvent]
    ongoing: list[Utterance]
    end: End | None


class Session:
    """A call or a chat that the engine holds. `finished` is set after its last event."""

    def __init__(self, call: Conversation) -> None:
        self.call = call
        self.finished = asyncio.Event()
        self.error: str | None = None


class LiveChat(Session):
    def __init__(self, call: Conversation) -> None:
        super().__init__(call)
        self.inbox: asyncio.Queue[tuple[str, str] | End] = asyncio.Queue()
        self.room = asyncio.Semaphore(_MAX_WAITING)

    async def say(self, speaker: str, text: str) -> None:
        await self.room.acquire()
        self.inbox.put_nowait((speaker, text))

    def end(self, error: str | None = None) -> None:
        self.inbox.put_nowait(End(error))


class LiveCall(Session):
    call: Call

    def __init__(
        self, call: Call, encoding: Encoding, wake: Callable[[], None], inbox_s: float
    ) -> None:
        super().__init__(call)
        self.encoding = encoding
        self.work: asyncio.Queue[tuple[float, Work]] = asyncio.Queue()
        self.next_partial_s = self.transcribed_at = 0.0
        self._wake = wake
        self._frame_bytes = encoding.dtype.itemsize * call.listener.channels
        self._bite_bytes = round(_BITE_S * call.listener.rate) * self._frame_bytes
        self._full_bytes = round(inbox_s / _BITE_S * self._bite_bytes)
        self._audio = bytearray()  # the newest; it follows all that is in `_earlier`
        self._earlier: deque[Chunk] = deque()
        self._fed_bytes = self._held_bytes = 0
        self._room = asyncio.Event()
        self._ending = False
        self._opened_at = self.waiting_since = time.monotonic()

    @property
    def ahead(self) -> bool:
        """Whether the source is a recording, which can wait, rather than a live line."""
        fed_s = self._fed_bytes / (self._frame_bytes * self.call.listener.rate)
        return fed_s > _LIVE_PACE * (time.monotonic() - self._opened_at) + _LIVE_LEAD_S

    async def feed(self, data: bytes | bytearray) -> None:
        """Take interleaved audio, cut anywhere. Audio after the end is ignored."""
        if self._ending:
            return
        if not self._held_bytes:
            self.waiting_since = time.monotonic()
        self._audio += data
        self._fed_bytes += len(data)
        self._held_bytes += len(data)
        self._wake()
        while self._held_bytes > self._full_bytes:
            await self._wait_for_room()

    async def skip(self, seconds: float) -> None:
        metrics.lost_audio.inc(seconds)
        self._follow_audio(Lost(seconds))
        while len(self._earlier) > _MAX_PIECES:
            await self._wait_for_room()

    def end(self, error: str | None = None) -> None:
        """End the call once the audio that it holds is done."""
        self._follow_audio(End(error))
        self._ending = True

    def abandon(self) -> None:
        """After a fault: take no more audio, and release the source."""
        self._ending, self._held_bytes = True, 0
        self._audio.clear()
        self._earlier.clear()
        self._room.set()

    def take(self) -> Chunk | None:
        if self.work.qsize() >= _MAX_WAITING:
            return None
        self._room.set()
        audio = self._earlier[0] if self._earlier else self._audio
        if not isinstance(audio, bytearray):
            return self._earlier.popleft()
        size = min(len(audio) - len(audio) % self._frame_bytes, self._bite_bytes)
        bite = audio[:size]
        del audio[:size]
        self._held_bytes -= size
        if self._earlier and not audio:
            self._earlier.popleft()
        return bite or None

    def _follow_audio(self, mark: Lost | End) -> None:
        if self._ending:
            return
        if whole := len(self._audio) - len(self._audio) % self._frame_bytes:
            self._earlier.append(self._audio[:whole])
            del self._audio[:whole]
        self._earlier.append(mark)
        self._wake()

    async def _wait_for_room(self) -> None:
        self._room.clear()
        await self._room.wait()
