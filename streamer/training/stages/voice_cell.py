"""Train the cell on voices alone, from synthetic dialogues that are drawn anew at each step."""

import numpy as np
import torch
from torch import Tensor

from streamer.training.data.synthesis import DialogueSynthesiser
from streamer.training.nets.cell import Cell
from streamer.training.optimisation import (
    Checkpoint,
    ParameterGroup,
    Schedule,
    optimise,
    parameters_of,
)
from streamer.training.recipe import CellRecipe, Variant

_TURNS_A_BATCH, _MAX_DIALOGUES = 1000, 128
# Most of the difficulty is in a speaker's first turns, and long dialogues are slow to unroll.
_LENGTHS, _LENGTH_PROBABILITIES = (2, 6, 14, 24, 60, 200), (0.05, 0.2, 0.45, 0.2, 0.08, 0.02)
_FILTER_RATE = 6  # times the networks': the filter's few parameters have far to go
_SCHEDULE = Schedule(warm_up=0.08, start=0.1)


def train_cell(
    synthesiser: DialogueSynthesiser, recipe: CellRecipe, checkpoint: Checkpoint
) -> Cell:
    torch.manual_seed(checkpoint.seed)
    variant = Variant(party_state=recipe.party_state, recurrent=recipe.recurrent)
    cell = Cell(synthesiser.emotion_offsets, recipe.width, variant)
    if (means := synthesiser.style_means) is not None:
        cell.filter.expect_styles(*means)

    def loss(step: int) -> Tensor:
        rng = np.random.default_rng((checkpoint.seed, step))
        turns = int(rng.choice(_LENGTHS, p=_LENGTH_PROBABILITIES))
        batch = synthesiser.draw(rng, min(_MAX_DIALOGUES, _TURNS_A_BATCH // turns), turns)
        return -(cell.unroll(batch).outputs * batch.targets).sum() / _TURNS_A_BATCH

    networks = parameters_of(cell.rnn, cell.voice)
    groups = (
        ParameterGroup(networks, recipe.rate, _SCHEDULE, weight_decay=0.1),
        ParameterGroup(
            cell.filter.parameters(), _FILTER_RATE * recipe.rate, _SCHEDULE, weight_decay=0
        ),
    )
    optimise(
        cell,
        groups,
        loss,
        recipe.steps,
        title="DialogueRNN",
        max_gradient_norm=1.0,
        checkpoint=checkpoint,
    )
    return cell
