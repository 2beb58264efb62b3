import os

import numpy as np
import pytest
from support import (
    EXAMPLE,
    RATE,
    dial,
    free_port,
    hear,
    json_lines,
    of_type,
    read_all,
    run,
    turns,
)

from streamer import StreamerError, Tracker
from streamer.audio.files import read_audio
from streamer.evaluation.clips import load_wave
from streamer.evaluation.labelled import read_manifest
from streamer.events import Alert
from streamer.words.whisper import Context, Speech, Whisper


def said(tracker, text):
    return turns(tracker.open_chat().say("customer", text))[0]


def test_a_level_complaint_is_negative_and_raises_an_alert(whisper):
    events = json_lines(run(EXAMPLE, "--json", "--words", "--roles", "customer,agent").stdout)
    found = of_type("turn", events)

    def saying(words):
        return next(turn for turn in found if words in turn["text"])

    assert saying("third time")["sentiment"] < -0.4
    assert saying("wonderful")["emotion"] == "happy"
    assert saying("third time")["inputs"] == ["voice", "words"]
    assert (saying("help desk")["inputs"], saying("help desk")["emotion"]) == ([], None)
    assert [(a["rule"], a["role"], a["state"]) for a in of_type("alert", events)] == [
        ("sustained anger", "customer", "raised"),
        ("sustained anger", "customer", "cleared"),
    ]


def test_files_go_on_by_voice_if_whisper_cannot_be_fetched(tmp_path):
    env = {k: v for k, v in os.environ.items() if k != "ERC_WORDS"} | {
        "HF_ENDPOINT": f"http://127.0.0.1:{free_port()}",
        "HF_HOME": str(tmp_path),
        "HF_HUB_CACHE": str(tmp_path),
        "XDG_CACHE_HOME": str(tmp_path),
    }
    result = run(EXAMPLE, EXAMPLE, "--json", env=env)
    assert (result.returncode, result.stderr.count("voice alone")) == (0, 1)
    assert result.stdout == run(EXAMPLE, EXAMPLE, "--json", "--no-words").stdout


def test_an_unknown_whisper_lists_the_sizes():
    with pytest.raises(StreamerError, match="tiny, base"):
        Tracker(words="bass")


def test_silence_noise_and_tones_get_no_words_even_after_speech(whisper, example):
    seconds = np.arange(2 * RATE) / RATE
    sounds = 0 * seconds, np.random.default_rng(0).normal(size=2 * RATE), np.sin(2765 * seconds)
    model = Whisper(whisper)
    (spoken,) = model.transcribe([Speech(example[int(16.5 * RATE) : int(20.5 * RATE), 0], RATE)])
    for context in (Context(), spoken.context):
        found = model.transcribe([Speech(sound.astype("f"), RATE, context) for sound in sounds])
        assert [(each.text, each.language) for each in found] == [(None, None)] * 3


def test_music_gets_no_words_even_on_an_agent_s_channel(reading, data):
    for path in sorted((data / "noise" / "music").glob("*.opus")):
        if path.name.startswith("karissa"):  # a song, whose words are real
            continue
        audio, rate = read_audio(path)
        assert not any(
            t.text for t in turns(hear(reading, audio[: 20 * rate], rate, roles="agent"))
        )


def test_neutral_words_do_not_hide_an_angry_voice(reading, data):
    clips = read_manifest(data / "emotion.csv")
    angry = [c for c in clips if (c.split, c.label) == ("dev", "angry")][:6]
    audio = np.concatenate([np.pad(load_wave(clip.path), 6000) for clip in angry])
    found = [turn for turn in turns(hear(reading, audio, speakers=1)) if turn.text]
    assert sum(turn.emotion == "angry" for turn in found) >= 5


def test_a_report_a_complaint_sarcasm_and_thanks_differ(tracker):
    report, complaint, sarcasm, thanks = (
        said(tracker, text)
        for text in (
            "The kettle does not switch on.",
            "I must say I expected better from you, it is a real shame.",
            "Oh brilliant, another week without hot water, just what I wanted.",
            "Brilliant, that is just what I wanted, thank you!",
        )
    )
    assert (report.emotion, thanks.emotion) == ("neutral", "happy")
    assert complaint.emotion in ("sad", "angry")
    assert sarcasm.emotion in ("disgusted", "angry")


async def test_a_bad_text_frame_ends_the_chat_with_its_cause(serve):
    async with dial(await serve(), "/v1/text") as socket:
        await socket.send('{"type":"text","speaker":"","text":"hello"}')
        assert "speaker" in of_type("error", await read_all(socket))[0]["message"]
    assert socket.close_code == 1008


def test_phrases_match_whole_words_and_leave_agents_out():
    rule = {"name": "leaving", "kind": "phrase", "phrases": ["cancel", "your boss"], "seconds": 2}
    chat = Tracker(alerts=[rule]).open_chat()
    lines = [
        ("agent", "Shall I cancel it?"),
        ("customer", "What is the cancellation fee?"),
        ("customer", "Get me YOUR   boss."),
        ("customer", "All right then, I can hold for a little while."),
    ]
    alerts = [e for line in lines for e in chat.say(*line) if isinstance(e, Alert)]
    assert [(a.kind, a.state, a.turns) for a in alerts] == [
        ("phrase", "raised", [3]),
        ("phrase", "cleared", [4]),
    ]
