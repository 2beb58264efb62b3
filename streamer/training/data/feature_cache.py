"""The cache of voice features: each speaker's clips, augmented and run through the live path.

So the networks learn from the turns that the endpointer really makes, fragments included.
"""

import multiprocessing
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
import torch

from streamer.audio.frames import WIDE_RATE
from streamer.dialogue.cell import LONG_PAUSE_S
from streamer.evaluation.clips import find_utterances, load_wave
from streamer.features.prosody import SIZE as PROSODY_SIZE
from streamer.features.voice import VoiceExtractor, VoiceFeatures
from streamer.inference import Floats, open_network, usable_cores
from streamer.training.cache import atomic_write, cache_key, content_hash, derive_seed
from streamer.training.data.augmentation import Augmenter, draw_parameters, whisper
from streamer.training.data.backgrounds import Backgrounds, synthesise_tones
from streamer.training.data.conversations import Side
from streamer.training.progress import show_progress

_SILENCE = WIDE_RATE // 2  # on each side of a clip
_CLIPS_AT_ONCE = 10
_SNIPPET_SHARE = 0.2
_OWN_PAUSE_S = 1.9  # a longer one in a conversation was cut short
_NON_SPEECH_SOUNDS = 100  # in a job


@dataclass(frozen=True)
class CachedFeatures:
    """Each array has a row for each turn, in spoken order."""

    vectors: np.ndarray  # (turns, size), in half precision
    cues: Floats
    clip: np.ndarray  # which of the speaker's clips it came from
    pause: Floats  # seconds since the same clip's previous turn
    snippet: np.ndarray  # true for a syllable or two cut from a turn, to stand for "yes" or "mm-hm"


class Job(NamedTuple):
    clips: Sequence[Path]  # of one speaker; with none, the job measures sounds that are not speech
    augmentation: int  # each number is another random one; 0 leaves clips as they are
    side: Side | None = None  # in place of clips
    whispered: bool = False


@dataclass(frozen=True)
class FeatureCache:
    folder: Path
    encoder: Path
    prosody: bool  # if false, openSMILE is never loaded
    backgrounds: Backgrounds
    seed: int

    def get(self, jobs: Sequence[Job]) -> list[CachedFeatures]:
        """Each job's features. Those that are missing are extracted first, on all cores."""
        shared = self.seed, content_hash([self.encoder]), self.backgrounds.content_hash()
        paths, missing = [], {}
        for job in jobs:
            key = cache_key(shared, job.augmentation, job.whispered, _content(job))
            # A file with prosody holds the one without, so a second bundle needs no new features.
            full, plain = (self.folder / f"{kind}-{key}.npz" for kind in ("features", "encoded"))
            path = full if self.prosody or full.exists() else plain
            paths.append((path, path == full and not self.prosody))
            if not path.exists():
                missing[path] = job
        if missing:
            context = multiprocessing.get_context("spawn")
            with ProcessPoolExecutor(min(usable_cores(), len(missing)), context) as pool:
                done = pool.map(self._extract, missing.values(), missing)
                list(show_progress(done, "Features", len(missing)))
        return [_load(path, drop_prosody) for path, drop_prosody in paths]

    def _extract(self, job: Job, path: Path) -> None:
        files = [(clip.name, clip.stat().st_size) for clip in job.clips]
        seed = derive_seed(self.seed, job.augmentation, files, job.side and job.side[1:])
        extractor, rng = _extractor(self), np.random.default_rng(seed)
        torch.manual_seed(seed)
        if job.side:
            rows = extractor.conversation(job.side, job.augmentation > 0, rng)
        else:
            rows = extractor.speech(job, rng) if job.clips else extractor.non_speech(rng)
        with atomic_write(path) as unfinished:
            np.savez(
                unfinished,
                vectors=np.array([row.voice.vector for row in rows], np.float16),
                cues=np.array([row.voice.cues for row in rows], np.float32),
                clip=np.array([row.clip for row in rows], np.int64),
                pause=np.array([row.pause for row in rows], np.float32),
                snippet=np.array([row.snippet for row in rows], bool),
            )


def _content(job: Job) -> object:
    return (content_hash([job.side.audio]), job.side[1:]) if job.side else content_hash(job.clips)


def _load(path: Path, drop_prosody: bool) -> CachedFeatures:
    with np.load(path) as arrays:
        features = CachedFeatures(**arrays)
    if drop_prosody:
        return replace(features, vectors=features.vectors[..., :-PROSODY_SIZE])
    return features


class _Row(NamedTuple):
    voice: VoiceFeatures
    clip: int = 0
    pause: float = LONG_PAUSE_S
    snippet: bool = False


class _Extractor:
    """The networks and sounds of one worker process."""

    def __init__(self, settings: FeatureCache) -> None:
        torch.set_num_threads(1)
        encoder = open_network(str(settings.encoder))
        self._measure = VoiceExtractor(encoder, prosody=settings.prosody).measure
        self._noise, rooms = settings.backgrounds.load()
        self._augmenter = Augmenter(self._noise, rooms)

    def speech(self, job: Job, rng: np.random.Generator) -> list[_Row]:
        """All of a speaker's clips get one speed and one channel, as in a call."""
        parameters, speed = draw_parameters(1), rng.uniform(0.9, 1.1) if job.augmentation else 1
        order, rows = rng.permutation(len(job.clips)), []
        for group in np.array_split(order, -(-len(order) // _CLIPS_AT_ONCE)):
            waves = [
                np.pad(soxr.resample(wave, WIDE_RATE * speed, WIDE_RATE), _SILENCE)
                for wave in (load_wave(job.clips[index]) for index in group)
            ]
            ends, joined = np.cumsum([*map(len, waves)]) / WIDE_RATE, np.concatenate(waves)
            if job.whispered:
                joined = whisper(joined)
            if job.augmentation:
                joined = self._augmenter.augment_one(joined, parameters, len(joined) // 2)
            last_end: dict[int, float] = {}
            for utterance in find_utterances(joined):
                clip = int(group[np.searchsorted(ends, (utterance.start + utterance.end) / 2)])
                pause = utterance.start - last_end[clip] if clip in last_end else LONG_PAUSE_S
                last_end[clip] = utterance.end
                rows.append(_Row(self._measure(utterance.samples, utterance.rate), clip, pause))
                if rng.random() < _SNIPPET_SHARE:
                    snippet = _crop(utterance.samples, rng.uniform(0.2, 0.7), rng)
                    rows.append(_Row(self._measure(snippet, utterance.rate), clip, snippet=True))
        return rows

    def conversation(self, side: Side, augment: bool, rng: np.random.Generator) -> list[_Row]:
        """Its turns in order, with their own pauses. A change of speed makes a new voice."""
        wave = side.load()
        if augment:
            wave = soxr.resample(wave, WIDE_RATE * rng.uniform(0.85, 1.2), WIDE_RATE)
            spoken = max(1, int(np.count_nonzero(np.abs(wave) > 1e-5)))
            wave = self._augmenter.augment_one(wave, draw_parameters(1), spoken)
        rows, last_end = [], -LONG_PAUSE_S
        for utterance in find_utterances(wave):
            pause, last_end = utterance.start - last_end, utterance.end
            voice = self._measure(utterance.samples, utterance.rate)
            rows.append(_Row(voice, pause=pause if pause < _OWN_PAUSE_S else LONG_PAUSE_S))
        return rows

    def non_speech(self, rng: np.random.Generator) -> list[_Row]:
        lengths, rows = np.array([len(sound) for sound in self._noise]), []
        for _ in range(_NON_SPEECH_SOUNDS):
            seconds = float(np.exp(rng.uniform(np.log(0.2), np.log(4))))
            if self._noise and rng.random() < 0.8:
                recorded = self._noise[rng.choice(len(lengths), p=lengths / lengths.sum())]
                sound = _crop(recorded, seconds, rng)
            else:
                sound = synthesise_tones(rng, int(seconds * WIDE_RATE))
            if rng.random() < 0.7:
                sound = self._augmenter.augment_one(sound, draw_parameters(1))
            rows.append(_Row(self._measure(sound, WIDE_RATE)))
        return rows


_extractor = cache(_Extractor)


def _crop(wave: Floats, seconds: float, rng: np.random.Generator) -> Floats:
    size = min(len(wave), int(seconds * WIDE_RATE))
    start = rng.integers(len(wave) - size + 1)
    return wave[start : start + size]
