import numpy as np
import onnx
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from support import RATE, hear, json_lines, of_type, run, send_call, turns

from streamer import StreamerError, Tracker
from streamer.speakers.diarizer import MAX_SPEAKERS, OnlineDiarizer
from streamer.speakers.embeddings import EmbeddingSpace, unit

SPACE = EmbeddingSpace(
    line=0.2, speaker=0.4, mood=0.2, turn=0.1, words=0.2, freedom=40, newcomer=-2
)


@pytest.fixture(scope="module")
def mixed(example):
    return example.sum(axis=1)


@pytest.fixture(scope="module")
def apart(tracker, example):
    """The example's turns, from its two channels."""
    return turns(hear(tracker, example))


@pytest.fixture(scope="module")
def agent_sample(example, tmp_path_factory):
    path = tmp_path_factory.mktemp("voices") / "agent.wav"
    soundfile.write(path, example[-12 * RATE :, 1], RATE)
    return path


def channel_of(example, turn):
    return int(np.abs(example[int(turn.start * RATE) : int(turn.end * RATE)]).sum(axis=0).argmax())


def longest(found, channel, example):
    turn = max((t for t in found if t.channel == channel), key=lambda t: t.end - t.start)
    return example[int(turn.start * RATE) : int(turn.end * RATE), channel]


@pytest.mark.parametrize("speakers", [None, 2])
def test_two_people_on_one_channel_keep_their_names(tracker, example, mixed, speakers):
    events = hear(tracker, mixed, speakers=speakers)
    assert {(t.speaker, channel_of(example, t)) for t in turns(events)} == {("A", 1), ("B", 0)}
    assert events[0].mixed
    assert [each.speaker for each in events[-1].summary.speakers] == ["A", "B"]
    assert events == hear(tracker, mixed, speakers=speakers, chunk=721)


def test_one_person_stays_one_speaker_across_a_long_silence(tracker, example):
    audio = np.insert(example[:, 0], len(example) // 2, np.zeros(60 * RATE))
    alone = turns(hear(tracker, audio, speakers=1))
    found = turns(hear(tracker, audio))
    assert {turn.speaker for turn in found} == {"A"}
    assert [t.sentiment for t in found] == pytest.approx([t.sentiment for t in alone], abs=0.02)


def test_a_change_of_speaker_with_no_pause_splits_the_turn(tracker, example, mixed, apart):
    first, second = longest(apart, 0, example), longest(apart, 1, example)
    audio = np.concatenate((mixed, first[: -RATE // 8], second[RATE // 16 :]))
    before, after, *_ = [t for t in turns(hear(tracker, audio)) if t.end > len(mixed) / RATE]
    assert (before.speaker, after.speaker) == ("B", "A")
    assert before.end == after.start == pytest.approx((len(mixed) + len(first)) / RATE, abs=0.4)


def test_a_very_short_turn_founds_nobody(tracker, example, apart):
    stranger = longest(apart, 0, example)[: RATE // 2]
    found = turns(hear(tracker, np.concatenate((example[:, 1], stranger, np.zeros(RATE)))))
    assert found[-1].start > len(example) / RATE - 0.1
    assert {turn.speaker for turn in found} == {"A"}


def test_roles_go_by_first_speech_and_the_agent_is_not_scored(tracker, example, mixed):
    found = turns(hear(tracker, mixed, roles="agent,customer"))
    seen = {(t.role, channel_of(example, t), t.emotion is None) for t in found}
    assert seen == {("agent", 1, True), ("customer", 0, False)}


def test_an_enrolled_agent_is_named_and_not_scored(example, mixed, agent_sample):
    tracker = Tracker(enroll={"Front desk:agent": agent_sample})
    found = turns(hear(tracker, mixed[4 * RATE :], roles="agent,customer"))
    seen = {(t.speaker, t.role, channel_of(example[4 * RATE :], t), not t.emotion) for t in found}
    assert seen == {("Front desk", "agent", 1, True), ("A", "customer", 0, False)}
    with pytest.raises(StreamerError, match="give roles"):
        hear(tracker, example)


def test_the_command_enrols_and_writes_rttm(mixed, agent_sample, tmp_path):
    soundfile.write(tmp_path / "a call.wav", mixed, RATE)
    arguments = "--enroll", f"agent={agent_sample}", "--rttm", "out.rttm", "--json"
    found = of_type("turn", json_lines(run("a call.wav", *arguments, cwd=tmp_path).stdout))
    rows = [line.split(" ") for line in (tmp_path / "out.rttm").read_text().splitlines()]
    assert {(t["speaker"], t["role"]) for t in found} == {("agent", "agent"), ("A", None)}
    assert [(r[1], float(r[3]), r[7], len(r)) for r in rows] == [
        ("a_call", turn["start"], turn["speaker"], 10) for turn in found
    ]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a call.wav", "out.rttm"]
    assert run("--rttm", "a call.wav", "a call.wav", cwd=tmp_path).returncode == 2


async def test_the_server_takes_the_number_of_speakers(serve, mixed):
    server = await serve()
    for number in (1, 2):
        query = f"rate={RATE}&encoding=f32le&speakers={number}"
        events = await send_call(server, mixed.tobytes(), query, size=64_000)
        assert len({turn["speaker"] for turn in of_type("turn", events)}) == number


@pytest.mark.parametrize(
    ("details", "cause"),
    [
        ({"speakers": MAX_SPEAKERS + 1}, "from 1 to"),
        ({"speakers": 3, "channels": 2, "separate": True}, "mix them"),
        ({"speakers": 2, "roles": "agent,customer,none"}, "3 voices or roles"),
    ],
)
def test_impossible_numbers_are_refused(tracker, details, cause):
    with pytest.raises(StreamerError, match=cause):
        tracker.open_call(**details)


def test_bad_samples_and_speaker_models_are_named(tmp_path):
    soundfile.write(tmp_path / "hush.wav", np.zeros(RATE), RATE)
    with pytest.raises(StreamerError, match=r"hush\.wav: 0\.0 s of speech"):
        Tracker(enroll={"desk": tmp_path / "hush.wav"})
    with pytest.raises(StreamerError, match="not an ONNX network"):
        Tracker(speaker_model=tmp_path / "hush.wav")


@pytest.mark.parametrize("port", ["feats", "x"])
def test_a_filter_bank_network_takes_the_place_of_the_head(tmp_path, mixed, port):
    """This one has the interface of WeSpeaker and 3D-Speaker, but hears everyone alike."""
    text = f"""<ir_version: 8, opset_import: ["" : 17]>
        alike (float[B, T, 80] {port}) => (float[B, 80] embs) {{
            embs = ReduceL2<axes = [1], keepdims = 0>({port})
        }}"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "alike.onnx")
    found = turns(hear(Tracker(speaker_model=tmp_path / "alike.onnx"), mixed))
    assert len(found) > 5
    assert {turn.speaker for turn in found} == {"A"}


@given(st.integers(0, 2**31), st.none() | st.integers(1, MAX_SPEAKERS), st.integers(1, 12))
def test_the_diarizer_stays_sound_whoever_speaks(seed, speakers, people):
    rng = np.random.default_rng(seed)
    voices, diarizer = (
        rng.normal(size=(people, 32)),
        OnlineDiarizer.empty(SPACE, speakers, speakers or 1),
    )
    for _ in range(30):
        embedding = unit((rng.choice(voices) + 0.5 * rng.normal(size=32)).astype("f"))
        earlier, kept, seconds = diarizer, diarizer.means.copy(), rng.uniform(0.1, 4)
        slot, diarizer = diarizer.after(embedding, seconds, rng.uniform(0, 2))
        assert slot < (speakers or MAX_SPEAKERS)
        assert seconds > 0.7 or not earlier.named or slot in earlier.named
        assert (earlier.means == kept).all()
        assert np.isfinite(diarizer.means).all()
        assert (diarizer.covariance.diagonal(axis1=1, axis2=2) > 0).all()
