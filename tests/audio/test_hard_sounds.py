"""Echo through a room, whispering, key tones and hold music."""

from pathlib import Path

import numpy as np
import pytest
import soxr
from support import RATE, hear, stretches, turns, unavailable

from streamer.audio.files import read_audio

HOLD_MUSIC = Path("/usr/share/asterisk/moh")


def through_a_room(wave, delay_s, decay_s, seed):
    seconds = np.arange(RATE * 3 // 4) / RATE
    room = np.random.default_rng(seed).normal(size=len(seconds)) * 1e-3 ** (seconds / decay_s)
    room = np.pad(room / np.linalg.norm(room), (round(delay_s * RATE), 0))
    size = len(wave) + len(room)
    return np.fft.irfft(np.fft.rfft(wave, size) * np.fft.rfft(room, size), size)[: len(wave)]


@pytest.mark.parametrize("rate", [8000, RATE])
@pytest.mark.parametrize(("delay_s", "decay_s", "gain"), [(0.03, 0.3, 0.5), (0.3, 0.6, 0.25)])
def test_the_agent_s_voice_from_a_speakerphone_is_not_the_customer(
    tracker, example, rate, delay_s, decay_s, gain
):
    audio = example.copy()
    audio[:, 0] += gain * through_a_room(example[:, 1], delay_s, decay_s, 0)
    events = hear(tracker, soxr.resample(audio, RATE, rate), rate, roles="customer,agent")
    np.testing.assert_allclose(
        stretches(turns(events)), stretches(turns(hear(tracker, example))), atol=0.2
    )
    assert "overlap" not in [event.kind for event in events if event.type == "alert"]


def test_a_customer_who_talks_over_that_echo_is_heard(tracker, example):
    agent, customer = example[: 5 * RATE, 1], 0.5 * example[round(4.3 * RATE) :][: 5 * RATE, 0]
    audio = np.column_stack((customer + 0.2 * through_a_room(agent, 0.1, 0.4, 1), agent))
    assert sum(turn.seconds for turn in turns(hear(tracker, audio)) if turn.channel == 0) > 3


def whispered(wave):
    """Noise through each frame's linear-prediction filter."""
    rng, size, out = np.random.default_rng(0), 512, np.zeros(len(wave))
    window, lags = np.hanning(size), np.abs(np.subtract.outer(np.arange(20), np.arange(20)))
    for at in range(0, len(wave) - size, size // 2):
        frame = np.diff(wave[at : at + size], prepend=0) * window
        correlation = np.correlate(frame, frame, "full")[size - 1 :] + 1e-9 * np.eye(size)[0]
        filter_ = np.linalg.solve(correlation[lags], correlation[1:21])
        shaped = np.fft.irfft(
            np.fft.rfft(rng.normal(size=size)) / np.fft.rfft([1, *-filter_], size)
        )
        out[at : at + size] += window * shaped * frame.std() / shaped.std()
    return out


@pytest.mark.parametrize("roles", ["customer", ""])
def test_whispered_sentences_are_heard(tracker, example, roles):
    found, spoken = (
        turns(hear(tracker, wave, roles=roles))
        for wave in (whispered(example[:, 0]), example[:, 0])
    )
    assert len(stretches(found)) == len(stretches(spoken))
    assert sum(turn.seconds for turn in found) > 0.75 * sum(turn.seconds for turn in spoken)


@pytest.mark.parametrize("roles", ["customer", "agent"])
@pytest.mark.parametrize(("on_s", "off_s"), [(0.07, 0.06), (0.16, 0.12), (0.3, 0.25)])
def test_key_tones_after_speech_are_no_turn(tracker, phone_call, roles, on_s, off_s):
    rng, seconds = np.random.default_rng(0), np.arange(round(on_s * 8000)) / 8000
    keys = zip(
        rng.choice([697, 770, 852, 941], 16), rng.choice([1209, 1336, 1477], 16), strict=True
    )
    tones = [0.15 * np.sin(2 * np.pi * np.outer(seconds, key)).sum(axis=1) for key in keys]
    speech = phone_call[: 5 * 8000, 1] / 32768
    audio = np.concatenate([speech, *(np.pad(tone, (0, round(off_s * 8000))) for tone in tones)])
    found = turns(hear(tracker, audio, 8000, roles=roles))
    assert found
    assert found[-1].end < 5


def test_hold_music_is_never_scored(tracker, phone_call):
    if not (paths := sorted(HOLD_MUSIC.glob("*.wav"))):
        unavailable("Debian's asterisk-moh-opsound-wav is not installed")
    for path in paths:
        music, rate = read_audio(path)
        audio = np.concatenate((phone_call[: 5 * rate, 1] / 32768, music[:, 0]))
        found = turns(hear(tracker, audio, rate, roles="customer"))
        assert [turn.start for turn in found if turn.start > 5] == [], path.name
