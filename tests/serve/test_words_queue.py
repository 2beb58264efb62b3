"""Who gets Whisper's time, and in what batches."""

import asyncio
import time

import pytest
from support import RATE

from streamer.serve.engine import words_queue
from streamer.serve.engine.words_queue import MAX_WAIT_S, WordsQueue, WordsTicket
from streamer.words.transcriber import WordsRequest
from streamer.words.whisper import Speech


class Recorder:
    """The real Whisper, with a list of the batches that it was given."""

    def __init__(self, whisper):
        self._whisper, self.batches = whisper, []

    def transcribe(self, batch):
        self.batches.append([id(speech) for speech in batch])
        return self._whisper.transcribe(batch)


@pytest.fixture
def recorder(reading):
    return Recorder(reading.whisper)


@pytest.fixture
async def queue(recorder, monkeypatch):
    monkeypatch.setattr(words_queue, "_PACE_WEIGHT", 0)  # so that this machine's speed is no matter
    monkeypatch.setattr(words_queue, "_FIRST_PACE", 0.024)
    yield (queue := WordsQueue(recorder, threads=1))
    await queue.close()


@pytest.fixture
def ask(example):
    def request(seconds=1.5, scored=True, rising=False):
        samples = example[int(16.5 * RATE) :][: int(seconds * RATE), 0]
        return WordsRequest(Speech(samples, RATE), scored, rising)

    return request


def names(*requests):
    return [id(request.speech) for request in requests]


async def test_turns_that_wait_together_are_one_batch_of_bounded_length(queue, recorder, ask):
    requests = [ask(), ask(), ask(), ask(), ask(6), ask(6)]
    found = await asyncio.gather(*(queue.transcribe(WordsTicket(), r, None) for r in requests))
    assert [len(batch) for batch in recorder.batches] == [1, 3, 1, 1]
    assert all(each.text for each in found)


async def test_a_rising_voice_goes_first_then_each_call_in_turn(queue, recorder, ask):
    first, agent, just_served, long_unserved, rising = requests = (
        *(ask(), ask(scored=False)),
        *(ask(), ask(), ask(rising=True)),
    )
    tickets = [WordsTicket(served_at=time) for time in (0, 1, 3, 2, 4)]
    await asyncio.gather(*map(queue.transcribe, tickets, requests, [None] * 5))
    assert recorder.batches == [names(first), names(rising, long_unserved, just_served, agent)]
    assert min(ticket.served_at for ticket in tickets) > 4


async def test_only_a_turn_that_has_waited_its_time_is_skipped(queue, ask):
    now = time.monotonic()
    arrivals = (now - MAX_WAIT_S, now - MAX_WAIT_S, now + 60)
    assert queue.state == "on"
    found = await asyncio.gather(*(queue.transcribe(WordsTicket(), ask(), at) for at in arrivals))
    assert [each is not None for each in found] == [True, False, True]  # the first had no wait
    assert queue.state == "skipping"


@pytest.mark.parametrize(("seconds", "batches"), [(1.5, 1), (4, 2)])
async def test_early_work_counts_only_if_the_turn_ends_there(
    queue, recorder, reading, ask, seconds, batches
):
    queue.begin_early(ticket := WordsTicket(), ask(1.5).speech)
    found = await queue.transcribe(ticket, request := ask(seconds), None)
    assert found.text == reading.whisper.transcribe([request.speech])[0].text
    assert len(recorder.batches) == batches


async def test_a_fault_in_one_turn_spares_the_rest_of_its_batch(queue, ask):
    broken = WordsRequest(Speech(ask().speech.samples, RATE, None), scored=True, rising=False)
    waits = (queue.transcribe(WordsTicket(), each, None) for each in (ask(), broken, ask()))
    first, fault, last = await asyncio.gather(*waits, return_exceptions=True)
    assert isinstance(fault, TypeError)
    assert last.text == first.text
