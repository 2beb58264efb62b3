"""Run many live calls off the event loop.

One thread runs the VAD for all calls in batches. A pool, with a thread for each core, scores their
utterances; each call's are scored one after another, so its events keep their order. A turn that
needs words leaves the pool, to wait in the words queue.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from typing import Literal, TypeVar

from streamer.audio.encodings import Encoding
from streamer.audio.vad_events import VadEvent
from streamer.errors import InputError
from streamer.events import Event, Notice, SummarySoFar
from streamer.inference import usable_cores
from streamer.serve import metrics
from streamer.serve.engine.load import LoadShedder
from streamer.serve.engine.sessions import INBOX_S, End, LiveCall, LiveChat, VadResult
from streamer.serve.engine.vad_batch import BatchItem, find_speech
from streamer.serve.engine.words_queue import WordsQueue
from streamer.serve.outlets.hub import Hub
from streamer.session.call import Call, Step
from streamer.session.chat import Chat
from streamer.words.transcriber import WordsRequest
from streamer.words.whisper import Whisper

SHUTDOWN = "the server is shutting down"
FAULT = "an internal fault ended this call"
# A rest between batches makes them larger and so cheaper; few calls need hardly any.
_REST_PER_CALL_S, _MAX_REST_S = 0.0004, 0.07
_RECORDINGS_PER_BATCH = 4
_START_WITHOUT_AUDIO_S = 1.0  # its sender may be waiting for `call_start`

Result = TypeVar("Result")

log = logging.getLogger(__name__)


class Engine:
    """A call's first event is published after `open` returns, so its opener can subscribe first."""

    def __init__(self, hub: Hub, whisper: Whisper | None) -> None:
        cores = usable_cores()
        self.calls: dict[str, LiveCall | LiveChat] = {}
        self.load = LoadShedder(cores)
        self.words = WordsQueue(whisper, max(1, cores - 1))  # a core is left for voices
        self._hub = hub
        self._vad_executor = ThreadPoolExecutor(1, "vad")
        self._pool = ThreadPoolExecutor(max(2, cores), "score")
        self._wake = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._logged_notices: set[str] = set()
        self._draining = False

    def state(self, max_calls: int) -> Literal["ok", "full", "overloaded", "draining"]:
        """Anything but `ok` is a reason to take no new call."""
        if self._draining:
            return "draining"
        if len(self.calls) >= max_calls:
            return "full"
        return "overloaded" if self.load.overloaded else "ok"

    def open(
        self, call: Call, encoding: Encoding, inbox_s: float = INBOX_S, first: Sequence[Event] = ()
    ) -> LiveCall:
        """`first` are events that the call has given already."""
        live = LiveCall(call, encoding, self._wake.set, inbox_s)
        self._spawn(live, [*first, *call.score([])], partial(self._score_call, live))
        return live

    def open_chat(self, chat: Chat, first: Sequence[Event] = ()) -> LiveChat:
        live = LiveChat(chat)
        self._spawn(live, [*first, *chat.start()], partial(self._score_chat, live))
        return live

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """On the way out, every call is finished."""
        detecting = asyncio.create_task(self._run_vad())
        try:
            yield
        finally:
            for live in self.calls.values():
                live.end(SHUTDOWN)
            await self.drain()
            detecting.cancel()
            await asyncio.wait([detecting])
            self._vad_executor.shutdown()
            self._pool.shutdown()
            await self.words.close()

    async def drain(self, timeout_s: float | None = None) -> None:
        """Take no more calls, and wait for the open ones to end."""
        self._draining = True
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=timeout_s)

    async def _run_vad(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            self._wake.clear()
            if not (batch := self._next_batch()):
                await self._wake.wait()
                continue
            arrivals = {item.live: item.live.waiting_since for item in batch}
            results = await loop.run_in_executor(self._vad_executor, find_speech, batch)
            for live, arrived in arrivals.items():
                if (result := results.get(live)) is None:
                    live.abandon()
                    result = VadResult([], End(FAULT))
                if any(result) and not live.finished.is_set():
                    metrics.queue_depth.inc(result.utterances)
                    live.results.put_nowait((arrived, result))
            await asyncio.sleep(min(_MAX_REST_S, _REST_PER_CALL_S * (len(self.calls) - 1)))

    def _next_batch(self) -> list[BatchItem]:
        batch, recordings, has_time = [], 0, self.words.has_time
        for name, live in list(self.calls.items()):
            if isinstance(live, LiveChat):
                continue
            ahead = live.ahead
            if (ahead and recordings == _RECORDINGS_PER_BATCH) or (chunk := live.take()) is None:
                continue
            if ahead:
                recordings += 1
                self.calls[name] = self.calls.pop(name)  # to the back of the line
            due = live.call.seconds >= live.next_partial_s
            wants_partial = due and self._hub.wants("partial", name)
            batch.append(BatchItem(live, chunk, wants_partial, has_time and not ahead))
        return batch

    def _spawn(
        self, live: LiveCall | LiveChat, first: list[Event], score: Callable[[], Awaitable[End]]
    ) -> None:
        assert live.call.id not in self.calls
        self.calls[live.call.id] = live
        metrics.calls.inc()
        task = asyncio.create_task(self._run_session(live, first, score))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _run_session(
        self, live: LiveCall | LiveChat, first: list[Event], score: Callable[[], Awaitable[End]]
    ) -> None:
        call = live.call
        try:
            self._publish(first)
            live.error = (await score()).error
            if self._hub.wants("hindsight", call.id):
                async with self.load.background:
                    self._publish(call.start())
                    await self._run_in_pool(lambda: [call.hindsight()])
        except InputError as error:
            live.error = str(error)
        except Exception:
            log.exception("the call %r failed", call.id)
            live.error = FAULT
        self._publish(call.close(live.error) if isinstance(call, Call) else call.end(live.error))
        del self.calls[call.id]
        metrics.calls.dec()
        live.finished.set()

    async def _score_chat(self, live: LiveChat) -> End:
        while not isinstance(turn := await live.inbox.get(), End):
            async with self.load.background:
                await self._run_in_pool(partial(live.call.say, **turn._asdict()))
            self._publish_summary(live.call)
            live.room.release()
        return turn

    async def _score_call(self, live: LiveCall) -> End:
        timer = asyncio.get_running_loop().call_later(
            _START_WITHOUT_AUDIO_S,
            lambda: None if live.fed_bytes else self._publish(live.call.start()),
        )
        try:
            while True:
                arrived, result = await live.results.get()
                self._wake.set()
                await self._score_result(live, result, arrived)
                if result.end:
                    return result.end
        finally:
            timer.cancel()
            live.abandon()
            while not live.results.empty():
                metrics.queue_depth.dec(live.results.get_nowait()[1].utterances)

    async def _score_result(self, live: LiveCall, result: VadResult, arrived: float) -> None:
        if result.utterances:
            try:
                await self._score_turns(live, result.events, arrived)
            finally:
                metrics.queue_depth.dec(result.utterances)
            self._publish_summary(live.call)
        else:  # no network runs
            self._publish(live.call.score(result.events))
        for utterance in result.closing:
            anticipate = partial(live.call.anticipate, utterance)
            if live.results.empty() and (speech := await self._compute(anticipate)):
                self.words.begin_early(live.words, speech)
        for utterance in result.ongoing:
            if not (self.load.allows_partials and live.results.empty()):
                metrics.skipped_partials.inc()
                continue
            async with self.load.background:
                await self._run_in_pool(partial(live.call.preview, utterance))

    async def _score_turns(self, live: LiveCall, found: list[VadEvent], arrived: float) -> None:
        if live.ahead:
            async with self.load.background:
                await self._run_steps(live, found, None)
            return
        # Time that goes on words is no sign of overload, since they give way by themselves.
        since = max(arrived, live.words.answered_at)
        words_s = await self._run_steps(live, found, arrived)
        self.load.note_delay(time.monotonic() - since - words_s)
        metrics.delay.observe(time.monotonic() - arrived)

    async def _run_steps(
        self, live: LiveCall, found: list[VadEvent], arrived: float | None
    ) -> float:
        """Give the seconds that went on words. With no time of arrival, they are never skipped."""
        steps, words_s = live.call.steps(found), 0.0
        while True:
            events, request = await self._compute(partial(_until_request, steps))
            self._publish(events)
            if request is None:
                return words_s
            began = time.monotonic()
            request.transcript = await self.words.transcribe(live.words, request, arrived)
            words_s += time.monotonic() - began

    async def _run_in_pool(self, job: Callable[[], list[Event]]) -> None:
        self._publish(await self._compute(job))

    async def _compute(self, job: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._pool, job)

    def _publish_summary(self, call: Call | Chat) -> None:
        if self._hub.wants("summary", call.id):
            self._publish([SummarySoFar(call=call.id, summary=call.summary())])

    def _publish(self, events: list[Event]) -> None:
        self._hub.publish(events)
        for event in events:
            # A phone platform reads no events, so its operator is told too, once for each cause.
            if isinstance(event, Notice) and event.message not in self._logged_notices:
                self._logged_notices.add(event.message)
                log.warning("a party of the call %r is %s", event.call, event.message)


def _until_request(steps: Iterator[Step]) -> tuple[list[Event], WordsRequest | None]:
    events: list[Event] = []
    for step in steps:
        if isinstance(step, WordsRequest):
            return events, step
        events.append(step)
    return events, None
