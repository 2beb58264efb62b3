"""The features of labelled turns, from a bundle's speech and text encoders."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import soxr
import torch

from streamer.audio.files import read_audio
from streamer.audio.frames import WIDE_RATE, to_float
from streamer.bundle import Bundle
from streamer.errors import AudioError, InputError
from streamer.evaluation.clips import find_utterances
from streamer.evaluation.labelled import MAX_TURN_S, LabelledTurn
from streamer.features.voice import VoiceFeatures
from streamer.inference import Floats, usable_cores
from streamer.training.cache import derive_seed
from streamer.training.data.augmentation import PARAMETERS, Augmenter
from streamer.training.progress import show_progress
from streamer.words.masking import mask_numbers

_LONGEST = 10 * WIDE_RATE  # as the endpointer's utterances
_OVERRUN_S = 1.0  # by which a hand-written end may pass the end of its recording


class TurnFeatures(NamedTuple):
    voices: list[VoiceFeatures]  # as recorded, and then augmented; none if it has no voice
    text: Floats | None
    scored: bool


def extract_features(
    model: Bundle, calls: Sequence[Sequence[LabelledTurn]], versions: int
) -> list[TurnFeatures]:
    """One for each turn, call after call, with so many versions of each voice.

    An agent's voice is measured only where they have a label.
    """
    extract = partial(_extract_call, model, Augmenter([], []), versions)
    with ThreadPoolExecutor(usable_cores()) as pool:
        try:
            done = show_progress(pool.map(extract, calls), "Features", len(calls))
            return [turn for call in done for turn in call]
        finally:
            pool.shutdown(cancel_futures=True)


def _extract_call(
    model: Bundle, augmenter: Augmenter, versions: int, call: Sequence[LabelledTurn]
) -> list[TurnFeatures]:
    read, features = lru_cache(2)(read_audio), []
    for turn in call:
        voices, text, scored = [], None, turn.is_labelled or not turn.is_agent
        if scored and turn.audio:
            try:
                wave = _longest_utterance(turn, *read(turn.audio))
            except (AudioError, InputError) as error:
                raise InputError(f"{turn.where}: {error}") from None
            waves = _augmented(wave, turn, augmenter, versions)
            voices = [model.extractor.measure(each, WIDE_RATE) for each in waves]
        if turn.text and model.text_encoder:
            text = model.text_encoder.encode(mask_numbers(turn.text))
        features.append(TurnFeatures(voices, text, scored))
    return features


def _augmented(
    wave: Floats, turn: LabelledTurn, augmenter: Augmenter, versions: int
) -> Iterator[Floats]:
    """The wave itself, and then at other speeds; every other one through a channel too."""
    yield wave
    for version in range(1, versions):
        # One person keeps one speed and one channel, as in a call.
        seed = derive_seed(turn.person, version)
        rng = np.random.default_rng(seed)
        changed = soxr.resample(wave, WIDE_RATE * rng.uniform(0.9, 1.1), WIDE_RATE)
        if version % 2:
            parameters = torch.from_numpy(rng.random((1, PARAMETERS), np.float32))
            # Threads would share torch's own generator, in no fixed order.
            generator = torch.Generator().manual_seed(seed + len(wave))
            changed = augmenter.augment_one(changed, parameters, generator=generator)
        yield changed


def _longest_utterance(turn: LabelledTurn, audio: Floats, rate: int) -> Floats:
    """Within the turn, on its own channel or else the loudest."""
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
    found = (utterance.samples for utterance in find_utterances(wave))
    return max(found, key=len, default=wave[:_LONGEST])
