"""Run many live calls off the event loop.

One thread listens to all calls in batches. A pool, with a thread for each core, scores their
utterances; each call's are scored one after another, so its events keep their order.
"""

import asyncio
import logging
import math
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from typing import Literal

from streamer.audio.encodings import Encoding
from streamer.audio.endpointer import Lost, Utterance, VadEvent
from streamer.audio.vad import Activity, detect
from streamer.errors import InputError
from streamer.events import Event, SummarySoFar
from streamer.inference import Floats
from streamer.serve import metrics
from streamer.serve.engine.sessions import INBOX_S, Chunk, End, LiveCall, LiveChat, Session, Work
from streamer.serve.outlets.hub import Hub
from streamer.session.call import Call
from streamer.session.chat import Chat
from streamer.session.conversation import Conversation

SHUTDOWN = "the server is shutting down"
FAULT = "an internal fault ended this call"
PARTIAL_AFTER_S, PARTIAL_EVERY_S = 1.0, 0.5
_BUSY_S = 0.1  # a usual delay past which partials are dropped
_OVERLOADED_S = 0.25  # past which new calls are refused
_BUSY_FOR_WORDS_S = 0.05  # and past which words are, since one transcript holds a core so long
_WAIT_FOR_WORDS_S = 0.1  # for a free core
_LATE_FOR_WORDS_S = 0.6  # behind the same call's last transcript
_DELAY_MEMORY_S = 2.0
# A rest between batches makes them larger and so cheaper; few calls need hardly any.
_REST_PER_CALL_S, _MAX_REST_S = 0.0004, 0.07
_RECORDINGS_PER_BATCH = 4

log = logging.getLogger(__name__)


class Engine:
    def __init__(self, hub: Hub) -> None:
        self.calls: dict[str, LiveCall | LiveChat] = {}
        self._hub = hub
        cores = (
            len(os.sched_getaffinity(0))
            if hasattr(os, "sched_getaffinity")
            else os.cpu_count() or 1
        )
        self._ear = ThreadPoolExecutor(1, "listen")
        self._pool = ThreadPoolExecutor(max(2, cores), "score")
        # Recordings and partials share what is left once live turns have half of the threads.
        self._spare = asyncio.Semaphore(max(1, cores // 2))
        self._transcribers = asyncio.Semaphore(max(1, cores - 1))  # one is left for voices
        self._next_in_line = asyncio.Lock()
        self._wake = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._delay_s, self._delay_at = 0.0, 0.0
        self._draining = False

    def state(self, max_calls: int) -> Literal["ok", "full", "overloaded", "draining"]:
        """Anything but `ok` is a reason to take no new call."""
        if self._draining:
            return "draining"
        if len(self.calls) >= max_calls:
            return "full"
        return "overloaded" if self._usual_delay() > _OVERLOADED_S else "ok"

    def open(self, call: Call, encoding: Encoding, inbox_s: float = INBOX_S) -> LiveCall:
        live = LiveCall(call, encoding, self._wake.set, inbox_s)
        self._hold(live, partial(self._describe, live))
        return live

    def open_chat(self, chat: Chat) -> LiveChat:
        live = LiveChat(chat)
        self._hold(live, partial(self._read, live, chat))
        return live

    def _hold(self, live: LiveCall | LiveChat, follow: Callable[[], Awaitable[End]]) -> None:
        assert live.call.id not in self.calls
        self.calls[live.call.id] = live
        metrics.calls.inc()
        self._hub.publish(live.call.start())
        task = asyncio.create_task(self._see_through(live, follow))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """On the way out, every call is finished."""
        listening = asyncio.create_task(self._listen())
        try:
            yield
        finally:
            for live in self.calls.values():
                live.end(SHUTDOWN)
            await self.drain()
            listening.cancel()
            await asyncio.wait([listening])
            self._ear.shutdown()
            self._pool.shutdown()

    async def drain(self, timeout_s: float | None = None) -> None:
        """Take no more calls, and wait for the open ones to end."""
        self._draining = True
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=timeout_s)

    async def _listen(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            self._wake.clear()
            if not (batch := self._gather()):
                await self._wake.wait()
                continue
            arrivals = [live.waiting_since for live, _, _ in batch]
            results = await loop.run_in_executor(self._ear, _listen_to, batch)
            for (live, _, _), arrived, work in zip(batch, arrivals, results, strict=True):
                if work is None:
                    live.abandon()
                    work = Work([], [], End(FAULT))
                if any(work):
                    metrics.queue_depth.inc(_utterances(work))
                    live.work.put_nowait((arrived, work))
            await asyncio.sleep(min(_MAX_REST_S, _REST_PER_CALL_S * (len(self.calls) - 1)))

    def _gather(self) -> list[tuple[LiveCall, Chunk, bool]]:
        """Each call's next bite, and whether to look for a partial in it."""
        batch, recordings = [], 0
        for name, live in list(self.calls.items()):
            if isinstance(live, LiveChat):
                continue
            ahead = live.ahead
            if (ahead and recordings == _RECORDINGS_PER_BATCH) or (bite := live.take()) is None:
                continue
            if ahead:
                recordings += 1
                self.calls[name] = self.calls.pop(name)  # to the back of the line
            due = live.call.listener.seconds >= live.next_partial_s
            batch.append((live, bite, due and self._hub.wants("partial", name)))
        return batch

    async def _see_through(self, live: Session, follow: Callable[[], Awaitable[End]]) -> None:
        try:
            live.error = (await follow()).error
            if self._hub.wants("hindsight", live.call.id):
                async with self._spare:
                    await self._score(lambda: [live.call.hindsight()])
        except Exception:
            log.exception("the call %r failed", live.call.id)
            live.error = FAULT
        self._hub.publish(live.call.close(live.error))
        del self.calls[live.call.id]
        metrics.calls.dec()
        live.finished.set()

    async def _read(self, live: LiveChat, chat: Chat) -> End:
        while not isinstance(message := await live.inbox.get(), End):
            try:
                async with self._spare:
                    await self._score(partial(chat.say, *message))
            except InputError as error:
                return End(str(error))
            self._summarise(chat)
            live.room.release()
        return message

    async def _describe(self, live: LiveCall) -> End:
        try:
            while True:
                arrived, work = await live.work.get()
                self._wake.set()
                await self._publish(live, work, arrived)
                if work.end:
                    return work.end
        finally:
            live.abandon()
            while not live.work.empty():
                metrics.queue_depth.dec(_utterances(live.work.get_nowait()[1]))

    async def _publish(self, live: LiveCall, work: Work, arrived: float) -> None:
        if utterances := _utterances(work):
            try:
                await self._take_turns(live, work.heard, arrived)
            finally:
                metrics.queue_depth.dec(utterances)
            self._summarise(live.call)
        else:
            self._hub.publish(live.call.describe(work.heard))
        for utterance in work.ongoing:
            if self._spare.locked() or not live.work.empty() or self._usual_delay() > _BUSY_S:
                metrics.skipped_partials.inc()
                continue
            async with self._spare:
                await self._score(partial(live.call.preview, utterance))

    async def _take_turns(self, live: LiveCall, heard: list[VadEvent], arrived: float) -> None:
        describe = partial(live.call.describe, heard)
        if live.ahead:
            async with self._spare, self._transcribers if live.call.transcribes else nullcontext():
                await self._score(describe)
            return
        # Time that goes on words is no sign of overload, since they give way by themselves.
        waited_s = time.monotonic() - max(arrived, live.transcribed_at)
        if live.call.transcribes and await self._find_transcriber(arrived):
            try:
                await self._score(describe)
            finally:
                self._transcribers.release()
            live.transcribed_at = time.monotonic()
            self._note_delay(waited_s)
        else:
            metrics.skipped_transcripts.inc(live.call.transcribes)
            began = time.monotonic()
            await self._score(partial(describe, transcribe=False))
            self._note_delay(waited_s + time.monotonic() - began)
        metrics.delay.observe(time.monotonic() - arrived)

    async def _find_transcriber(self, arrived: float) -> bool:
        """Words give way first: a turn that would be late with them goes by its voice alone."""
        late = time.monotonic() - arrived > _LATE_FOR_WORDS_S
        if late or self._usual_delay() > _BUSY_FOR_WORDS_S or self._next_in_line.locked():
            return False
        try:
            async with self._next_in_line, asyncio.timeout(_WAIT_FOR_WORDS_S):
                return await self._transcribers.acquire()
        except TimeoutError:
            return False

    def _summarise(self, call: Conversation) -> None:
        self._hub.publish([SummarySoFar(call=call.id, summary=call.summary())])

    async def _score(self, job: Callable[[], list[Event]]) -> None:
        self._hub.publish(await asyncio.get_running_loop().run_in_executor(self._pool, job))

    def _note_delay(self, seconds: float) -> None:
        # One call that stalls, and is far behind, must not speak for all.
        self._delay_s = 0.9 * self._usual_delay() + 0.1 * min(seconds, 2 * _OVERLOADED_S)
        self._delay_at = time.monotonic()

    def _usual_delay(self) -> float:
        return self._delay_s * math.exp((self._delay_at - time.monotonic()) / _DELAY_MEMORY_S)


def _utterances(work: Work) -> int:
    return sum(isinstance(item, Utterance) for item in work.heard)


def _listen_to(batch: list[tuple[LiveCall, Chunk, bool]]) -> list[Work | None]:
    """Runs on the listening thread. None marks a call that failed; the others are unharmed."""
    results: dict[LiveCall, Work | None] = {}
    framed: dict[LiveCall, Floats] = {}
    for live, bite, _ in batch:
        listener = live.call.listener
        try:
            if isinstance(bite, End):
                results[live] = Work(listener.end(), [], bite)
            elif isinstance(bite, Lost):
                results[live] = Work(listener.skip(bite.seconds), [], None)
            else:
                framed[live] = listener.framer.push(live.encoding.decode(bite, listener.channels))
        except Exception:
            log.exception("the call %r failed", live.call.id)
    jobs = {live: (live.call.listener.detector, frames) for live, frames in framed.items()}
    try:
        activities = dict(zip(jobs, detect(list(jobs.values())), strict=True))
    except Exception:
        activities = {}  # each call is tried alone below, which finds the one at fault
    for live, _, wants_partial in batch:
        if live in jobs:
            try:
                activity = activities.get(live) or detect([jobs[live]])[0]
                results[live] = _hear(live, framed[live], activity, wants_partial)
            except Exception:
                log.exception("the call %r failed", live.call.id)
    return [results.get(live) for live, _, _ in batch]


def _hear(live: LiveCall, frames: Floats, activity: Activity, wants_partial: bool) -> Work:
    listener = live.call.listener
    heard = listener.hear(frames, activity)
    ongoing = [
        utterance
        for channel in (live.call.scored_channels if wants_partial else ())
        if (utterance := listener.ongoing(channel, PARTIAL_AFTER_S))
    ]
    if ongoing:
        live.next_partial_s = listener.seconds + PARTIAL_EVERY_S
    return Work(heard, ongoing, None)
