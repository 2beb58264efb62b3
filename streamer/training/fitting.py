"""Fit the cell on freshly composed dialogues."""

from pathlib import Path

import numpy as np
import torch
from torch import nn

from streamer.training import progress
from streamer.training.composer import Composer
from streamer.training.network import Cell, Dialogues
from streamer.training.recipe import CellRecipe, Variant

_TURNS_A_BATCH = 1000
# Most of the difficulty is in a speaker's first turns, and long dialogues are slow to unroll.
_LENGTHS, _LENGTH_CHANCES = (2, 6, 14, 24, 60, 200), (0.05, 0.2, 0.45, 0.2, 0.08, 0.02)
_FILTER_RATE = 6  # times the networks': the filter's few parameters have far to go
_WARM_UP = 0.08


def fit_cell(composer: Composer, recipe: CellRecipe, seed: int, checkpoint: Path) -> Cell:
    torch.manual_seed(seed)
    cell = Cell(composer.patterns, recipe.width, Variant(party_state=recipe.party_state))
    networks = [p for name, p in cell.named_parameters() if not name.startswith("filter.")]
    optimiser = torch.optim.AdamW(
        [
            {"params": networks, "weight_decay": 0.1},
            {"params": cell.filter.parameters(), "weight_decay": 0},
        ]
    )
    parts: dict[str, progress.Stateful] = {"cell": cell, "optimiser": optimiser}
    for step in progress.resumable_steps("DialogueRNN", recipe.steps, seed, checkpoint, parts):
        done = step / recipe.steps
        for group, factor in zip(optimiser.param_groups, (1, _FILTER_RATE), strict=True):
            group["lr"] = factor * recipe.rate * min(1, 0.1 + done / _WARM_UP) * (1 - done)
        rng = np.random.default_rng((seed, step))
        turns = int(rng.choice(_LENGTHS, p=_LENGTH_CHANCES))
        dialogues = composer.compose(rng, min(128, _TURNS_A_BATCH // turns), turns)
        loss = -(cell.score(dialogues) * dialogues.targets).sum() / _TURNS_A_BATCH
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(cell.parameters(), 1.0)
        optimiser.step()
    return cell.eval()


def count_shifts(dialogues: Dialogues) -> float:
    """The share of scored turns whose label differs from their speaker's last."""
    changes = []
    labels, scored = dialogues.targets.argmax(2), dialogues.heard[..., 0] > 0
    for row, parties, heard in zip(labels, dialogues.party, scored, strict=True):
        changes += [row[heard & (parties == party)].diff() != 0 for party in parties.unique()]
    return float(torch.cat(changes).float().mean())
