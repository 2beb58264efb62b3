"""Train the speaker embedding head, on the first layer of the shipped speech encoder.

A change of speed makes a new person. A change of pitch or of channel does not, which is what keeps
someone who starts to shout the same speaker.
"""

import multiprocessing
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import msgspec
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from streamer import bundle
from streamer.errors import InputError
from streamer.evaluation.clips import load_speech
from streamer.evaluation.labelled import by_speaker, read_manifest
from streamer.features.voice import STEP
from streamer.inference import Floats, Session, shipped_folder, usable_cores
from streamer.speakers.embeddings import split_encoder
from streamer.training.cache import cache_key, content_hash, derive_seed, save_tensors
from streamer.training.data.augmentation import (
    Augmenter,
    change_speed,
    draw_parameters,
    restore_formants,
)
from streamer.training.data.backgrounds import Backgrounds
from streamer.training.nets.export import export_network
from streamer.training.nets.speaker_head import SpeakerHead
from streamer.training.nets.stored_names import ENCODER_INPUT
from streamer.training.optimisation import Checkpoint, ParameterGroup, Schedule, optimise
from streamer.training.progress import show_progress
from streamer.training.recipe import SpeakerRecipe

_SPEEDS = (1.0, 0.88, 1.13)
_MIN_STEPS, _MAX_STEPS = 5, 60  # of 80 ms
_BATCH, _FRAMES = 96, 24  # an example is so many frames, drawn from twice as long a stretch
_MARGIN, _SCALE = 0.1, 12.0  # of the additive-margin softmax

Voice = list[Tensor]  # one speaker at one speed: segments of (time, width)


def train_speakers(recipe: SpeakerRecipe, data: Path, folder: Path, out: Path) -> Path:
    """Write the head into `out`, and return its path. `folder` is the cache."""
    clips = [
        clip
        for name in recipe.data.manifests
        for clip in read_manifest(data / name)
        if clip.split == "train" and clip.corpus not in recipe.leave_out
    ]
    speakers = [[clip.path for clip in own] for own in by_speaker(clips)]
    if len(speakers) < 2:
        raise InputError("the split 'train' needs two speakers or more")
    encoder, backgrounds = (
        shipped_folder() / bundle.ENCODER_FILE,
        Backgrounds.find(data, recipe.data),
    )
    paths = FrameCache(folder, encoder, backgrounds, recipe).fill(speakers)
    voices = [voice for path in paths for voice in torch.load(path) if voice]
    key = cache_key(recipe.steps, recipe.hidden, recipe.size, [path.name for path in paths])
    head = _train_head(voices, recipe, Checkpoint(folder / f"speakers-{key}.pt", recipe.seed))
    out.mkdir(parents=True, exist_ok=True)
    export_network(
        head,
        out / bundle.SPEAKERS_FILE,
        {"frames": voices[0][0][None].float()},
        ["steps"],
        {"frames": {1: "time"}},
        metadata={"spaces": msgspec.json.encode(recipe.spaces).decode()},
    )
    return out / bundle.SPEAKERS_FILE


@dataclass(frozen=True)
class FrameCache:
    """The encoder's frames of augmented segments. A speaker's file has a voice for each speed."""

    folder: Path
    encoder: Path
    backgrounds: Backgrounds
    recipe: SpeakerRecipe

    def paths(self, speakers: Sequence[Sequence[Path]]) -> list[Path]:
        """Each speaker's file, named for the content of all that it is made from."""
        recipe = self.recipe
        settings = recipe.seed, recipe.hearings, recipe.raised, recipe.through_a_channel
        shared = settings, content_hash([self.encoder]), self.backgrounds.content_hash()
        keys = (cache_key(shared, content_hash(clips)) for clips in speakers)
        return [self.folder / f"frames-{key}.pt" for key in keys]

    def fill(self, speakers: Sequence[Sequence[Path]]) -> list[Path]:
        """Make the files that are missing, on all cores, and give all the paths."""
        paths = self.paths(speakers)
        missing = {p: clips for p, clips in zip(paths, speakers, strict=True) if not p.exists()}
        with ProcessPoolExecutor(usable_cores(), multiprocessing.get_context("spawn")) as pool:
            done = pool.map(self._extract, missing.values(), missing, chunksize=4)
            list(show_progress(done, "Features", len(missing)))
        return paths

    def _extract(self, clips: Sequence[Path], path: Path) -> None:
        first_layer, augmenter = _load_networks(self.encoder, self.backgrounds)
        seed = derive_seed(self.recipe.seed, [clip.name for clip in clips])
        rng = np.random.default_rng(seed)
        torch.manual_seed(seed)
        waves = [wave for wave in map(load_speech, clips) if len(wave) >= _MIN_STEPS * STEP]
        # Speakers with many clips get more segments, but fewer of each clip.
        count = round(self.recipe.hearings * len(waves) ** 0.75)
        voices: list[Voice] = [[] for _ in _SPEEDS]
        for speed, voice in zip(_SPEEDS, voices, strict=True):
            for index in np.resize(rng.permutation(len(waves)), count):
                segment = self._segment(waves[index], speed, augmenter, rng)
                frames = first_layer.run(None, {ENCODER_INPUT: segment.numpy()})[0][0]
                voice.append(torch.from_numpy(frames).half())
        save_tensors(voices, path)

    def _segment(
        self, wave: Floats, speed: float, augmenter: Augmenter, rng: np.random.Generator
    ) -> Tensor:
        """A stretch of the wave at this speed; perhaps in a raised voice, or through a channel."""
        start = rng.integers(max(1, len(wave) - _MAX_STEPS * STEP))
        segment = torch.from_numpy(wave[start : start + _MAX_STEPS * STEP])[None]
        effort = rng.random() if rng.random() < self.recipe.raised else None
        rise = 1 if effort is None else 1.1 * 1.55**effort  # of the pitch
        steps = round(segment.shape[1] / speed / rise / STEP)
        segment = change_speed(segment[:, : segment.shape[1] // 320 * 320], steps * STEP)
        if effort is not None:
            segment = restore_formants(segment, rise, effort * rng.uniform(0, 0.7))
        if rng.random() < self.recipe.through_a_channel:
            segment = augmenter(segment, draw_parameters(1))
        return segment


@cache
def _load_networks(encoder: Path, backgrounds: Backgrounds) -> tuple[Session, Augmenter]:
    """Once in each worker process."""
    torch.set_num_threads(1)
    return split_encoder(encoder)[0], Augmenter(*backgrounds.load())


def _train_head(
    voices: Sequence[Voice], recipe: SpeakerRecipe, checkpoint: Checkpoint
) -> SpeakerHead:
    """Classify the training voices, with an additive-margin softmax."""
    torch.manual_seed(recipe.seed)
    head = SpeakerHead(torch.cat([own[0] for own in voices]).float(), recipe.hidden, recipe.size)
    centres = nn.Embedding(len(voices), recipe.size)
    nn.init.normal_(centres.weight, std=0.1)
    weights = np.sqrt([len(own) for own in voices])

    def loss(step: int) -> Tensor:
        rng = np.random.default_rng((recipe.seed, step))
        truth = torch.from_numpy(rng.choice(len(voices), _BATCH, p=weights / weights.sum()))
        frames = torch.stack([_draw_frames(voices[index], rng) for index in truth]).float()
        cosines = functional.normalize(head.pooled(frames)) @ functional.normalize(centres.weight).T
        margin = _MARGIN * min(1, 3 * step / recipe.steps)
        logits = _SCALE * (cosines - margin * functional.one_hot(truth, len(voices)))
        return functional.cross_entropy(logits, truth)

    model, schedule = nn.ModuleList((head, centres)), Schedule(warm_up=0.05, start=0.01)
    group = ParameterGroup(model.parameters(), 3e-3, schedule, weight_decay=0.3)
    optimise(model, [group], loss, recipe.steps, title="Speakers", checkpoint=checkpoint)
    return head


def _draw_frames(voice: Voice, rng: np.random.Generator) -> Tensor:
    frames = voice[rng.integers(len(voice))]
    reach = min(len(frames), 2 * _FRAMES)
    start = rng.integers(len(frames) - reach + 1)
    return frames[start + np.resize(rng.permutation(reach), _FRAMES)]
