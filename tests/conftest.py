import importlib.util
import os
from contextlib import AsyncExitStack
from pathlib import Path

import hypothesis
import pytest
import soundfile
import soxr
from support import EXAMPLE, RATE, unavailable

from streamer import Tracker
from streamer.errors import NetworkError
from streamer.serve.server import serving
from streamer.serve.settings import Settings
from streamer.words.whisper_files import prepare_whisper

os.environ["ERC_WORDS"] = "0"  # commands hear voice alone, unless a test asks for words
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
hypothesis.settings.load_profile("seeded")


class NeedsTorch(pytest.Module):
    def collect(self):
        if not importlib.util.find_spec("torch"):
            unavailable("torch is not installed: add the `train` extra")
        return super().collect()


def pytest_pycollect_makemodule(module_path, parent):
    needs_torch = module_path.parent.name == "training"
    return NeedsTorch.from_parent(parent, path=module_path) if needs_torch else None


@pytest.fixture(scope="session")
def tracker():
    return Tracker()


@pytest.fixture(scope="session")
def example():
    """The example call as floats: the customer, then the agent."""
    return soundfile.read(EXAMPLE, dtype="float32")[0]


@pytest.fixture(scope="session")
def speech(example):
    """Twelve seconds of one voice, with pauses."""
    return example[: 12 * RATE, 1].copy()


@pytest.fixture(scope="session")
def phone_call(example):
    """The example's first twelve seconds, as 8 kHz int16."""
    return (soxr.resample(example[: 12 * RATE], RATE, 8000) * 32767).astype("<i2")


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("ERC_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        unavailable("ERC_TEST_DATA does not name the folder of recordings")
    return Path(folder)


@pytest.fixture
async def serve(tracker):
    """Start a real server in this process, on a free port."""
    async with AsyncExitStack() as stack:
        yield lambda **values: stack.enter_async_context(
            serving(Settings(port=0, **values), tracker)
        )


@pytest.fixture(scope="session")
def whisper():
    try:
        return prepare_whisper("base")
    except NetworkError as error:
        unavailable(str(error))


@pytest.fixture(scope="session")
def reading(whisper):
    return Tracker(words=True)
