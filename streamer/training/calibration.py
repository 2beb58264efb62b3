"""The settings that are chosen on held-out speakers: temperature, neutral bias and the decoder."""

import itertools
import random
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from streamer.dialogue.cell import LONG_PAUSE_S
from streamer.dialogue.decoder import Decoder, DecoderSettings
from streamer.training.network import Cell, Dialogues
from streamer.training.projection import linear
from streamer.training.recipe import CalibrationRecipe
from streamer.training.scripts import write_script
from streamer.training.voices import NEUTRAL, UNLABELLED, Recording

_CALLS, _TURNS, _ROOM_FOR_TURNS = 300, 16, 24
_WINDOWS, _WEIGHTS = (2, 4, 8), (0.05, 0.1, 0.2, 0.35, 0.6, 1.0)
_SHIFTS_COUNT = 0.25  # what accuracy at shifts weighs, beside accuracy overall


class Trial(NamedTuple):
    """Each is (calls, turns, ...). Only a clip's longest turn has its `truth`."""

    logits: Tensor
    party: Tensor
    truth: Tensor
    shift: Tensor


def run_trial(cell: Cell, recordings: Sequence[Recording], seed: int) -> Trial:
    """Two-party calls of real turns, with nothing transplanted."""
    rng, shape = random.Random(seed), (_CALLS, _ROOM_FOR_TURNS)
    features = np.zeros((*shape, recordings[0].vectors.shape[1]), np.float32)
    cues, heard = np.zeros((*shape, 3), np.float32), np.zeros((*shape, 1), np.float32)
    pause = np.full((*shape, 1), LONG_PAUSE_S, np.float32)
    party, truth, shift = np.zeros(shape, int), np.full(shape, UNLABELLED), np.zeros(shape, bool)
    clips = [_clips_by_label(recording) for recording in recordings]
    for call in range(_CALLS):
        pair = rng.sample(range(len(recordings)), min(2, len(recordings)))
        script = write_script([clips[index] for index in pair], _TURNS, rng)
        turns = [(line, row) for line in script for row in line.item][:_ROOM_FOR_TURNS]
        for turn, (line, row) in enumerate(turns):
            at, recording = (call, turn), recordings[pair[line.party]]
            features[at], cues[at] = recording.vectors[row], recording.cues[row]
            pause[at], heard[at], party[at] = recording.gap[row], 1, line.party
            if row == line.item[recording.seconds[line.item].argmax()]:
                truth[at], shift[at] = int(line.label), line.previous not in (None, line.label)
    dialogues = Dialogues.of_voices(
        *map(torch.from_numpy, (features, cues, pause, heard, party, truth))
    )
    with torch.no_grad():
        return Trial(cell.score(dialogues), *map(torch.from_numpy, (party, truth, shift)))


def calibrate(
    acted: Trial, ordinary: Trial | None, recipe: CalibrationRecipe, worst: int
) -> nn.Linear:
    """Lean just far enough to neutral to leave ordinary speech alone; then temper.

    Reporting the `worst` label wrongly costs the most, so it needs a little more evidence.
    """
    bias = torch.zeros(acted.logits.shape[2])
    bias[worst] = -recipe.caution
    if ordinary:
        logits = ordinary.logits[ordinary.truth == NEUTRAL] + bias
        bias[NEUTRAL] = (logits[:, 1:].amax(1) - logits[:, NEUTRAL]).quantile(
            recipe.ordinary_neutral
        )
        bias.clamp_(-2, 2)
    scored = acted.truth != UNLABELLED
    logits, truth = acted.logits[scored] + bias, acted.truth[scored]
    scale = min(
        torch.linspace(0.2, 2, 91),
        key=lambda s: float(nn.functional.cross_entropy(s * logits, truth)),
    )
    return linear(scale * torch.eye(len(bias)), scale * bias)


def tune_decoder(acted: Trial, calibration: nn.Linear, counted_shift: float) -> DecoderSettings:
    """Search from the shift chance of the training dialogues upwards.

    The cell has already used the speaker's last emotion, so the decoder may need to expect more.
    """
    scored = (acted.truth != UNLABELLED).numpy()
    truth, shifts = acted.truth.numpy()[scored], acted.shift.numpy()[scored]
    calls = [
        [
            (who, {str(label): p for label, p in enumerate(row)})
            for who, row in zip(*call, strict=True)
        ]
        for call in zip(
            acted.party.tolist(), calibration(acted.logits).softmax(2).tolist(), strict=True
        )
    ]

    def merit(settings: DecoderSettings) -> float:
        decoded = [list(itertools.starmap(Decoder(settings).step, call)) for call in calls]
        right = np.array(decoded, int)[scored] == truth
        overall = np.mean([right[truth == label].mean() for label in np.unique(truth)])
        return float(overall + _SHIFTS_COUNT * right[shifts].sum() / max(1, shifts.sum()))

    chances = np.linspace(min(max(counted_shift, 0.01), 0.6), 0.6, 3).round(3).tolist()
    grid = itertools.product(chances, _WINDOWS, _WEIGHTS)
    return max((DecoderSettings(p, window=n, weight=w) for p, n, w in grid), key=merit)


def _clips_by_label(recording: Recording) -> dict[str, list[np.ndarray]]:
    clips = defaultdict(list)
    for clip in np.unique(recording.clip):
        rows = np.flatnonzero((recording.clip == clip) & ~recording.snippet)
        clips[str(max(recording.label[rows[0]], NEUTRAL))].append(rows)
    return clips
