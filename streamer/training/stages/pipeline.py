"""From a recipe and a folder of data to a bundle. Every slow stage is cached, and can resume."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from streamer import bundle
from streamer.dialogue.decoder import DecoderSettings
from streamer.errors import InputError
from streamer.evaluation.labelled import SPLITS, LabelledTurn, by_speaker, read_manifest
from streamer.features import prosody
from streamer.inference import shipped_folder
from streamer.training.cache import atomic_write, cache_key, content_hash, derive_seed
from streamer.training.data.augmentation import Augmenter
from streamer.training.data.backgrounds import Backgrounds
from streamer.training.data.batches import TEXT_FEATURES
from streamer.training.data.conversations import read_sides
from streamer.training.data.feature_cache import FeatureCache, Job
from streamer.training.data.recordings import Recording
from streamer.training.data.synthesis import DialogueSynthesiser, shift_rate
from streamer.training.nets.bundling import BundleParts, write_bundle
from streamer.training.nets.cell import Cell
from streamer.training.nets.export import export_arousal, export_encoder
from streamer.training.nets.layers import fixed_linear
from streamer.training.nets.live_step import LiveStep
from streamer.training.nets.speech_encoder import SpeechEncoder, load_whisper
from streamer.training.nets.stored_names import AROUSAL_FILE
from streamer.training.optimisation import Checkpoint
from streamer.training.recipe import BundleRecipe
from streamer.training.stages.arousal import fit_arousal
from streamer.training.stages.calibration import (
    fit_calibration,
    predict_dev_calls,
    search_decoder_settings,
)
from streamer.training.stages.distillation import distil_encoder
from streamer.training.stages.projection import fit_projection, project
from streamer.training.stages.speech_gate import fit_speech_gate
from streamer.training.stages.teacher import teacher_targets
from streamer.training.stages.text_cell import tone_shares, train_on_scripts
from streamer.training.stages.voice_cell import train_cell

_SPLITS = (*SPLITS, "unseen")
_NON_SPEECH_JOBS = 5  # for each augmentation of the speakers
_WHISPERED_ONE_IN = 16  # of the augmented ordinary speakers


@dataclass(frozen=True)
class Pipeline:
    recipe: BundleRecipe
    data: Path
    cache: Path

    def run(self, out: Path) -> None:
        recipe, labels = self.recipe, list(self.recipe.labels)
        shares = tone_shares(recipe.tones, labels) if recipe.tones else None
        out.mkdir(parents=True, exist_ok=True)
        train_clips, dev_clips = self._read_clips()
        backgrounds = Backgrounds.find(self.data, recipe.data)
        encoder = self._make_encoder(train_clips, backgrounds)

        with_prosody = recipe.features != "encoder"
        features = FeatureCache(self.cache, encoder, with_prosody, backgrounds, recipe.seed)
        train, dev = self._recordings(features, train_clips), self._recordings(features, dev_clips)
        train += self._conversations(features)
        noise = features.get([Job([], n) for n in range(_NON_SPEECH_JOBS * recipe.data.channels)])
        torch.set_num_threads(1)  # what follows is many tiny steps, which threads only slow down
        speech_gate = fit_speech_gate(
            *(np.concatenate([each.vectors for each in part]) for part in (train, noise))
        )

        projection, projected = self._fit_projection(train)
        synthesiser = DialogueSynthesiser(projected, recipe.labels, recipe.dialogues)
        offsets = synthesiser.emotion_offsets.tolist()
        key = cache_key(recipe.dialogues, recipe.cell, recipe.seed, offsets)
        checkpoint = Checkpoint(self.cache / f"cell-{key}.pt", recipe.seed)
        cell = train_cell(synthesiser, recipe.cell, checkpoint)
        decoder = self._calibrate(cell, [project(projection, r) for r in dev], synthesiser)

        no_text = fixed_linear(torch.zeros(TEXT_FEATURES, 1), torch.zeros(TEXT_FEATURES))
        step, text_encoder = LiveStep(projection, speech_gate, no_text, cell), None
        if shares is not None:
            text_encoder = shipped_folder() / bundle.WORDS_FILE
            train_on_scripts(step, text_encoder, synthesiser, shares, recipe.scripts, recipe.seed)
        arousal = None
        if recipe.arousal:
            network = fit_arousal(projection, projected, [recipe.arousal.get(n, 0) for n in labels])
            export_arousal(network, projection.in_features, arousal := out / AROUSAL_FILE)
        parts = recipe.name, recipe.labels, with_prosody, decoder, encoder, text_encoder, step
        write_bundle(out, BundleParts(*parts, arousal=arousal))

    def _read_clips(self) -> tuple[list[LabelledTurn], list[LabelledTurn]]:
        """The `train` and `dev` rows. No other row's audio is ever opened."""
        clips = [c for name in self.recipe.data.manifests for c in read_manifest(self.data / name)]
        if unknown := {clip.split for clip in clips} - set(_SPLITS):
            raise InputError(f"the split {min(unknown)!r} is not one of {', '.join(_SPLITS)}")
        train, dev = ([clip for clip in clips if clip.split == split] for split in ("train", "dev"))
        labels = set(self.recipe.labels)
        if unknown := {clip.label for clip in train + dev if clip.label} - labels:
            raise InputError(f"the data has the emotion {min(unknown)!r}, but the recipe does not")
        for split, part in (("train", train), ("dev", dev)):
            if missing := labels - {clip.label for clip in part}:
                raise InputError(
                    f"no clip with the split {split!r} has the emotion {min(missing)!r}"
                )
        if shared := {(c.corpus, c.speaker) for c in train} & {(c.corpus, c.speaker) for c in dev}:
            raise InputError(f"the speaker {min(shared)[1]!r} is in both train and dev")
        return train, dev

    def _make_encoder(self, clips: list[LabelledTurn], backgrounds: Backgrounds) -> Path:
        recipe, labels, seed = self.recipe.encoder, list(self.recipe.labels), self.recipe.seed
        if recipe.reuse:
            return shipped_folder() / bundle.ENCODER_FILE
        audio = content_hash(clip.path for clip in clips), backgrounds.content_hash()
        key = cache_key(recipe, labels, seed, audio, [(clip.label, clip.votes) for clip in clips])
        if (path := self.cache / f"encoder-{key}.onnx").exists():
            return path
        whisper = load_whisper(recipe.whisper, recipe.revision)
        encoder = SpeechEncoder(whisper, recipe.taps, recipe.halve_before)
        if recipe.tuning.steps:
            device = "cuda" if torch.cuda.is_available() else "cpu"
            augmenter = Augmenter(*backgrounds.load(), device)
            targets = teacher_targets(clips, recipe.tuning, self.cache)
            checkpoint = Checkpoint(path.with_suffix(".pt"), seed)
            distil_encoder(encoder, targets, augmenter, labels, recipe.tuning, checkpoint)
        with atomic_write(path) as unfinished:
            export_encoder(encoder, unfinished)
        return path

    def _recordings(self, features: FeatureCache, clips: list[LabelledTurn]) -> list[Recording]:
        """One for each speaker under each augmentation, if any speech is found in it."""
        pairs = [(own, n) for n in range(self.recipe.data.channels) for own in by_speaker(clips)]
        found = features.get(
            [
                Job([clip.path for clip in own], n, whispered=_is_whispered(own, n))
                for own, n in pairs
            ]
        )
        return [
            Recording.of(each, own, list(self.recipe.labels))
            for each, (own, _) in zip(found, pairs, strict=True)
            if len(each.clip)
        ]

    def _conversations(self, features: FeatureCache) -> list[Recording]:
        data = self.recipe.data
        sides = [s for name in data.conversations for s in read_sides(self.data / name, "train")]
        jobs = [Job([], n, side) for n in range(data.conversation_channels) for side in sides]
        return [
            Recording.of_side(each, job.side)
            for each, job in zip(features.get(jobs), jobs, strict=True)
            if job.side and len(each.clip) > 1
        ]

    def _fit_projection(self, train: list[Recording]) -> tuple[nn.Linear, list[Recording]]:
        """With prosody alone, the encoder's features get weights of zero."""
        size = train[0].vectors.shape[1]
        unused = size - prosody.SIZE if self.recipe.features == "prosody" else 0
        layer, projected = fit_projection(
            [r.with_vectors(r.vectors[:, unused:]) for r in train], self.recipe.projection
        )
        return fixed_linear(nn.functional.pad(layer.weight, (unused, 0)), layer.bias), projected

    def _calibrate(
        self, cell: Cell, dev: list[Recording], synthesiser: DialogueSynthesiser
    ) -> DecoderSettings:
        """Set the cell's calibration, and give the decoder's settings."""
        seed = self.recipe.seed
        acted, ordinary = (
            predict_dev_calls(cell, part, seed) if part else None
            for part in ([r for r in dev if r.acted], [r for r in dev if not r.acted])
        )
        if not acted:
            raise InputError("no speech was found in the labelled dev clips")
        calibration = cell.fusion.voice_calibration = fit_calibration(
            acted,
            ordinary,
            self.recipe.calibration,
            [*self.recipe.labels],
            synthesiser.most_negative,
        )
        rate = shift_rate(synthesiser.draw(np.random.default_rng(seed), 500, 24))
        return search_decoder_settings(acted, calibration, rate)


def _is_whispered(clips: list[LabelledTurn], augmentation: int) -> bool:
    """A whisper is speech, and no emotion."""
    draw = derive_seed(clips[0].speaker, augmentation) % _WHISPERED_ONE_IN
    return bool(augmentation) and not clips[0].label and draw == 0
