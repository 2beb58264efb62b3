"""`/v1/recording` with bad input, and what it leaves behind."""

import json
import tempfile

import pytest
from stores import until
from support import EXAMPLE, dial, read_all, refusal

from streamer.serve.web import recording_route


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


async def send_file(socket):
    await socket.send(EXAMPLE.read_bytes())
    await socket.send(b"")
    assert json.loads(await socket.recv()) == {"type": "format", "channels": 2}


async def test_a_recording_waits_its_turn_is_finished_without_its_page_and_leaves_no_file(
    serve, scratch
):
    server = await serve()
    async with dial(server, "/v1/recording?name=../../a.flac") as socket:
        await send_file(socket)
        assert [*scratch.iterdir()] == []
        await socket.send('{"call":"c","roles":"none"}')
        await socket.recv()
        assert server.engine.calls["c"].recorded
        socket.transport.abort()
    await until(lambda: not server.engine.calls)
    assert json.loads(server.hub.find("c").recent[-1].text)["summary"]["duration"] > 32


@pytest.mark.parametrize(
    ("answer", "cause"), [("[]", "the next frame is"), ('{"call":"c","roles":"boss"}', "boss")]
)
async def test_a_bad_choice_is_explained(serve, answer, cause):
    async with dial(await serve(), "/v1/recording") as socket:
        await send_file(socket)
        await socket.send(answer)
        assert cause in (await read_all(socket))[-1]["error"]


async def test_the_size_and_the_number_of_files_are_limited(serve, scratch, monkeypatch):
    monkeypatch.setattr(recording_route, "MAX_FILE_BYTES", 10)
    monkeypatch.setattr(recording_route, "MAX_UPLOADS", 1)
    async with dial(server := await serve(), "/v1/recording") as socket:
        assert (await refusal(server, "/v1/recording"))[0] == 503
        await socket.send(bytes(11))
        assert "it is over" in (await read_all(socket))[-1]["error"]
    assert [*scratch.iterdir()] == []
