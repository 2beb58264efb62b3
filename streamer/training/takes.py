"""Cached features. A take is one speaker's clips, played through one channel into the live path.

So the networks learn from the turns that the segmenter really makes, fragments included.
"""

import hashlib
import multiprocessing
import os
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path

import numpy as np
import soxr
import torch

from streamer.audio.endpointer import Endpointer
from streamer.audio.frames import WIDE_RATE
from streamer.audio.vad_events import Utterance
from streamer.dialogue.cell import LONG_PAUSE_S
from streamer.features.prosody import SIZE as PROSODY_SIZE
from streamer.features.voice import VoiceExtractor, VoiceFeatures
from streamer.inference import Floats, open_network
from streamer.training import progress
from streamer.training.backgrounds import draw_tune, load_sounds, make_channels
from streamer.training.channels import DICE, Channels
from streamer.training.manifest import Clip, load_wave

_LAYOUT = 2  # part of every cache key: raise it when the same settings give other features
_SILENCE = WIDE_RATE // 2
_CLIPS_AT_ONCE = 10
_SNIPPET_SHARE = 0.2


@dataclass(frozen=True)
class Studio:
    """What makes takes. `prosody` false never touches openSMILE."""

    encoder: Path
    prosody: bool
    noise: tuple[Path, ...]
    rooms: tuple[Path, ...]
    cache: Path
    seed: int


@dataclass
class Take:
    """One row for each turn, in spoken order."""

    vectors: np.ndarray  # (turns, size), in half precision
    cues: Floats
    clip: np.ndarray  # which of the speaker's clips it came from
    gap: Floats  # seconds since the same clip's previous turn
    snippet: np.ndarray  # a syllable or two cut from a turn, to stand for "yes" and "mm-hm"


def record_takes(studio: Studio, jobs: Sequence[tuple[list[Clip], int]]) -> list[Take]:
    """Give a take for each speaker's clips and channel number; channel 0 changes nothing.

    A job with no clips gives sounds that are not speech.
    """
    studio.cache.mkdir(parents=True, exist_ok=True)
    encoder = hashlib.sha256(studio.encoder.read_bytes()).hexdigest()
    sounds = [path.name for path in studio.noise + studio.rooms]
    names = [
        progress.digest(studio.seed, channel, [clip.identity for clip in clips])
        for clips, channel in jobs
    ]

    def place(name: str, prosody: bool) -> Path:
        return studio.cache / f"{progress.digest((_LAYOUT, encoder, prosody, sounds))}-{name}.npz"

    # A take with prosody holds the one without, so that a second bundle needs no new features.
    paths = [place(name, studio.prosody or place(name, True).exists()) for name in names]
    missing = [
        (studio, [clip.path for clip in clips], channel, int(name, 16), path)
        for (clips, channel), name, path in zip(jobs, names, paths, strict=True)
        if not path.exists()
    ]
    if missing:
        context = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(min(os.cpu_count() or 1, len(missing)), context) as pool:
            done = pool.map(_record, *zip(*missing, strict=True))
            list(progress.show(done, "Features", len(missing)))
    return [
        _load(path, drop_prosody=path != place(name, studio.prosody))
        for name, path in zip(names, paths, strict=True)
    ]


def _load(path: Path, *, drop_prosody: bool) -> Take:
    with np.load(path) as arrays:
        take = Take(**{field.name: arrays[field.name] for field in fields(Take)})
    if drop_prosody:
        take.vectors = take.vectors[..., :-PROSODY_SIZE]
    return take


@cache
def _equipment(studio: Studio) -> tuple[VoiceExtractor, Channels, list[Floats]]:
    torch.set_num_threads(1)
    meter = VoiceExtractor(open_network(str(studio.encoder)), prosody=studio.prosody)
    noise = load_sounds(list(studio.noise))
    return meter, make_channels(noise, load_sounds(list(studio.rooms))), noise


Row = tuple[VoiceFeatures, int, float, bool]


def _record(studio: Studio, clips: list[Path], channel: int, seed: int, path: Path) -> None:
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    rows = _speak(studio, clips, channel, rng) if clips else _make_noise(studio, rng)
    unfinished = path.with_suffix(".tmp.npz")
    np.savez(
        unfinished,
        vectors=np.array([row[0].vector for row in rows], np.float16),
        cues=np.array([row[0].cues for row in rows], np.float32),
        clip=np.array([row[1] for row in rows], np.int64),
        gap=np.array([row[2] for row in rows], np.float32),
        snippet=np.array([row[3] for row in rows], bool),
    )
    unfinished.replace(path)


def _speak(studio: Studio, clips: list[Path], channel: int, rng: np.random.Generator) -> list[Row]:
    meter, channels, _ = _equipment(studio)
    dice, speed = torch.rand(1, DICE), rng.uniform(0.9, 1.1) if channel else 1
    rows: list[Row] = []
    for group in np.array_split(rng.permutation(len(clips)), -(-len(clips) // _CLIPS_AT_ONCE)):
        waves = [
            np.pad(soxr.resample(load_wave(clips[index]), WIDE_RATE * speed, WIDE_RATE), _SILENCE)
            for index in group
        ]
        ends = np.cumsum([len(wave) for wave in waves]) / WIDE_RATE
        recording = np.concatenate(waves)
        if channel:
            spoken = torch.tensor([len(recording) // 2])
            recording = channels(torch.from_numpy(recording)[None], dice, spoken)[0].numpy()
        listener = Endpointer(WIDE_RATE, 1)
        last_end: dict[int, float] = {}
        for heard in listener.push(recording[:, None]) + listener.end():
            if not isinstance(heard, Utterance):
                continue
            clip = int(group[np.searchsorted(ends, (heard.start + heard.end) / 2)])
            gap = heard.start - last_end[clip] if clip in last_end else LONG_PAUSE_S
            last_end[clip] = heard.end
            rows.append((meter.measure(heard.samples, heard.rate), clip, gap, False))
            if rng.random() < _SNIPPET_SHARE:
                snippet = _crop(heard.samples, rng.uniform(0.2, 0.7), rng)
                rows.append((meter.measure(snippet, heard.rate), clip, LONG_PAUSE_S, True))
    return rows


def _make_noise(studio: Studio, rng: np.random.Generator) -> list[Row]:
    meter, channels, noise = _equipment(studio)
    lengths = np.array([len(sound) for sound in noise])
    rows: list[Row] = []
    for _ in range(100):
        seconds = float(np.exp(rng.uniform(np.log(0.2), np.log(4))))
        if noise and rng.random() < 0.8:
            sound = _crop(noise[rng.choice(len(noise), p=lengths / lengths.sum())], seconds, rng)
        else:
            sound = draw_tune(rng, int(seconds * WIDE_RATE))
        if rng.random() < 0.7:
            sound = channels(torch.from_numpy(sound)[None], torch.rand(1, DICE))[0].numpy()
        rows.append((meter.measure(sound, WIDE_RATE), 0, LONG_PAUSE_S, False))
    return rows


def _crop(wave: Floats, seconds: float, rng: np.random.Generator) -> Floats:
    size = min(len(wave), int(seconds * WIDE_RATE))
    start = rng.integers(len(wave) - size + 1)
    return wave[start : start + size]
