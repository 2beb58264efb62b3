"""Train a cell that knows voices on scripted dialogues, so that it weighs voice and words together.

Without words it must stay as it was, so it also learns to imitate its earlier self.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from streamer.errors import InputError
from streamer.inference import open_network
from streamer.training.data.batches import TEXT_FEATURES, Batch, TurnInputs, concatenate
from streamer.training.data.scripted import ScriptSampler
from streamer.training.data.synthesis import DialogueSynthesiser
from streamer.training.data.texts import TONES, read_scripts
from streamer.training.nets.cell import Cell
from streamer.training.nets.layers import fixed_linear
from streamer.training.nets.live_step import LiveStep
from streamer.training.optimisation import ParameterGroup, Schedule, optimise, parameters_of
from streamer.training.recipe import ScriptRecipe
from streamer.words.text_encoder import TextEncoder

_LENGTHS, _LENGTH_PROBABILITIES = (12, 28, 90), (0.3, 0.62, 0.08)
_SCRIPT_TURNS, _IMITATED_TURNS = 1200, 800  # in a batch
_REUSE = 15  # those are drawn once, and each is used about so many times
_VOICE_WEIGHT = 3.0  # of imitation, in the loss
_EMBEDDING_RATE = 5  # times the networks': they start at zero
_LEAST_SHARE = 0.002  # of a label that the recipe does not give a tone
_SCHEDULE = Schedule(warm_up=0.08, start=0.1)


def train_on_scripts(
    step: LiveStep,
    encoder: Path,
    voices: DialogueSynthesiser,
    shares: Tensor,
    recipe: ScriptRecipe,
    seed: int,
) -> None:
    """Train `step` in place. `shares` is from `tone_shares`."""
    torch.manual_seed(seed)
    text_encoder, cell = TextEncoder(lambda: open_network(str(encoder))), step.cell
    # The encoder's output begins with its classes' logits.
    select = torch.eye(TEXT_FEATURES, len(text_encoder.encode("")))
    step.text_projection = fixed_linear(select, torch.zeros(TEXT_FEATURES))
    scripts = ScriptSampler(
        read_scripts(),
        lambda text: text_encoder.encode(text)[:TEXT_FEATURES],
        shares.numpy(),
        voices,
        recipe,
    )
    cell.requires_grad_(False).eval()
    cell.text.tone_label_logits.copy_(shares.log())
    rng = np.random.default_rng(seed)
    imitated = {n: _voice_dialogues(cell, voices, scripts, recipe, rng, n) for n in _LENGTHS}

    def loss(_: int) -> Tensor:
        turns = int(rng.choice(_LENGTHS, p=_LENGTH_PROBABILITIES))
        picks = rng.choice(len(imitated[turns].party), _IMITATED_TURNS // turns, replace=False)
        scripted = scripts.draw(rng, _SCRIPT_TURNS // turns, turns)
        batch = concatenate([scripted, imitated[turns].map(lambda tensor: tensor[picks])])
        return -(cell.unroll(batch).outputs * batch.targets).sum() / _SCRIPT_TURNS

    networks = parameters_of(
        cell.rnn, cell.voice.embedding, cell.voice.correction, cell.text.correction
    )
    networks += cell.joint.correction.parameters()
    embeddings = parameters_of(cell.text.embedding, cell.joint.embedding)
    groups = (
        ParameterGroup(networks, recipe.rate, _SCHEDULE, weight_decay=0.1),
        ParameterGroup(embeddings, _EMBEDDING_RATE * recipe.rate, _SCHEDULE),
    )
    optimise(cell, groups, loss, recipe.steps, title="Words", max_gradient_norm=1.0)


def _voice_dialogues(
    cell: Cell,
    voices: DialogueSynthesiser,
    scripts: ScriptSampler,
    recipe: ScriptRecipe,
    rng: np.random.Generator,
    turns: int,
) -> Batch[TurnInputs]:
    """Voices with plain words and with none. The targets are the cell's outputs for the voices."""
    count = max(1, recipe.steps // _REUSE) * _IMITATED_TURNS // turns
    plain = voices.draw(rng, count // 2, turns, callers=False)
    plain = plain._replace(inputs=scripts.add_plain_words(rng, plain.inputs))
    batch = concatenate([plain, voices.draw(rng, count, turns)])
    inputs = batch.inputs
    wordless = batch._replace(inputs=inputs._replace(text_mask=0 * inputs.text_mask))
    weights = inputs.voice_mask * torch.where(inputs.text_mask > 0, recipe.plain, _VOICE_WEIGHT)
    return batch._replace(targets=weights * cell.unroll(wordless).outputs.exp())


def tone_shares(tones: Mapping[str, Mapping[str, float]], labels: Sequence[str]) -> Tensor:
    """A recipe's `tones` as (tones, labels), with rows that sum to one."""
    if set(tones) != set(TONES) or any(set(shares) - set(labels) for shares in tones.values()):
        raise InputError(f"`tones` needs shares of the recipe's labels for: {', '.join(TONES)}")
    shares = torch.tensor([[tones[t].get(label, _LEAST_SHARE) for label in labels] for t in TONES])
    return shares / shares.sum(1, keepdim=True)
