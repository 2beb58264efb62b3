"""A call for asyncio: audio is pushed in, events are read out, and the work is done on a thread."""

import asyncio
from collections import deque
from collections.abc import Callable
from types import TracebackType
from typing import Self

import numpy as np

from streamer.audio.frames import SampleReader, Samples, check_format
from streamer.dialogue.moods import NOTHING_KNOWN
from streamer.errors import InputError
from streamer.events import Event, Gap
from streamer.session.call import Call, check_skip

MAX_EVENTS = 10_000  # unread; past it, the oldest give way to a gap
_INBOX_S, _INBOX_ITEMS = 2.0, 256  # waiting for the thread; past either, the sender waits
_JITTER_S = 0.03  # how much longer than its own length audio may gather, if no more comes
_PARTIAL_EVERY_S = 0.5

_Control = Callable[[Call], list[Event]]


class Stream:
    """Made by `Tracker.open_stream`. One task may push while another reads.

    Leaving `async with` finishes it, or after an exception cancels it.
    """

    def __init__(
        self, open_call: Callable[[], Call], rate: int, channels: int, partials: bool
    ) -> None:
        check_format(rate, channels)
        self._open_call, self._rate, self._reader = open_call, rate, SampleReader(channels)
        self._call: Call | None = None  # opened on the thread, since that may load a network
        self._partial_step = round(_PARTIAL_EVERY_S * rate) if partials else 0
        self._since_partial = 0  # samples
        self._inbox: list[list[np.ndarray] | _Control] = []  # blocks of one type stay together
        self._inbox_s = self._horizon_s = 0.0
        self._job: asyncio.Future[list[Event]] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._events: deque[Event] = deque()
        self._missed = 0
        self._closed = self._cancelled = False
        self._error: BaseException | None = None
        self._progress, self._readable = asyncio.Event(), asyncio.Event()

    async def push(self, samples: Samples) -> None:
        """Take what `Call.push` takes. It waits only while 2 s of audio are still to be heard."""
        array, size = self._reader.read(samples), round(_INBOX_S * self._rate)
        for first in range(0, len(array), size):
            block = array[first : first + size].copy()  # the sender may use its buffer again
            await self._put(block)

    async def flush(self) -> None:
        """Finish the open turns now, with no gap."""
        await self._put(Call.flush)

    async def pause(self) -> None:
        """Finish the open turns. Until `resume`, audio moves the clock and is not heard."""
        await self._put(Call.pause)

    async def resume(self) -> None:
        """Hear again. The audio that was pushed meanwhile is reported as a gap."""
        await self._put(Call.resume)

    async def skip(self, seconds: float) -> None:
        """Report lost audio."""
        check_skip(seconds)
        await self._put(lambda call: call.skip(seconds))

    async def finish(self) -> None:
        """Hear all that was pushed, and end the call. Its events can still be read."""
        if not self._closed:
            self._closed = True
            self._inbox.append(Call.end)
            self._submit()
        await self._wait_until_idle()
        if self._error:
            raise self._error

    async def cancel(self) -> None:
        """Drop the audio and the events that are waiting. No `call_end` follows."""
        self._closed = self._cancelled = True
        self._inbox, self._inbox_s, self._missed = [], 0.0, 0
        self._events.clear()
        self._submit()
        self._progress.set()
        self._readable.set()
        await self._wait_until_idle()

    def describe(self, who: str | None = None) -> str:
        """As `Call.describe`, up to the latest turn that has been scored."""
        return self._call.describe(who) if self._call else NOTHING_KNOWN

    async def __aenter__(self) -> Self:
        await self._put(lambda call: call.push(b""))
        await self._wait_until_idle()
        if self._error:
            raise self._error
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, _: BaseException | None, __: TracebackType | None
    ) -> None:
        await (self.cancel() if kind else self.finish())

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while not self._events:
            if self._error:
                raise self._error
            if self._cancelled or (self._closed and not self._job):
                raise StopAsyncIteration
            self._readable.clear()
            await self._readable.wait()
        if missed := self._missed:
            self._missed = 0
            return Gap(call=self._events[0].call, seq=None, lost="events", events=missed)
        return self._events.popleft()

    async def _put(self, item: np.ndarray | _Control) -> None:
        while not self._closed and (self._inbox_s >= _INBOX_S or len(self._inbox) >= _INBOX_ITEMS):
            self._progress.clear()
            await self._progress.wait()
        if self._closed:
            raise self._error or InputError("the stream has ended")
        if not isinstance(item, np.ndarray):
            self._inbox.append(item)
            self._submit()
            return
        last = self._inbox[-1] if self._inbox else None
        if isinstance(last, list) and last[0].dtype == item.dtype:
            last.append(item)
        else:
            self._inbox.append([item])
        self._inbox_s += len(item) / self._rate
        self._submit_if_due()

    async def _wait_until_idle(self) -> None:
        while self._job:
            self._progress.clear()
            await self._progress.wait()

    def _submit_if_due(self) -> None:
        """A thread costs more than hearing 20 ms does, so audio gathers while no turn can end."""
        if self._job or not self._inbox:
            return
        if self._inbox_s > self._horizon_s or any(map(callable, self._inbox)):
            self._submit()
        elif not self._timer:
            wait_s = self._horizon_s - self._inbox_s + _JITTER_S
            self._timer = asyncio.get_running_loop().call_later(wait_s, self._submit)

    def _submit(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._inbox and not self._job:
            items, self._inbox, self._inbox_s = self._inbox, [], 0.0
            self._job = asyncio.get_running_loop().run_in_executor(None, self._work, items)
            self._job.add_done_callback(self._collect)
            self._progress.set()

    def _collect(self, job: asyncio.Future[list[Event]]) -> None:
        self._job, events = None, []
        if error := job.exception():
            self._error, self._closed, self._inbox = error, True, []
        elif not self._cancelled:
            events = job.result()
        self._events += events
        while len(self._events) > MAX_EVENTS:
            self._missed += self._events.popleft().type != "partial"
        self._horizon_s = self._call.horizon_s if self._call else 0.0
        self._submit_if_due()
        self._progress.set()
        if events or self._closed:
            self._readable.set()

    def _work(self, items: list[list[np.ndarray] | _Control]) -> list[Event]:
        """This and `_hear` are all that runs on the thread."""
        call = self._call = self._call or self._open_call()
        events = []
        for item in items:
            events += item(call) if callable(item) else self._hear(call, np.concatenate(item))
        return events

    def _hear(self, call: Call, samples: np.ndarray) -> list[Event]:
        events = []
        while self._partial_step and len(samples) >= self._partial_step - self._since_partial:
            head, samples = np.split(samples, [self._partial_step - self._since_partial])
            events += call.push(head)
            events += [event for utterance in call.ongoing() for event in call.preview(utterance)]
            self._since_partial = 0
        self._since_partial += len(samples)
        return events + call.push(samples)
