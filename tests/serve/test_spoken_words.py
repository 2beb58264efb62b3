"""What a server does with spoken words: it scores them, and gives them out only if told to."""

import asyncio
import json
import re

import aiomqtt
import numpy as np
import pytest
import soxr
from support import (
    EXAMPLE,
    PHONE,
    RATE,
    dial,
    fetch,
    hear,
    of_type,
    play,
    read_all,
    run,
    send_call,
    started,
    turns,
)

from streamer import Tracker
from streamer.audio.vad import detect
from streamer.errors import RuleError
from streamer.evaluation.clips import load_wave
from streamer.evaluation.labelled import read_manifest
from streamer.serve.engine import words_queue
from streamer.serve.server import serving
from streamer.serve.settings import Settings
from streamer.words.transcriber import WordsRequest

ROLES = "customer,agent"
RULE = 'name = "{0}"\nkind = "phrase"\nphrases = ["{0}"]\n'
RULES = (
    f'[[alerts]]\n{RULE.format("third time")}[[alerts]]\n{RULE.format("help desk")}role = "agent"'
)


@pytest.fixture(scope="module")
def whole_call(example):
    return (soxr.resample(example[: 21 * RATE], RATE, 8000) * 32767).astype("<i2")


@pytest.fixture
def plain(monkeypatch, whisper):
    monkeypatch.delenv("ERC_WORDS")


def requests_of(call, audio):
    """The steps that a server takes, with 20 ms at a time, and no words."""
    for at in range(0, len(audio), 160):
        found = call.endpoint(*detect([call.prepare_vad(audio[at : at + 160] / 32768)]))
        yield from (step for step in call.steps(found) if isinstance(step, WordsRequest))
        yield from map(call.anticipate, call.closing())


async def test_plain_serve_scores_words_and_hears_phrases_but_lets_no_text_out(
    plain, whole_call, tmp_path, broker
):
    (config := tmp_path / "erc.toml").write_text(RULES)
    outlets = "--store", tmp_path / "calls.db", "--json", "--mqtt", broker.url, "--cluster", "c"
    async with aiomqtt.Client("127.0.0.1", broker.port) as client:
        await client.subscribe("#")
        with started("serve", "--config", config, *outlets) as server:
            events = await send_call(server, whole_call.tobytes(), f"call=c&{PHONE}&roles={ROLES}")
            published = []
            async with asyncio.timeout(60):
                async for message in client.messages:
                    published.append(message.payload)
                    if message.topic.matches("erc/c/call_end"):
                        break
            server.terminate()
            printed = "".join(server.communicate(timeout=60))
    scored = [turn for turn in of_type("turn", events) if turn["emotion"]]
    assert {(*turn["inputs"], turn["language"]) for turn in scored} == {("voice", "words", "en")}
    assert {turn["text"] for turn in of_type("turn", events)} == {None}
    phrases = {alert["rule"] for alert in of_type("alert", events) if alert["kind"] == "phrase"}
    assert phrases == {"third time", "help desk"}
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("calls.db*"))
    for outlet in (printed.encode(), b"".join(published), stored):
        assert b"sentiment" in outlet
        assert not re.search(rb'"text":"|calling', outlet)


@pytest.mark.parametrize(
    ("flag", "inputs", "texts", "state"),
    [("--words", ["voice", "words"], {True}, "on"), ("--no-words", ["voice"], {False}, "off")],
)
async def test_the_flags_give_text_or_voice_alone(plain, phone_call, flag, inputs, texts, state):
    with started("serve", flag) as server:
        events = await send_call(server, phone_call.tobytes(), f"{PHONE}&roles={ROLES}")
        assert json.loads((await fetch(server, "/v1/info"))[1])["words"] == state
    found = of_type("turn", events)
    assert {bool(turn["text"]) for turn in found} == texts
    assert next(turn["inputs"] for turn in found if turn["emotion"]) == inputs


@pytest.mark.parametrize(("transcripts", "scored"), [(False, {True}), (True, {True, False})])
def test_an_agent_is_transcribed_only_if_the_text_is_wanted(
    whisper, phone_call, transcripts, scored
):
    call = Tracker(words=True, transcripts=transcripts).open_call(8000, 2, roles=ROLES)
    asked = [each for each in requests_of(call, phone_call) if isinstance(each, WordsRequest)]
    assert {request.scored for request in asked} == scored


@pytest.mark.parametrize("mixed", [False, True])
def test_a_turn_s_speech_is_known_during_its_closing_pause(reading, phone_call, mixed):
    audio = phone_call.mean(axis=1, keepdims=True) if mixed else phone_call
    found = [*requests_of(reading.open_call(8000, audio.shape[1]), audio)]
    asked = [n for n, each in enumerate(found) if isinstance(each, WordsRequest)]
    assert len(asked) > 2
    assert all(found[n].speech.same_as(found[n - 1]) for n in asked)


def test_a_shout_is_marked_as_rising_and_calm_speech_is_not(reading, data):
    clips = [c for c in read_manifest(data / "emotion.csv") if c.split == "dev"]
    own = [clip for clip in clips if clip.speaker == clips[0].speaker]
    calm, angry = ([c for c in own if c.label == label][:4] for label in ("neutral", "angry"))
    audio = np.concatenate([np.pad(load_wave(clip.path), 6000) for clip in calm + angry])
    phone = 32768 * soxr.resample(audio, RATE, 8000)[:, None]
    found = requests_of(reading.open_call(8000, speakers=1), phone)
    rising = [each.rising for each in found if isinstance(each, WordsRequest)]
    assert sum(rising[:4]) <= 1 < 3 <= sum(rising[-4:])


async def test_live_calls_at_once_get_the_transcripts_of_a_file(reading, phone_call, monkeypatch):
    async def one_call(server):
        async with dial(server, f"/v1/audio?{PHONE}") as socket:
            await play(socket, audio)
            return [turn["text"] for turn in of_type("turn", await read_all(socket))]

    monkeypatch.setattr(words_queue, "MAX_WAIT_S", 60)
    audio = phone_call[: 8 * 8000]
    async with serving(Settings(port=0), reading) as server:
        found = await asyncio.gather(*(one_call(server) for _ in range(4)))
    assert found == [[turn.text for turn in turns(hear(reading, audio, 8000))]] * 4


async def test_words_give_way_under_load_and_no_call_is_refused(reading, phone_call, busy_whisper):
    async def skipped(server):
        text = (await fetch(server, "/metrics"))[1]
        return float(re.search(r"^erc_skipped_transcripts_total (.*)", text, re.MULTILINE)[1])

    async with serving(Settings(port=0), reading) as server, busy_whisper(server):
        before = await skipped(server)
        async with dial(server, f"/v1/audio?{PHONE}") as socket:
            await play(socket, phone_call[: 5 * 8000])
            found = of_type("turn", await read_all(socket))
        assert {tuple(turn["inputs"]) for turn in found} == {("voice",)}
        assert await skipped(server) == before + len(found)
        assert server.engine.state(250) == "ok"


@pytest.mark.parametrize("command", [["serve", "--port", "0"], [EXAMPLE]])
def test_a_phrase_rule_is_refused_at_the_start_if_words_are_off(command, tmp_path):
    (config := tmp_path / "erc.toml").write_text(RULES)
    result = run(*command, "--no-words", "--config", config)
    assert (result.returncode, result.stdout) == (2, "")
    assert "'third time' can never fire" in result.stderr
    assert run(EXAMPLE.with_name("chat.jsonl"), "--no-words", "--config", config).returncode == 0


@pytest.mark.parametrize("phrase", ["4111 1111 1111 1111", "write to boss@example.com"])
def test_a_phrase_that_is_always_masked_is_refused(phrase):
    rules = [{"name": "secret", "kind": "phrase", "phrases": ["your boss", phrase]}]
    with pytest.raises(RuleError, match="masked"):
        Tracker(alerts=rules)
    events = Tracker(alerts=rules, mask=False).open_chat().say("customer", phrase)
    assert events[-1].rule == "secret"
