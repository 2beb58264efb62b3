"""Adapt a bundle to a user's own labelled calls. The encoders stay as they are."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from streamer.bundle import Bundle
from streamer.errors import InputError
from streamer.evaluation.labelled import LabelledTurn, by_call
from streamer.evaluation.metrics import label_scores
from streamer.training.adapt.call_data import CallData, DialogueSampler
from streamer.training.adapt.relabelling import relabel
from streamer.training.adapt.reprojection import refit_projection
from streamer.training.data.batches import NEUTRAL, UNLABELLED, Batch, TurnInputs
from streamer.training.data.splits import split_turns
from streamer.training.data.turn_features import extract_features
from streamer.training.nets.bundling import BundleParts, read_parts, write_bundle
from streamer.training.nets.cell import Cell
from streamer.training.nets.dialogue_model import DialogueModel
from streamer.training.nets.live_step import LiveStep
from streamer.training.recipe import Variant
from streamer.training.stages.supervised import predict, train_on_dialogues

MAX_LABELS = 32
_MAX_VERSIONS, _ENOUGH_TURNS = 4, 4000  # of each voice: few turns are augmented to make up more
_RATE = 3e-3


class _Model(nn.Module):
    """What learns by gradient: a copy of the text projection, and the dialogue model."""

    def __init__(self, text_projection: nn.Linear, cell: Cell) -> None:
        super().__init__()
        self.text_projection = copy.deepcopy(text_projection)
        self.dialogue = DialogueModel(cell, cell.layout.labels)

    def forward(self, batch: Batch[TurnInputs]) -> Tensor:
        tones = self.text_projection(batch.inputs.text_features)
        return self.dialogue(batch._replace(inputs=batch.inputs._replace(text_features=tones)))


def adapt(
    turns: Sequence[LabelledTurn], model: Bundle, variant: Variant, steps: int, seed: int, out: Path
) -> dict[str, Any]:
    """Measure the gain on people who were held out; then fit on everyone, and write the bundle."""
    calls, base = by_call(turns), read_parts(model)
    turns = [turn for call in calls for turn in call]
    names = {turn.label for turn in turns if turn.label}
    if not 2 <= len(names) <= MAX_LABELS:
        raise InputError(f"the turns have {len(names)} label(s); 2 to {MAX_LABELS} are needed")
    splits = np.array(split_turns(turns, seed))
    labelled = np.array([turn.label is not None for turn in turns])
    held_out = labelled & (splits == ("test" if "test" in splits[labelled] else "dev"))
    versions = min(max(_ENOUGH_TURNS // len(turns), 1), _MAX_VERSIONS)
    torch.set_num_threads(1)  # what follows is many tiny steps, which threads only slow down
    data = CallData(calls, extract_features(model, calls, versions), base.step)

    adapter = _Adapter(data, base, variant, steps, seed)
    trial, after = adapter.fit(labelled & (splits == "train"), "Trial")
    final, _ = adapter.fit(labelled, "Bundle")
    write_bundle(out, final._replace(name=out.resolve().name))

    def scores(parts: BundleParts, probabilities: Tensor) -> dict[str, float]:
        truth = [turn.label for turn, used in zip(turns, held_out, strict=True) if used]
        labels = list(parts.polarity)
        return label_scores(truth, [labels[index] for index in probabilities[held_out].argmax(1)])

    return {
        "labels": final.polarity,
        "held_out": {"speakers": len(data.people[held_out].unique()), "turns": int(held_out.sum())},
        "before": scores(base, adapter.before),
        "after": scores(trial, after),
    }


class _Adapter:
    def __init__(
        self, data: CallData, base: BundleParts, variant: Variant, steps: int, seed: int
    ) -> None:
        self._data, self._base = data, base
        self._variant, self._steps, self._seed = variant, steps, seed
        unchanged = _Model(base.step.text_projection, base.step.cell)
        self.before = self._predict(unchanged, base.step.voice_projection)

    def fit(self, used: np.ndarray, title: str) -> tuple[BundleParts, Tensor]:
        """Learn from the `used` turns' labels. Give the bundle, and all turns' probabilities."""
        data, base = self._data, self._base
        torch.manual_seed(self._seed)
        given = [turn.label if use else None for turn, use in zip(data.turns, used, strict=True)]
        labels, mixing = self._mix_labels(given)
        known = torch.tensor([label in base.polarity for label in labels])
        cell = relabel(base.step.cell, labels, mixing, known, self._variant)

        targets = torch.tensor([labels.index(label) if label else UNLABELLED for label in given])
        voiced = targets.where(data.voice_mask[:, 0] > 0, UNLABELLED)
        projection, projected = refit_projection(
            base.step.voice_projection, cell.filter, data.voices, voiced, data.people
        )
        model = _Model(base.step.text_projection, cell)
        batches = DialogueSampler(data, projected, targets, self._seed).batches()
        train_on_dialogues(model, batches, self._steps, _RATE, title=title)

        def live_step(cell: Cell) -> LiveStep:
            return LiveStep(projection, base.step.speech_gate, model.text_projection, cell)

        polarity = (mixing @ torch.tensor([*base.polarity.values()])).clamp(-1, 1).tolist()
        backward = model.dialogue.backward_cell
        parts = base._replace(
            polarity={label: round(p, 2) for label, p in zip(labels, polarity, strict=True)},
            step=live_step(cell),
            backward_step=live_step(backward) if isinstance(backward, Cell) else None,
            look_ahead=model.dialogue.look_ahead,
        )
        return parts, self._predict(model, projection)

    def _mix_labels(self, given: Sequence[str | None]) -> tuple[list[str], Tensor]:
        """The new labels, the most neutral first, and each as a mixture of the base's labels.

        A label that the base lacks is the mean of what the base predicts for its turns.
        """
        old = self._base.polarity
        mixtures = {
            label: torch.tensor([float(label == other) for other in old])
            if label in old
            else self.before[[each == label for each in given]].mean(0)
            for label in sorted({label for label in given if label})
        }
        if len(mixtures) < 2:
            raise InputError(
                "the speakers that are left for training have only one label; add more"
            )
        labels = sorted(mixtures, key=lambda label: -mixtures[label][NEUTRAL])
        return labels, torch.stack([mixtures[label] for label in labels])

    def _predict(self, model: _Model, voice_projection: nn.Linear) -> Tensor:
        """Each turn's probabilities, in the calls as they were spoken."""
        data = self._data
        projected = voice_projection(data.voices[:1]).detach()
        no_targets = torch.full((len(data.turns),), UNLABELLED)
        calls = [data.dialogue(rows, projected, no_targets) for rows in data.calls]
        return predict(model, calls).softmax(1)
