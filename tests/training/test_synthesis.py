"""Synthetic training dialogues, and the cell's training on them."""

import numpy as np
import pytest
import torch

from streamer.training.data.recordings import Recording
from streamer.training.data.synthesis import DialogueSynthesiser, shift_rate
from streamer.training.optimisation import Checkpoint
from streamer.training.recipe import CellRecipe, DialogueRecipe
from streamer.training.stages.voice_cell import train_cell


@pytest.fixture(scope="module")
def synthesiser():
    rng, recordings = np.random.default_rng(0), []
    for speaker in range(12):
        label = np.arange(30) % 3 if speaker < 6 else np.full(30, -1)
        pattern = 2 * np.eye(3)[label.clip(0)]
        vectors, cues = pattern + rng.normal(size=(30, 3)), rng.uniform(0.3, 3, (30, 3))
        rest = np.arange(30), np.full(30, 9.0), rng.random(30) < 0.2, label
        recordings.append(Recording(vectors, cues, *rest, str(speaker), "c"))
    return DialogueSynthesiser(recordings, {"calm": 0, "glad": 1, "cross": -1}, DialogueRecipe())


def test_synthetic_dialogues_have_every_kind_of_caller(synthesiser):
    dialogues, sequences = synthesiser.draw(np.random.default_rng(0), 400, 40), set()
    assert {len(parties.unique()) for parties in dialogues.party} == {1, 2, 3, 4, 5}
    unscored = dialogues.inputs.voice_mask[..., 0] == 0
    assert unscored.any()
    assert not dialogues.inputs.voice_features[unscored].any()
    assert not dialogues.targets[unscored].any()
    for labels, parties in zip(dialogues.targets.argmax(2), dialogues.party, strict=True):
        sequences.add(tuple(labels[parties == 0].unique_consecutive().tolist()))
    assert {(0,), (2,), (0, 2), (2, 0)} < sequences
    assert 0.05 < shift_rate(dialogues) < 0.5


def test_a_resumed_training_equals_an_unbroken_one(synthesiser, tmp_path, monkeypatch):
    def train(name):
        checkpoint = Checkpoint(tmp_path / name, seed=1, every=2)
        return train_cell(synthesiser, CellRecipe(width=4, steps=5), checkpoint).state_dict()

    unbroken, draw, batches = train("a.pt"), synthesiser.draw, []

    def stop_once(*arguments):
        batches.append(1)
        if len(batches) == 4:
            raise KeyboardInterrupt
        return draw(*arguments)

    monkeypatch.setattr(synthesiser, "draw", stop_once)
    with pytest.raises(KeyboardInterrupt):
        train("b.pt")
    resumed = train("b.pt")
    assert len(batches) == 4 + 3
    assert all(torch.equal(unbroken[name], resumed[name]) for name in unbroken)
