import asyncio
import threading
from contextlib import asynccontextmanager

import framing
import numpy as np
import pytest
import soundfile
from brokers import Broker
from browsers import other_origin, page  # noqa: F401

from streamer.serve.engine.words_queue import WordsTicket
from streamer.words.transcriber import WordsRequest
from streamer.words.whisper import Speech, Whisper


@pytest.fixture
def broker(tmp_path):
    broker = Broker(tmp_path)
    broker.start()
    yield broker
    broker.kill()


@pytest.fixture
def busy_whisper(monkeypatch):
    """Give a context in which all of a server's threads for words are taken."""
    free, transcribe, blank = (
        threading.Event(),
        Whisper.transcribe,
        Speech(np.zeros(800, "f"), 8000),
    )

    def held(whisper, batch):
        assert batch[0] is not blank or free.wait(60)
        return transcribe(whisper, batch)

    @asynccontextmanager
    async def hold(server):
        queue, request = server.engine.words, WordsRequest(blank, scored=True, rising=False)
        waits = [queue.transcribe(WordsTicket(), request, None) for _ in range(queue.threads)]
        holding = asyncio.gather(*waits)
        await asyncio.sleep(0)
        try:
            yield
        finally:
            free.set()
            await holding

    monkeypatch.setattr(Whisper, "transcribe", held)
    return hold


@pytest.fixture(scope="module")
def bank(data):
    return framing.to_mulaw(soundfile.read(data / "calls" / "bank.wav", dtype="int16")[0])


@pytest.fixture(scope="module")
def codes(phone_call):
    return framing.to_mulaw(phone_call)
