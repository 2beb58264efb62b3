"""The settings that are chosen on held-out speakers: temperature, neutral bias and the decoder."""

import itertools
import random
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from streamer.dialogue.decoder import Decoder, DecoderSettings
from streamer.evaluation.composer import compose_call
from streamer.features.voice import DURATION
from streamer.training.data.batches import NEUTRAL, UNLABELLED, Dialogue, TurnInputs, collate
from streamer.training.data.recordings import Recording
from streamer.training.nets.cell import Cell
from streamer.training.nets.layers import fixed_linear
from streamer.training.recipe import CalibrationRecipe

_CALLS, _CLIPS_A_CALL, _MAX_TURNS = 300, 16, 24  # a clip may hold several turns
_WINDOWS, _WEIGHTS = (2, 4, 8), (0.05, 0.1, 0.2, 0.35, 0.6, 1.0)
_SHIFTS_WEIGHT = 0.25  # of accuracy at shifts, beside accuracy overall

_ClipRows = dict[str, list[np.ndarray]]  # by label, each clip's rows of a recording


class DevPredictions(NamedTuple):
    """Each is (calls, turns, ...). Only a clip's longest turn has its `truth`."""

    logits: Tensor
    party: Tensor
    truth: Tensor
    is_shift: Tensor


def predict_dev_calls(cell: Cell, recordings: Sequence[Recording], seed: int) -> DevPredictions:
    """Run the cell on two-party calls that are composed of real turns, with no transplants."""
    rng, speakers = random.Random(seed), [(r, _clip_rows(r)) for r in recordings]
    parties = min(2, len(speakers))
    batch = collate([_compose(rng.sample(speakers, parties), rng) for _ in range(_CALLS)])
    with torch.no_grad():
        logits = cell.unroll(batch).outputs
    truth, is_shift = batch.targets.unbind(2)
    return DevPredictions(logits, batch.party, truth.where(batch.mask, UNLABELLED), is_shift > 0)


def fit_calibration(
    acted: DevPredictions,
    ordinary: DevPredictions | None,
    recipe: CalibrationRecipe,
    labels: Sequence[str],
    most_negative: int,
) -> nn.Linear:
    """A bias just far enough towards neutral to leave ordinary speech alone; then a temperature.

    Reporting the `most_negative` label wrongly costs the most, so it needs a little more evidence.
    """
    bias = torch.tensor([float(recipe.bias.get(label, 0)) for label in labels])
    bias[most_negative] -= recipe.caution
    if ordinary:
        logits = ordinary.logits[ordinary.truth == NEUTRAL] + bias
        margins = logits[:, 1:].amax(1) - logits[:, NEUTRAL]
        bias[NEUTRAL] += margins.quantile(recipe.ordinary_neutral)
        bias[NEUTRAL].clamp_(-2, 2)
    scored = acted.truth != UNLABELLED
    logits, truth = acted.logits[scored] + bias, acted.truth[scored]
    scale = min(
        torch.linspace(0.2, 2, 91),
        key=lambda s: float(nn.functional.cross_entropy(s * logits, truth)),
    )
    return fixed_linear(scale * torch.eye(len(bias)), scale * bias)


def search_decoder_settings(
    acted: DevPredictions, calibration: nn.Linear, shift_rate: float
) -> DecoderSettings:
    """A grid search, with shift probabilities from the training dialogues' rate upwards.

    The cell has already used the speaker's last emotion, so the decoder may need to expect more.
    """
    scored = (acted.truth != UNLABELLED).numpy()
    truth, shifts = acted.truth.numpy()[scored], acted.is_shift.numpy()[scored]
    probabilities = calibration(acted.logits).softmax(2).tolist()
    calls = [
        [
            (party, {str(label): p for label, p in enumerate(row)})
            for party, row in zip(parties, rows, strict=True)
        ]
        for parties, rows in zip(acted.party.tolist(), probabilities, strict=True)
    ]

    def metric(settings: DecoderSettings) -> float:
        decoded = [list(itertools.starmap(Decoder(settings).step, call)) for call in calls]
        correct = np.array(decoded, int)[scored] == truth
        overall = np.mean([correct[truth == label].mean() for label in np.unique(truth)])
        return float(overall + _SHIFTS_WEIGHT * correct[shifts].sum() / max(1, shifts.sum()))

    rates = np.linspace(min(max(shift_rate, 0.01), 0.6), 0.6, 3).round(3).tolist()
    grid = itertools.product(rates, _WINDOWS, _WEIGHTS)
    return max((DecoderSettings(p, window=n, weight=w) for p, n, w in grid), key=metric)


def _clip_rows(recording: Recording) -> _ClipRows:
    clips = defaultdict(list)
    for clip in np.unique(recording.clip):
        rows = np.flatnonzero((recording.clip == clip) & ~recording.snippet)
        clips[str(max(recording.label[rows[0]], NEUTRAL))].append(rows)
    return clips


def _compose(
    speakers: Sequence[tuple[Recording, _ClipRows]], rng: random.Random
) -> Dialogue[TurnInputs]:
    """A call whose targets are each turn's label, and whether that is a shift."""
    turns = []
    for clip in compose_call([clips for _, clips in speakers], _CLIPS_A_CALL, rng):
        recording = speakers[clip.party][0]
        longest = clip.item[recording.cues[clip.item, DURATION].argmax()]
        for row in clip.item:
            target = (int(clip.label), clip.is_shift) if row == longest else (UNLABELLED, False)
            voice = recording.vectors[row], recording.cues[row], recording.pause[row, None]
            turns.append((*voice, clip.party, target))
    features, cues, pause, party, targets = (
        torch.from_numpy(np.array(column)) for column in zip(*turns[:_MAX_TURNS], strict=True)
    )
    inputs = TurnInputs.voice_only(features, cues, pause, torch.ones_like(pause))
    return Dialogue(inputs, party, targets)
