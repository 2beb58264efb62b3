"""Labelled turns as a bundle hears and reads them."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import soxr
import torch

from streamer.audio.endpointer import Endpointer
from streamer.audio.files import read_audio
from streamer.audio.frames import WIDE_RATE, to_float
from streamer.audio.vad_events import Utterance
from streamer.bundle import Bundle
from streamer.errors import AudioError, InputError
from streamer.features.voice import VoiceFeatures
from streamer.inference import Floats
from streamer.training import progress
from streamer.training.backgrounds import make_channels
from streamer.training.channels import DICE
from streamer.training.labelled import MAX_TURN_S, LabelledTurn
from streamer.words.masking import mask_numbers

_LONGEST = 10 * WIDE_RATE  # as the segmenter's utterances
_OVERRUN_S = 1.0  # by which a hand-written end may pass the end of its recording


class Measured(NamedTuple):
    voices: list[
        VoiceFeatures
    ]  # as recorded, then through other speeds and channels; none if unheard
    words: Floats | None


def measure_calls(
    model: Bundle, calls: Sequence[Sequence[LabelledTurn]], hearings: int
) -> list[Measured]:
    """One for each turn, call after call. An agent is measured only where they have a label."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        try:
            done = pool.map(partial(_measure_call, model, hearings), calls)
            return [turn for call in progress.show(done, "Features", len(calls)) for turn in call]
        finally:
            pool.shutdown(cancel_futures=True)


def _measure_call(model: Bundle, hearings: int, call: Sequence[LabelledTurn]) -> list[Measured]:
    read, channels, measured = lru_cache(2)(read_audio), make_channels([], []), []
    for turn in call:
        voices, scored = [], bool(turn.label or turn.values) or not turn.is_agent
        if scored and turn.audio:
            try:
                wave = _speech(turn, *read(turn.audio))
            except (AudioError, InputError) as error:
                raise InputError(f"{turn.where}: {error}") from None
            voices.append(model.extractor.measure(wave, WIDE_RATE))
            for hearing in range(1, hearings):
                # One person keeps one channel, as in a call.
                rng = np.random.default_rng(int(progress.digest(turn.person, hearing), 16))
                faster = soxr.resample(wave, WIDE_RATE * rng.uniform(0.9, 1.1), WIDE_RATE)
                dice = torch.from_numpy(rng.random((1, DICE), np.float32))
                other = channels(torch.from_numpy(faster)[None], dice)[0].numpy()
                voices.append(model.extractor.measure(other if hearing % 2 else faster, WIDE_RATE))
        reader = model.text_encoder if scored and turn.text else None
        measured.append(
            Measured(voices, reader.encode(mask_numbers(turn.text)) if reader else None)
        )
    return measured


def _speech(turn: LabelledTurn, audio: Floats, rate: int) -> Floats:
    """The turn's longest utterance, on its own channel or else the loudest."""
    seconds, start = len(audio) / rate, turn.start or 0
    end = seconds if turn.end is None else turn.end
    span = to_float(audio[round(start * rate) : round(end * rate)])
    if len(span) < rate // 20 or end > seconds + _OVERRUN_S:
        raise InputError(f"the turn is empty, or lies outside its recording of {seconds:.1f} s")
    if end - start > MAX_TURN_S:
        raise InputError(f"a turn has {MAX_TURN_S:g} s at most; give its start and end")
    channel = int(span.std(axis=0).argmax()) if turn.channel is None else turn.channel
    if channel >= span.shape[1]:
        raise InputError(f"the recording has no channel {channel}; they count from 0")
    wave = soxr.resample(span[:, channel], rate, WIDE_RATE)
    listener = Endpointer(WIDE_RATE, 1)
    heard = listener.push(wave[:, None]) + listener.end()
    found = (item.samples for item in heard if isinstance(item, Utterance))
    return max(found, key=len, default=wave[:_LONGEST])
