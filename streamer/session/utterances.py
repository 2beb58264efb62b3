"""The voice of an utterance that somebody else's detector has cut out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamer.audio.endpointer import Endpointer
from streamer.audio.frames import FRAME_S, SampleReader, Samples, check_format
from streamer.audio.segmenter import MAX_SPEECH
from streamer.audio.vad_events import Utterance
from streamer.bundle import Bundle
from streamer.errors import AudioError
from streamer.events import Prosody
from streamer.features.voice import DURATION, VoiceFeatures

MAX_UTTERANCE_S = 120


class Spoken(NamedTuple):
    """`seconds` counts its speech, and `lead_s` all else before the end of that."""

    lead_s: float
    seconds: float
    voice: VoiceFeatures | None


def check_length(seconds: float) -> None:
    if seconds > MAX_UTTERANCE_S:
        raise AudioError(f"an utterance may last {MAX_UTTERANCE_S} s at most")


def read_utterance(audio: Samples, rate: int) -> np.ndarray:
    """One channel's samples as (time, 1), or an error that says why they cannot be a turn."""
    check_format(rate, 1)
    samples = (reader := SampleReader(1)).read(audio)
    if reader.rest:
        raise AudioError("the audio has an odd number of bytes; they must be 16-bit samples")
    check_length(len(samples) / rate)
    return samples


def measure_utterance(samples: np.ndarray, rate: int, bundle: Bundle | None) -> Spoken | None:
    """Take (time, 1) samples; None if they hold no speech. With no `bundle`, only time them.

    The models know speech as the endpointer cuts it, so it is measured in those phrases, without
    the padding and the pauses that another detector leaves in.
    """
    endpointer = Endpointer(rate, 1)
    found = [*endpointer.push(samples), *endpointer.end()]
    phrases, voices = [each for each in found if isinstance(each, Utterance)], {}
    if bundle:
        voices = {each: bundle.extractor.measure(each.samples, each.rate) for each in phrases}
        phrases = [p for p in phrases if bundle.speech_gate.passes(voices[p], p.end - p.start)]
    if not phrases:
        return None
    seconds = sum(phrase.end - phrase.start for phrase in phrases)
    voice = _average([voices[phrase] for phrase in phrases]) if bundle else None
    return Spoken(phrases[-1].end - seconds, seconds, voice)


def _average(voices: Sequence[VoiceFeatures]) -> VoiceFeatures:
    if len(voices) == 1:
        return voices[0]
    lengths = [float(voice.cues[DURATION]) for voice in voices]
    vector = np.average([voice.vector for voice in voices], 0, lengths).astype(np.float32)
    cues = np.average([voice.cues for voice in voices], 0, lengths).astype(np.float32)
    cues[DURATION] = min(sum(lengths), MAX_SPEECH * FRAME_S)
    prosodies = [voice.prosody for voice in voices if voice.prosody]
    if not prosodies:
        return VoiceFeatures(vector, cues, None)
    pitches = [each.pitch_hz for each in prosodies if each.pitch_hz]
    pitch = round(float(np.median(pitches)), 1) if pitches else None
    loudness = round(float(np.average([each.loudness for each in prosodies], 0, lengths)), 3)
    return VoiceFeatures(vector, cues, Prosody(pitch, loudness))
