"""What the frameworks share: pair each transcript with the audio before it, and score the two."""

import asyncio
import logging
import uuid
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

import numpy as np

from streamer.dialogue.moods import NOTHING_KNOWN
from streamer.errors import StreamerError
from streamer.events import Event
from streamer.session.chat import Chat
from streamer.session.conversation import check_call_id
from streamer.tracker import Tracker
from streamer.words.typed_language import load_identifier

CALLER, AGENT = "customer", "agent"
MAX_WAITING = 32  # turns that are not yet scored; past it, new ones are dropped
_KEPT_S = 60.0
# A transcript's speech lies within this much audio: the recogniser's delay, and slow talk.
_DELAY_S, _CHARACTER_S = 5.0, 0.125

_Job = Callable[[Chat], list[Event]]

log = logging.getLogger(__name__)


class Listener:
    """Use it on the event loop. It scores on a thread, in order, and nothing waits for that."""

    def __init__(
        self,
        tracker: Tracker,
        call: str | None,
        metadata: Mapping[str, str] | None,
        publish: Callable[[Event], Awaitable[None]],
    ) -> None:
        self._id = uuid.uuid4().hex[:12] if call is None else call
        check_call_id(self._id)
        self._tracker, self._metadata, self._publish = tracker, metadata, publish
        self._chat: Chat | None = None
        self._audio = bytearray()  # the caller's, since their last transcript
        self._rate, self._channels = 16_000, 1
        self._waiting: deque[_Job] = deque()
        self._worker: asyncio.Task[None] | None = None
        self._scored = asyncio.Event()
        self._scored.set()
        self._ended = False

    def hear(self, audio: bytes | memoryview, rate: int, channels: int) -> None:
        """Take whole frames of the caller's 16-bit audio."""
        if not self._worker:  # the models are then loaded before the first transcript
            self._start(Chat.start)
        if (rate, channels) != (self._rate, self._channels):
            self._audio, self._rate, self._channels = bytearray(), rate, channels
        self._audio += audio
        del self._audio[: -self._size(_KEPT_S)]

    def caller_said(self, text: str) -> None:
        """Take a final transcript."""
        if not text.strip():
            return
        audio = self._audio[-self._size(_DELAY_S + _CHARACTER_S * len(text)) :]
        self._audio = bytearray()
        self._submit(partial(_score_caller, text, audio, self._rate, self._channels))

    def agent_said(self, text: str) -> None:
        """Its words are context, and tell the masking what the caller was asked for."""
        if text.strip():
            self._submit(lambda chat: chat.say(AGENT, text, role=AGENT))

    async def describe(self) -> str:
        """`Chat.describe` of the caller, once all their transcripts so far are scored."""
        await self._scored.wait()
        return self._chat.describe(CALLER) if self._chat else NOTHING_KNOWN

    async def end(self) -> None:
        """Score what is waiting, and publish `call_end`."""
        if not self._ended:
            self._ended = True
            self._start(Chat.end)
        if self._worker:
            await asyncio.shield(self._worker)

    def _size(self, seconds: float) -> int:
        return round(seconds * self._rate) * self._channels * 2

    def _submit(self, job: _Job) -> None:
        if len(self._waiting) >= MAX_WAITING:
            log.warning("scoring is far behind, so a turn of the call %r is left out", self._id)
        elif not self._ended:
            self._start(job)

    def _start(self, job: _Job) -> None:
        self._waiting.append(job)
        self._scored.clear()
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._work())

    async def _work(self) -> None:
        """The agent's call matters more than its scores, so a fault costs only its own turn."""
        while self._waiting:
            try:
                for event in await asyncio.to_thread(self._run, self._waiting.popleft()):
                    await self._publish(event)
            except StreamerError as error:
                log.warning("a turn of the call %r is left out: %s", self._id, error)
            except Exception:
                log.exception("a turn of the call %r failed", self._id)
        self._scored.set()

    def _run(self, job: _Job) -> list[Event]:
        if not self._chat:
            self._chat = self._tracker.open_chat(call=self._id, metadata=self._metadata)
            if encoder := self._tracker.bundle.text_encoder:
                encoder.load()
            load_identifier()
        return job(self._chat)


def _score_caller(text: str, audio: bytearray, rate: int, channels: int, chat: Chat) -> list[Event]:
    samples = np.frombuffer(audio, "<i2").reshape(-1, channels).mean(axis=1) / 32768
    return chat.say(CALLER, text, audio=samples, rate=rate, role=CALLER)
