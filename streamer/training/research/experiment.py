"""Train the paper's DialogueRNN from nothing on any features, and score it."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from streamer.errors import InputError
from streamer.evaluation.labelled import DIMENSIONS, LabelledTurn, by_call
from streamer.evaluation.metrics import label_scores
from streamer.training.data.batches import UNLABELLED, Dialogue, number_parties
from streamer.training.data.splits import rows_by_call, split_turns
from streamer.training.nets.dialogue_model import DialogueModel
from streamer.training.optimisation import Validation
from streamer.training.recipe import Variant
from streamer.training.research.features import bundle_features, file_features, fine_tuned_features
from streamer.training.research.paper_cell import PaperCell, PaperInputs
from streamer.training.research.text_cnn import cnn_features
from streamer.training.stages.supervised import predict, train_on_dialogues

_WIDTH, _BATCH, _RATE, _VALIDATIONS = 100, 32, 1e-3, 5


class Predictions(NamedTuple):
    """For the turns of one split's calls, in order."""

    turns: list[LabelledTurn]
    outputs: Tensor
    targets: Tensor


class _Split(NamedTuple):
    turns: list[LabelledTurn]
    dialogues: list[Dialogue[PaperInputs]]

    def predict(self, model: DialogueModel[PaperInputs]) -> Predictions:
        targets = torch.cat([dialogue.targets for dialogue in self.dialogues])
        return Predictions(self.turns, predict(model, self.dialogues), targets)


class Experiment:
    """Classification of a corpus's labels, or regression of its `DIMENSIONS`."""

    def __init__(self, turns: Sequence[LabelledTurn], *, regress: bool, seed: int = 0) -> None:
        self._calls = by_call(turns)
        self.turns = [turn for call in self._calls for turn in call]
        self._splits = np.array(split_turns(self.turns, seed))
        self.labels = [] if regress else sorted({turn.label for turn in turns if turn.label})
        if regress:
            unknown = (math.nan,) * len(DIMENSIONS)
            self._targets = torch.tensor([turn.values or unknown for turn in self.turns])
            self._known = ~self._targets.isnan().all(1)
        else:
            indices = {None: UNLABELLED} | {label: n for n, label in enumerate(self.labels)}
            self._targets = torch.tensor([indices[turn.label or None] for turn in self.turns])
            self._known = self._targets != UNLABELLED
        self._training = torch.where(self._known_in("train"))[0]
        if not len(self._training):
            raise InputError(
                f"no training turn has a {' or '.join(DIMENSIONS) if regress else 'label'}"
            )
        self._outputs = len(self.labels or DIMENSIONS)

    def features(self, kinds: Sequence[str], model: str, cache: Path) -> Tensor:
        """These kinds side by side, standardised by the training turns."""
        joined = torch.cat([self._features(kind, model, cache).float() for kind in kinds], 1)
        training = joined[self._training]
        return (joined - training.mean(0)) / (training.std(0, correction=0) + 1e-3)

    def run(
        self, features: Tensor, variant: Variant, steps: int, seed: int, *, context: bool = True
    ) -> dict[str, Predictions]:
        """Train, keeping the weights that do best on `dev` if there is one. Give the other splits.

        With no `context`, each turn is a dialogue of its own.
        """
        torch.manual_seed(seed)
        faces = self._faces() if variant.listener and context else None
        face_size = 0 if faces is None else faces.shape[2]
        cell = PaperCell(features.shape[1], _WIDTH, self._outputs, variant, face_size)
        model = DialogueModel(cell, self._outputs)
        splits = {
            name: self._split(name, features, faces, context)
            for name in ("train", "dev", "test")
            if self._known_in(name).any()
        }

        def dev_metric() -> float:
            scores = self.scores(splits["dev"].predict(model))
            return scores["weighted_f1"] if self.labels else -sum(s["mae"] for s in scores.values())

        size = _BATCH if context else round(_BATCH * len(self.turns) / len(self._calls))
        batches = _batches(splits.pop("train").dialogues, size, np.random.default_rng(seed))
        validation = Validation(dev_metric, _VALIDATIONS) if "dev" in splits else None
        train_on_dialogues(model, batches, steps, _RATE, validation=validation)
        return {name: split.predict(model) for name, split in splits.items()}

    def scores(self, predictions: Predictions) -> dict[str, Any]:
        _, outputs, targets = predictions
        if self.labels:
            known = targets != UNLABELLED
            return label_scores(targets[known].tolist(), outputs[known].argmax(1).tolist())
        scores = {}
        for name, predicted, truth in zip(DIMENSIONS, outputs.T, targets.T, strict=True):
            if (known := ~truth.isnan()).any():
                pair = torch.stack((predicted[known], truth[known]))
                error, r = (pair[0] - pair[1]).abs().mean(), pair.corrcoef()[0, 1].nan_to_num()
                scores[name] = {"mae": round(float(error), 4), "r": round(float(r), 3)}
        return scores

    def rows(self, predictions: Predictions) -> Iterator[dict[str, Any]]:
        """Each turn's prediction, in the form that `decode` takes."""
        outputs = predictions.outputs.softmax(1) if self.labels else predictions.outputs
        for turn, values in zip(predictions.turns, outputs.tolist(), strict=True):
            named = dict(zip(self.labels or DIMENSIONS, values, strict=True))
            fields = {"label": turn.label, "probabilities": named} if self.labels else named
            yield {"call": turn.call, "speaker": turn.speaker, **fields}

    def _known_in(self, split: str) -> Tensor:
        """For each turn, whether it is in this split and has a target."""
        return torch.from_numpy(self._splits == split) & self._known

    def _split(self, name: str, features: Tensor, faces: Tensor | None, context: bool) -> _Split:
        """The calls that have targets in this split. Their other turns are only context."""
        own = self._known_in(name)
        if self.labels:
            targets = self._targets.where(own, UNLABELLED)
        else:
            targets = self._targets.where(own[:, None], math.nan)
        calls = [rows for rows in rows_by_call(self._calls) if own[rows].any()]
        all_rows = np.concatenate(calls)
        dialogues = [
            Dialogue(
                PaperInputs(features[rows]),
                number_parties(self.turns[row].person for row in rows),
                targets[rows],
                None if faces is None else faces[rows],
            )
            for rows in (calls if context else all_rows[:, None])
        ]
        return _Split([self.turns[row] for row in all_rows], dialogues)

    def _features(self, kind: str, model: str, cache: Path) -> Tensor:
        if kind == "files":
            return file_features(self.turns, "features", dimensions=1)
        if kind in ("voice", "words"):
            return bundle_features(model, self._calls, kind)
        if not any(texts := [turn.text for turn in self.turns]):
            raise InputError(f"the features {kind!r} need text, and no turn has any")
        if kind == "cnn":
            return cnn_features(texts, self._targets, self._training, self._outputs)
        if not self.labels:
            raise InputError(f"{kind} can be tuned only on labels; use words or cnn for regression")
        one_hot = np.eye(len(self.labels), dtype=np.float32)
        examples = [(texts[row], one_hot[self._targets[row]]) for row in self._training]
        return fine_tuned_features(kind, examples, texts, cache)

    def _faces(self) -> Tensor | None:
        if not any(turn.faces for turn in self.turns):
            return None
        faces = file_features(self.turns, "faces", dimensions=2)
        if faces.shape[1] < (most := max(len({t.person for t in call}) for call in self._calls)):
            raise InputError(f"faces need a row for each party, and a call has {most}")
        return faces


def _batches(
    dialogues: list[Dialogue[PaperInputs]], size: int, rng: np.random.Generator
) -> Iterator[list[Dialogue[PaperInputs]]]:
    """Dialogues of about one length, since a batch costs what its longest does."""
    lengths = np.array([len(dialogue.party) for dialogue in dialogues])
    while True:
        order = np.argsort(lengths * rng.uniform(0.5, 1.5, len(lengths)))
        for start in rng.permutation(range(0, len(order), size)):
            yield [dialogues[index] for index in order[start : start + size]]
