"""Train the paper's DialogueRNN from nothing on any features, and score it. It makes no bundle."""

import math
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from streamer.bundle import load_bundle
from streamer.errors import InputError
from streamer.inference import open_network
from streamer.training import progress
from streamer.training.dialogue_rnn import DialogueRNN, PaperCell
from streamer.training.labelled import DIMENSIONS, LabelledTurn, by_call
from streamer.training.measuring import measure_calls
from streamer.training.recipe import TextTuningRecipe, Variant
from streamer.training.text_cnn import cnn_features
from streamer.training.text_encoder import tune_on
from streamer.training.trainer import (
    Dialogue,
    fit,
    label_scores,
    number_parties,
    predict,
    rows_by_call,
    split_turns,
)
from streamer.words.text_encoder import TextEncoder

_WIDTH, _BATCH, _RATE, _CHECKS = 100, 32, 1e-3, 5


class Outcome(NamedTuple):
    """Of the turns of one split's calls, in order."""

    turns: list[LabelledTurn]
    outputs: Tensor
    targets: Tensor


class Study:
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
            places = {label: place for place, label in enumerate(self.labels)}
            self._targets = torch.tensor([places.get(turn.label or "", -1) for turn in self.turns])
            self._known = self._targets >= 0
        self._training = torch.where(self._known & torch.from_numpy(self._splits == "train"))[0]
        if not len(self._training):
            raise InputError(
                f"no training turn has a {' or '.join(DIMENSIONS) if regress else 'label'}"
            )
        self._outputs = len(self.labels or DIMENSIONS)

    def features(self, kinds: Sequence[str], model: str, cache: Path) -> Tensor:
        """Side by side, each scaled by the training turns."""
        joined = torch.cat([self._features(kind, model, cache).float() for kind in kinds], 1)
        training = joined[self._training]
        return (joined - training.mean(0)) / (training.std(0, correction=0) + 1e-3)

    def run(
        self, features: Tensor, variant: Variant, steps: int, seed: int, *, context: bool = True
    ) -> dict[str, Outcome]:
        """Fit, keeping the weights that do best on `dev` if there is one. Give the other splits."""
        torch.manual_seed(seed)
        faces = self._faces() if variant.listener and context else None
        visual = 0 if faces is None else faces.shape[2]
        cell = PaperCell(features.shape[1], _WIDTH, self._outputs, variant, visual)
        network, rng = DialogueRNN(cell, self._outputs), np.random.default_rng(seed)
        calls = rows_by_call(self._calls)

        def dialogues(split: str) -> tuple[list[Dialogue], list[np.ndarray]]:
            wanted = torch.from_numpy(self._splits == split) & self._known
            hidden = -1 if self.labels else math.nan
            targets = torch.where(wanted if self.labels else wanted[:, None], self._targets, hidden)
            chosen = [rows for rows in calls if wanted[rows].any()]
            chosen = chosen if context else [row for rows in chosen for row in rows[:, None]]
            return [
                Dialogue(
                    (features[rows],),
                    number_parties(self.turns[row].person for row in rows),
                    targets[rows],
                    None if faces is None else faces[rows],
                )
                for rows in chosen
            ], chosen

        def outcome(split: str) -> Outcome:
            own, rows = parts[split]
            turns = [self.turns[row] for row in np.concatenate(rows)]
            return Outcome(turns, predict(network, own), torch.cat([each.targets for each in own]))

        def merit() -> float:
            scores = self.scores(outcome("dev"))
            return scores["weighted_f1"] if self.labels else -sum(s["mae"] for s in scores.values())

        parts = {split: part for split in ("train", "dev", "test") if (part := dialogues(split))[0]}
        size = _BATCH if context else round(_BATCH * len(self.turns) / len(calls))
        batches = _batches(parts.pop("train")[0], size, rng)
        fit(network, batches, steps, _RATE, merit if "dev" in parts else None, _CHECKS)
        return {split: outcome(split) for split in parts}

    def scores(self, outcome: Outcome) -> dict[str, Any]:
        _, outputs, targets = outcome
        if self.labels:
            known = targets >= 0
            return label_scores(targets[known].tolist(), outputs[known].argmax(1).tolist())
        scores = {}
        for name, said, truth in zip(DIMENSIONS, outputs.T, targets.T, strict=True):
            if (known := ~truth.isnan()).any():
                pair = torch.stack((said[known], truth[known]))
                error, r = (pair[0] - pair[1]).abs().mean(), pair.corrcoef()[0, 1].nan_to_num()
                scores[name] = {"mae": round(float(error), 4), "r": round(float(r), 3)}
        return scores

    def rows(self, outcome: Outcome) -> Iterator[dict[str, Any]]:
        """Each turn's answer, in the form that `decode` takes."""
        outputs = outcome.outputs.softmax(1) if self.labels else outcome.outputs
        for turn, values in zip(outcome.turns, outputs.tolist(), strict=True):
            named = dict(zip(self.labels or DIMENSIONS, values, strict=True))
            answer = {"label": turn.label, "probabilities": named} if self.labels else named
            yield {"call": turn.call, "speaker": turn.speaker, **answer}

    def _features(self, kind: str, model: str, cache: Path) -> Tensor:
        texts = [turn.text for turn in self.turns]
        if kind == "files":
            return self._arrays([turn.features for turn in self.turns], "features", 1)
        if kind in ("voice", "words"):
            measured = measure_calls(load_bundle(model), self._calls, 1)
            if kind == "voice":
                return _stack([m.voices[0].vector if m.voices else None for m in measured], "audio")
            return _stack([each.words for each in measured], "text")
        if not any(texts):
            raise InputError(f"the features {kind!r} need text, and no turn has any")
        if kind == "cnn":
            return cnn_features(texts, self._targets, self._training, self._outputs)
        if not self.labels:
            raise InputError(f"{kind} can be tuned only on labels; use words or cnn for regression")
        shares = np.eye(len(self.labels), dtype=np.float32)
        examples = [(texts[row], shares[self._targets[row]]) for row in self._training]
        path = tune_on(
            examples, TextTuningRecipe(kind, epochs=2, rate=5e-5, frozen_layers=4), cache
        )
        if not (saved := cache / f"read-{progress.digest(path.name, texts)}.pt").exists():
            reader = TextEncoder(lambda: open_network(str(path)))
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                vectors = [*progress.show(pool.map(reader.read, texts), "Features", len(texts))]
            progress.save(_stack(vectors, "text"), saved)
        return torch.load(saved)

    def _faces(self) -> Tensor | None:
        paths = [turn.faces for turn in self.turns]
        if not any(paths):
            return None
        faces = self._arrays(paths, "faces", 2)
        if faces.shape[1] < (most := max(len({t.person for t in call}) for call in self._calls)):
            raise InputError(f"faces need a row for each party, and a call has {most}")
        return faces

    def _arrays(self, paths: Sequence[Path | None], column: str, dimensions: int) -> Tensor:
        arrays: list[np.ndarray | None] = []
        shape = None
        for turn, path in zip(self.turns, paths, strict=True):
            try:
                array = np.load(path).astype(np.float32) if path else None
            except (OSError, ValueError, EOFError, AttributeError):
                raise InputError(f"{turn.where}: {path} is not a .npy file of numbers") from None
            if array is not None:
                shape = shape or array.shape
                if (array.ndim, array.shape) != (dimensions, shape) or not np.isfinite(array).all():
                    raise InputError(
                        f"{turn.where}: all {column} must be finite, and of one shape with "
                        f"{dimensions} dimension(s)"
                    )
            arrays.append(array)
        return _stack(arrays, column)


def _stack(arrays: Sequence[np.ndarray | None], what: str) -> Tensor:
    """A turn with none gets zeros."""
    if (first := next((array for array in arrays if array is not None), None)) is None:
        raise InputError(f"no turn has {what}")
    return torch.from_numpy(np.stack([0 * first if a is None else a for a in arrays]))


def _batches(
    dialogues: list[Dialogue], size: int, rng: np.random.Generator
) -> Iterator[list[Dialogue]]:
    """Of about one length, since a batch costs what its longest dialogue does."""
    lengths = np.array([len(dialogue.party) for dialogue in dialogues])
    while True:
        order = np.argsort(lengths * rng.uniform(0.5, 1.5, len(lengths)))
        for start in rng.permutation(range(0, len(order), size)):
            yield [dialogues[index] for index in order[start : start + size]]
