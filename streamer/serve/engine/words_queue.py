"""Share Whisper among the calls: in batches, and when time is short, where words decide most.

Each call has one turn here at most, so the queue is no longer than the list of calls.
"""

import asyncio
import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Literal

from streamer.serve import metrics
from streamer.words.transcriber import WordsRequest
from streamer.words.whisper import Speech, Transcript, Whisper
from streamer.words.whisper_decoder import SLOTS

MAX_WAIT_S = 0.4  # from the audio that closes a turn, to the start of its batch
_BATCH_S = 0.25  # the most that a batch should take, since each of its turns waits for all of it
_FIRST_PACE, _PACE_WEIGHT = 0.025, 0.1  # seconds of work for one of speech, as a moving average
_SPARE_SHARE, _BUSY_MEMORY_S = 0.3, 5.0  # threads that are busier than this do no guesswork
_SKIPPING_SHOWN_S = 30.0


@dataclass(eq=False)
class _Job:
    speech: Speech
    rank: tuple[bool, bool, float] = (True, True, math.inf)  # the lowest goes first
    # None if it was skipped. A fault is a result too, since nobody may be waiting to hear of it.
    done: asyncio.Future[Transcript | Exception | None] = field(default_factory=asyncio.Future)

    @property
    def seconds(self) -> float:
        """Of speech, and one more for what even the shortest turn costs."""
        return len(self.speech.samples) / self.speech.rate + 1


@dataclass
class WordsTicket:
    """A call's standing in the queue."""

    served_at: float = -math.inf  # when a turn last got its words
    answered_at: float = -math.inf  # when one last got them or gave up
    early: _Job | None = None


class WordsQueue:
    def __init__(self, whisper: Whisper | None, threads: int) -> None:
        self._whisper, self.threads = whisper, threads
        self._executor = ThreadPoolExecutor(threads, "words")
        self._waiting: list[_Job] = []
        self._batches: set[asyncio.Task[None]] = set()
        self._busy_s, self._busy_at = 0.0, 0.0
        self._pace, self._skipped_at = _FIRST_PACE, -math.inf
        metrics.words_enabled.set(whisper is not None)

    @property
    def state(self) -> Literal["off", "on", "skipping"]:
        if self._whisper is None:
            return "off"
        return "skipping" if time.monotonic() - self._skipped_at < _SKIPPING_SHOWN_S else "on"

    @property
    def has_time(self) -> bool:
        """Whether work that may prove needless can start now, and is unlikely to delay any."""
        spare = self._recently_busy_s() < _SPARE_SHARE * _BUSY_MEMORY_S * self.threads
        return spare and len(self._batches) < self.threads

    def begin_early(self, ticket: WordsTicket, speech: Speech) -> None:
        """Start on what the call is likely to ask for, if there is time."""
        if self.has_time:
            ticket.early = self._submit(_Job(speech))

    async def transcribe(
        self, ticket: WordsTicket, request: WordsRequest, arrived: float | None
    ) -> Transcript | None:
        """None if the turn has waited too long since it `arrived`; without that, it never has."""
        job, ticket.early = ticket.early, None
        if not (job and job.speech.same_as(request.speech)):
            rank = not request.rising, not request.scored, ticket.served_at
            job = self._submit(_Job(request.speech, rank))
        if arrived is not None:
            await asyncio.wait([job.done], timeout=max(0, arrived + MAX_WAIT_S - time.monotonic()))
            if job in self._waiting:
                self._waiting.remove(job)
                job.done.set_result(None)
        result = await job.done
        ticket.answered_at = time.monotonic()
        if isinstance(result, Exception):
            raise result
        if result:
            ticket.served_at = ticket.answered_at
            metrics.transcripts.inc()
        else:
            self._skipped_at = ticket.answered_at
            metrics.skipped_transcripts.inc()
        return result

    async def close(self) -> None:
        """Call it once the calls have ended."""
        await asyncio.gather(*self._batches)
        self._executor.shutdown()

    def _submit(self, job: _Job) -> _Job:
        self._waiting.append(job)
        self._dispatch()
        return job

    def _dispatch(self) -> None:
        while self._waiting and len(self._batches) < self.threads:
            self._waiting.sort(key=lambda job: job.rank)
            batch: list[_Job] = []
            seconds = 0.0
            for job in self._waiting[:SLOTS]:
                seconds += self._pace * job.seconds
                if batch and seconds > _BATCH_S:
                    break
                batch.append(job)
            del self._waiting[: len(batch)]
            self._batches.add(asyncio.create_task(self._run(batch)))

    async def _run(self, batch: Sequence[_Job]) -> None:
        assert self._whisper
        began, speeches = time.monotonic(), [job.speech for job in batch]
        results = await asyncio.get_running_loop().run_in_executor(
            self._executor, _transcribe, self._whisper, speeches
        )
        for job, result in zip(batch, results, strict=True):
            if not job.done.cancelled():
                job.done.set_result(result)
        now = time.monotonic()
        self._busy_s, self._busy_at = self._recently_busy_s() + now - began, now
        pace = (now - began) / sum(job.seconds for job in batch)
        self._pace += _PACE_WEIGHT * (pace - self._pace)
        self._batches.discard(asyncio.current_task())
        self._dispatch()

    def _recently_busy_s(self) -> float:
        return self._busy_s * math.exp((self._busy_at - time.monotonic()) / _BUSY_MEMORY_S)


def _transcribe(whisper: Whisper, batch: Sequence[Speech]) -> Sequence[Transcript | Exception]:
    """A turn that fails gives its fault, and the others are unharmed."""
    try:
        return whisper.transcribe(batch)
    except Exception as error:
        if len(batch) == 1:
            return [error]
    return [result for speech in batch for result in _transcribe(whisper, [speech])]
