"""Train the head that turns the encoder's first layer into voiceprints.

A change of speed makes a new person. A change of pitch or of channel does not, which is what keeps
someone who starts to shout the same speaker.
"""

import multiprocessing
import os
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import msgspec
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from streamer import bundle
from streamer.errors import InputError
from streamer.features.voice import STEP
from streamer.inference import Session, shipped_folder
from streamer.speakers.embeddings import split_encoder
from streamer.training import progress
from streamer.training.backgrounds import load_sounds, make_channels
from streamer.training.channels import DICE, Channels, change_length, raise_pitch
from streamer.training.export import export_network
from streamer.training.manifest import Clip, by_speaker, load_speech, read_manifest
from streamer.training.recipe import SpeakerRecipe

_SPEEDS = (1.0, 0.88, 1.13)
_MIN_STEPS, _MAX_STEPS = 5, 60  # of 80 ms
_BATCH, _FRAMES = 96, 24  # an example is so many frames, drawn from twice as long a stretch
_MARGIN, _SHARPNESS = 0.1, 12.0
_DROPOUT = 0.3


class SpeakerHead(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(self, sample: Tensor, hidden: int, size: int) -> None:
        super().__init__()
        width = sample.shape[1]
        sample = functional.layer_norm(sample, (width,))
        self.register_buffer("mean", sample.mean(0))
        self.register_buffer("scale", sample.std(0) + 1e-4)
        self.widen, self.gate = nn.Linear(width, hidden), nn.Linear(hidden, 1)
        self.out = nn.Linear(width + hidden, size)

    def forward(self, frames: Tensor) -> Tensor:
        """(batch, time, width) to (batch, time, size). Frames that say little come out short."""
        return self.out(self._describe(frames))

    def pooled(self, frames: Tensor) -> Tensor:
        """The mean of `forward` over time, for less work."""
        return self.out(functional.dropout(self._describe(frames).mean(1), _DROPOUT, self.training))

    def _describe(self, frames: Tensor) -> Tensor:
        frames = (functional.layer_norm(frames, self.mean.shape) - self.mean) / self.scale
        hidden = functional.gelu(self.widen(frames))
        return self.gate(hidden).sigmoid() * torch.cat((frames, hidden), 2)


def train_speakers(recipe: SpeakerRecipe, data: Path, folder: Path, out: Path) -> None:
    clips = [
        clip
        for name in recipe.data.manifests
        for clip in read_manifest(data / name)
        if clip.split == "train" and clip.corpus not in recipe.leave_out
    ]
    if len(speakers := by_speaker(clips)) < 2:
        raise InputError("the split 'train' needs two speakers or more")
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(os.cpu_count(), context) as pool:
        heard = pool.map(partial(_hear, recipe, data, folder), speakers, chunksize=4)
        paths = list(progress.show(heard, "Features", len(speakers)))
    voices = [own for path in paths for own in torch.load(path) if own]
    name = progress.digest(recipe.steps, recipe.hidden, recipe.size, [path.name for path in paths])
    head = _fit(voices, recipe, folder / f"speakers-{name}.pt")
    out.mkdir(parents=True, exist_ok=True)
    export_network(
        head,
        out / bundle.SPEAKERS_FILE,
        {"frames": voices[0][0][None].float()},
        ["steps"],
        {"frames": {1: "time"}},
        about={"spaces": msgspec.json.encode(recipe.spaces).decode()},
    )


@cache
def _equipment(noise: tuple[Path, ...], rooms: tuple[Path, ...]) -> tuple[Session, Channels]:
    torch.set_num_threads(1)
    lower = split_encoder(shipped_folder() / bundle.ENCODER_FILE)[0]
    return lower, make_channels(load_sounds(list(noise)), load_sounds(list(rooms)))


def _hear(recipe: SpeakerRecipe, data: Path, folder: Path, clips: list[Clip]) -> Path:
    """Save one speaker's frames: for each speed, a list of (time, width)."""
    encoder = (shipped_folder() / bundle.ENCODER_FILE).stat().st_size
    settings = recipe.seed, recipe.data, recipe.hearings, recipe.raised, recipe.through_a_channel
    name = progress.digest(encoder, settings, [clip.identity for clip in clips])
    if (path := folder / f"voice-{name}.pt").exists():
        return path
    sounds = (tuple(data / f for f in part) for part in (recipe.data.noise, recipe.data.rooms))
    lower, channels = _equipment(*sounds)
    rng = np.random.default_rng(int(name, 16))
    torch.manual_seed(int(name, 16))
    waves = [w for clip in clips if len(w := load_speech(clip.path)) >= _MIN_STEPS * STEP]
    # Speakers with many clips get more hearings, but fewer of each clip.
    count = round(recipe.hearings * len(waves) ** 0.75)
    voices: list[list[Tensor]] = [[] for _ in _SPEEDS]
    for speed, frames in zip(_SPEEDS, voices, strict=True):
        for index in np.resize(rng.permutation(len(waves)), count):
            start = rng.integers(max(1, len(waves[index]) - _MAX_STEPS * STEP))
            wave = torch.from_numpy(waves[index][start : start + _MAX_STEPS * STEP])[None]
            effort = rng.random() if rng.random() < recipe.raised else None
            rise = 1 if effort is None else 1.1 * 1.55**effort
            steps = round(wave.shape[1] / speed / rise / STEP)
            wave = change_length(wave[:, : wave.shape[1] // 320 * 320], steps * STEP)
            if effort is not None:
                wave = raise_pitch(wave, rise, effort * rng.uniform(0, 0.7))
            if rng.random() < recipe.through_a_channel:
                wave = channels(wave, torch.rand(1, DICE))
            frames.append(torch.from_numpy(lower.run(None, {"wave": wave.numpy()})[0][0]).half())
    progress.save(voices, path)
    return path


def _fit(voices: Sequence[list[Tensor]], recipe: SpeakerRecipe, checkpoint: Path) -> SpeakerHead:
    """Additive-margin softmax over the training voices."""
    torch.manual_seed(recipe.seed)
    head = SpeakerHead(torch.cat([own[0] for own in voices]).float(), recipe.hidden, recipe.size)
    centres = nn.Embedding(len(voices), recipe.size)
    nn.init.normal_(centres.weight, std=0.1)
    parameters = [*head.parameters(), *centres.parameters()]
    optimiser = torch.optim.AdamW(parameters, weight_decay=0.3, fused=True)
    shares = np.sqrt([len(own) for own in voices])
    parts: dict[str, progress.Stateful] = {"head": head, "centres": centres, "optimiser": optimiser}
    for step in progress.resumable_steps("Speakers", recipe.steps, recipe.seed, checkpoint, parts):
        done, rng = step / recipe.steps, np.random.default_rng((recipe.seed, step))
        optimiser.param_groups[0]["lr"] = 3e-3 * min(1, 0.01 + 20 * done) * (1 - done)
        who = rng.choice(len(voices), _BATCH, p=shares / shares.sum())
        frames = torch.stack([_draw(voices[index], rng) for index in who]).float()
        cosines = functional.normalize(head.pooled(frames)) @ functional.normalize(centres.weight).T
        truth = torch.from_numpy(who)
        margins = _MARGIN * min(1, 3 * done) * functional.one_hot(truth, len(voices))
        optimiser.zero_grad()
        functional.cross_entropy(_SHARPNESS * (cosines - margins), truth).backward()
        optimiser.step()
    return head.eval()


def _draw(hearings: list[Tensor], rng: np.random.Generator) -> Tensor:
    frames = hearings[rng.integers(len(hearings))]
    reach = min(len(frames), 2 * _FRAMES)
    start = rng.integers(len(frames) - reach + 1)
    return frames[start + np.resize(rng.permutation(reach), _FRAMES)]
