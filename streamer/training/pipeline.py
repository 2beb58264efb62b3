"""From a recipe and a folder of data to a bundle. Every slow stage is cached, and can resume."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from streamer import bundle
from streamer.dialogue.decoder import DecoderSettings
from streamer.errors import InputError
from streamer.features import prosody
from streamer.inference import shipped_folder
from streamer.training import progress
from streamer.training.backgrounds import load_sounds, make_channels
from streamer.training.bundling import Draft, write_bundle
from streamer.training.calibration import calibrate, run_trial, tune_decoder
from streamer.training.composer import Composer
from streamer.training.encoder import Encoder, load_whisper
from streamer.training.export import export_encoder
from streamer.training.fitting import count_shifts, fit_cell
from streamer.training.lessons import prepare_lessons
from streamer.training.manifest import Clip, by_speaker, read_manifest
from streamer.training.network import LiveStep
from streamer.training.projection import fit_projection, fit_speech_gate, linear, project
from streamer.training.reading import teach_words
from streamer.training.recipe import Recipe
from streamer.training.takes import Studio, record_takes
from streamer.training.texts import TONES
from streamer.training.tuning import tune_encoder
from streamer.training.voices import Recording, label_take

_SPLITS = ("train", "dev", "test", "unseen")
_NOISE_TAKES = 5  # for each channel


@dataclass(frozen=True)
class Training:
    recipe: Recipe
    data: Path
    cache: Path

    def run(self, out: Path) -> None:
        out.mkdir(parents=True, exist_ok=True)
        train, dev = self._read_clips()
        encoder = self._make_encoder(train)
        studio = Studio(
            encoder=encoder,
            prosody=self.recipe.features != "encoder",
            noise=tuple(self.data / folder for folder in self.recipe.data.noise),
            rooms=tuple(self.data / folder for folder in self.recipe.data.rooms),
            cache=self.cache,
            seed=self.recipe.seed,
        )
        step, decoder = self._fit(studio, train, dev)
        recipe, words = self.recipe, None
        if recipe.tones:
            words = shipped_folder() / bundle.WORDS_FILE
            teach_words(step, words, list(recipe.labels), recipe.tones)
        draft = Draft(recipe.name, recipe.labels, studio.prosody, decoder, encoder, words, step)
        write_bundle(out, draft)

    def _read_clips(self) -> tuple[list[Clip], list[Clip]]:
        """Only `train` and `dev` rows are ever opened."""
        clips = [c for name in self.recipe.data.manifests for c in read_manifest(self.data / name)]
        if unknown := {clip.split for clip in clips} - set(_SPLITS):
            raise InputError(f"the split {min(unknown)!r} is not one of {', '.join(_SPLITS)}")
        train, dev = ([clip for clip in clips if clip.split == split] for split in ("train", "dev"))
        labels = set(self.recipe.labels)
        if strange := {clip.emotion for clip in train + dev if clip.emotion} - labels:
            raise InputError(f"the data has the emotion {min(strange)!r}, but the recipe does not")
        for split, part in (("train", train), ("dev", dev)):
            if missing := labels - {clip.emotion for clip in part}:
                raise InputError(
                    f"no clip with the split {split!r} has the emotion {min(missing)!r}"
                )
        if shared := {(c.corpus, c.speaker) for c in train} & {(c.corpus, c.speaker) for c in dev}:
            raise InputError(f"the speaker {min(shared)[1]!r} is in both train and dev")
        return train, dev

    def _make_encoder(self, train: list[Clip]) -> Path:
        recipe, data = self.recipe.encoder, self.recipe.data
        if recipe.reuse:
            return shipped_folder() / bundle.ENCODER_FILE
        labels, clips = list(self.recipe.labels), [(c.identity, c.emotion, c.votes) for c in train]
        name = progress.digest(recipe, labels, self.recipe.seed, data.noise, data.rooms, clips)
        path = self.cache / f"encoder-{name}.onnx"
        if path.exists():
            return path
        encoder = Encoder(
            load_whisper(recipe.whisper, recipe.revision), recipe.taps, recipe.halve_before
        )
        if recipe.tuning.steps:
            noise, rooms = (
                load_sounds([self.data / f for f in part]) for part in (data.noise, data.rooms)
            )
            channels = make_channels(noise, rooms, "cuda" if torch.cuda.is_available() else "cpu")
            lessons = prepare_lessons(train, recipe.tuning, self.cache)
            tune_encoder(
                encoder,
                lessons,
                channels,
                labels,
                recipe.tuning,
                self.recipe.seed,
                path.with_suffix(".pt"),
            )
        self.cache.mkdir(parents=True, exist_ok=True)
        export_encoder(encoder, path.with_suffix(".tmp"))
        return path.with_suffix(".tmp").replace(path)

    def _record(self, studio: Studio, clips: list[Clip]) -> list[Recording]:
        jobs = [(own, n) for n in range(self.recipe.data.channels) for own in by_speaker(clips)]
        return [
            label_take(take, own, channel, list(self.recipe.labels))
            for take, (own, channel) in zip(record_takes(studio, jobs), jobs, strict=True)
            if len(take.clip)
        ]

    def _fit(
        self, studio: Studio, train: list[Clip], dev: list[Clip]
    ) -> tuple[LiveStep, DecoderSettings]:
        recipe = self.recipe
        recordings, held_out = self._record(studio, train), self._record(studio, dev)
        noise = record_takes(studio, [([], n) for n in range(_NOISE_TAKES * recipe.data.channels)])
        torch.set_num_threads(1)  # what follows is many tiny steps, which threads only slow down
        speech = fit_speech_gate(recordings, np.concatenate([take.vectors for take in noise]))

        unused = speech.in_features - prosody.SIZE if recipe.features == "prosody" else 0
        projection, projected = fit_projection(
            [r.with_vectors(r.vectors[:, unused:]) for r in recordings], recipe.projection
        )
        projection = linear(
            torch.nn.functional.pad(projection.weight, (unused, 0)), projection.bias
        )
        composer = Composer(projected, [*recipe.labels.values()], recipe.dialogues)
        name = progress.digest(
            recipe.dialogues, recipe.cell, recipe.seed, composer.patterns.tolist()
        )
        cell = fit_cell(composer, recipe.cell, recipe.seed, self.cache / f"cell-{name}.pt")

        acted, ordinary = (
            run_trial(cell, part, recipe.seed) if part else None
            for part in (
                [project(projection, r) for r in held_out if r.acted == kind]
                for kind in (True, False)
            )
        )
        if not acted:
            raise InputError("no speech was found in the labelled dev clips")
        calibration = calibrate(acted, ordinary, recipe.calibration, composer.worst)
        shift = count_shifts(composer.compose(np.random.default_rng(recipe.seed), 500, 24))
        cell.calibrate = calibration
        no_words = linear(torch.zeros(len(TONES), 1), torch.zeros(len(TONES)))
        return LiveStep(projection, speech, no_words, cell), tune_decoder(acted, calibration, shift)
