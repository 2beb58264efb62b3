"""A live call's or chat's input buffer, between its source and the engine. A fast source waits."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from streamer.audio.encodings import Encoding
from streamer.audio.frames import WIDE_RATE
from streamer.audio.vad_events import Lost, Utterance, VadEvent
from streamer.serve import metrics
from streamer.serve.engine.words_queue import WordsTicket
from streamer.session.call import Call, Control
from streamer.session.chat import Chat

INBOX_S = 2.0
_CHUNK_S = 1.0  # the most audio that one call gets into one batch
_LIVE_PACE, _LIVE_LEAD_S = 1.1, 0.5  # the most that a live line runs ahead of the wall clock
_MAX_WAITING = 3  # results not yet scored, past which no more of a call's input is taken
_MAX_PIECES = 64  # of audio and of controls, in the inbox

CallOrChat = TypeVar("CallOrChat", Call, Chat)


class End(NamedTuple):
    error: str | None


class Say(NamedTuple):
    speaker: str
    text: str | None
    role: str | None
    audio: np.ndarray | None = None
    rate: int = WIDE_RATE


Chunk = bytearray | Control | End


class VadResult(NamedTuple):
    """What was found in one chunk."""

    events: list[VadEvent]
    end: End | None = None
    ongoing: Sequence[Utterance] = ()
    closing: Sequence[Utterance] = ()

    @property
    def utterances(self) -> int:
        return sum(isinstance(event, Utterance) for event in self.events)


class Session(Generic[CallOrChat]):
    """A call or a chat that the engine holds. `finished` is set after its last event."""

    def __init__(self, call: CallOrChat) -> None:
        self.call: CallOrChat = call
        self.finished = asyncio.Event()
        self.error: str | None = None


class LiveChat(Session[Chat]):
    def __init__(self, call: Chat) -> None:
        super().__init__(call)
        self.inbox: asyncio.Queue[Say | End] = asyncio.Queue()
        self.room = asyncio.Semaphore(_MAX_WAITING)

    async def say(self, turn: Say) -> None:
        await self.room.acquire()
        self.inbox.put_nowait(turn)

    def end(self, error: str | None = None) -> None:
        self.inbox.put_nowait(End(error))


class LiveCall(Session[Call]):
    def __init__(
        self, call: Call, encoding: Encoding, wake: Callable[[], None], inbox_s: float
    ) -> None:
        super().__init__(call)
        self.encoding = encoding
        self.results: asyncio.Queue[tuple[float, VadResult]] = asyncio.Queue()  # with their arrival
        self.next_partial_s = 0.0
        self.words = WordsTicket()
        self.fed_bytes = 0
        self.recorded = False  # its source is known to be a file, however slowly it is scored
        self._wake = wake
        self._frame_bytes = encoding.dtype.itemsize * call.channels
        self._chunk_bytes = round(_CHUNK_S * call.rate) * self._frame_bytes
        self._full_bytes = round(inbox_s / _CHUNK_S * self._chunk_bytes)
        self._audio = bytearray()  # the newest; it follows all that is in `_earlier`
        self._earlier: deque[Chunk] = deque()
        self._held_bytes = 0
        self._room = asyncio.Event()
        self._ending = False
        self._opened_at = self.waiting_since = time.monotonic()

    @property
    def ahead(self) -> bool:
        """Whether the source is a recording, which can wait, rather than a live line."""
        fed_s = self.fed_bytes / (self._frame_bytes * self.call.rate)
        live_s = _LIVE_PACE * (time.monotonic() - self._opened_at) + _LIVE_LEAD_S
        return self.recorded or fed_s > live_s

    async def feed(self, data: bytes | bytearray) -> None:
        """Take interleaved audio, cut anywhere. Audio after the end is ignored."""
        if self._ending:
            return
        if not self._held_bytes:
            self.waiting_since = time.monotonic()
        self._audio += data
        self.fed_bytes += len(data)
        self._held_bytes += len(data)
        self._wake()
        while self._held_bytes > self._full_bytes:
            await self._wait_for_room()

    async def control(self, control: Control) -> None:
        """Apply it after the audio that has been fed."""
        if isinstance(control, Lost):
            metrics.lost_audio.inc(control.seconds)
        self._append(control)
        while len(self._earlier) > _MAX_PIECES:
            await self._wait_for_room()

    def end(self, error: str | None = None) -> None:
        """End the call once the audio that it holds is done."""
        self._append(End(error))
        self._ending = True

    def abandon(self) -> None:
        """After a fault: take no more audio, and release the source."""
        self._ending, self._held_bytes = True, 0
        self._audio.clear()
        self._earlier.clear()
        self._room.set()

    def take(self) -> Chunk | None:
        if self.results.qsize() >= _MAX_WAITING:
            return None
        self._room.set()
        audio = self._earlier[0] if self._earlier else self._audio
        if not isinstance(audio, bytearray):
            return self._earlier.popleft()
        size = min(len(audio) - len(audio) % self._frame_bytes, self._chunk_bytes)
        chunk = audio[:size]
        del audio[:size]
        self._held_bytes -= size
        if self._earlier and not audio:
            self._earlier.popleft()
        return chunk or None

    def _append(self, mark: Control | End) -> None:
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
