"""Train the text branch of a cell that knows voices. With no words, the cell stays as it was."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from streamer.dialogue.cell import LONG_PAUSE_S
from streamer.errors import InputError
from streamer.inference import open_network
from streamer.training.data.batches import CUES, Batch, Dialogue, TurnInputs, collate
from streamer.training.data.texts import TONES, Sentence, read_dialogues
from streamer.training.nets.cell import Cell
from streamer.training.nets.layers import fixed_linear
from streamer.training.nets.live_step import LiveStep
from streamer.training.optimisation import ParameterGroup, optimise, parameters_of
from streamer.words.text_encoder import TextEncoder

_STEPS, _BATCH = 100, 32
_USUAL_CUES = (-30.0, 2.0, 30.0)
_TONE_SCALE = 0.7  # on its logits: the text encoder is too sure of sentences unlike its own
_TRANSCRIPT_CALIBRATION = (2.0, 3.0)  # chosen so that ordinary `dev` speech stays neutral
_LEAST_SHARE = 0.002  # of a label that the recipe does not give a tone


def train_text_branch(
    step: LiveStep, encoder: Path, labels: Sequence[str], tones: Mapping[str, Mapping[str, float]]
) -> None:
    """Train `step` in place. `tones` gives each tone's shares of the labels."""
    if set(tones) != set(TONES) or any(set(shares) - set(labels) for shares in tones.values()):
        raise InputError(f"`tones` needs shares of the recipe's labels for: {', '.join(TONES)}")
    torch.manual_seed(0)
    text_encoder, cell = TextEncoder(lambda: open_network(str(encoder))), step.cell
    shares = torch.tensor([[tones[t].get(label, _LEAST_SHARE) for label in labels] for t in TONES])
    shares /= shares.sum(1, keepdim=True)
    # The text encoder has not met these, so its errors are those of new text.
    held_out = read_dialogues(held_out=True)
    chats = collate([_chat(chat, text_encoder, shares, cell) for chat in held_out])

    # The encoder's output begins with the tones' logits.
    select_tones = torch.eye(len(TONES), len(text_encoder.encode("")))
    step.text_projection = fixed_linear(_TONE_SCALE * select_tones, torch.zeros(len(TONES)))
    cell.requires_grad_(False).eval()
    cell.text.tone_label_logits.copy_(shares.log())
    voice_cell, rng = copy.deepcopy(cell), np.random.default_rng(0)

    def loss(_: int) -> Tensor:
        picks = torch.from_numpy(rng.integers(len(chats.party), size=_BATCH))
        batch = _add_voices(chats.map(lambda tensor: tensor[picks]), cell)
        targets = _fused_targets(batch, voice_cell)
        return -(targets * cell.unroll(batch).outputs).sum() / batch.inputs.text_mask.sum()

    networks = parameters_of(cell.text.embedding, cell.text.correction)
    groups = (
        ParameterGroup(networks, 1e-3, weight_decay=10),
        ParameterGroup([cell.text.persistence], 0.15, weight_decay=0),
    )
    optimise(cell.text, groups, loss, _STEPS, title="Words")
    cell.fusion.transcript_calibration.copy_(torch.tensor(_TRANSCRIPT_CALIBRATION))


def _chat(
    sentences: Sequence[Sentence], text_encoder: TextEncoder, shares: Tensor, cell: Cell
) -> Dialogue[TurnInputs]:
    """A dialogue with no voices, in which only the customer's words are read."""
    turns = len(sentences)
    logits = np.array([text_encoder.encode(each.text)[: len(TONES)] for each in sentences])
    is_agent = torch.tensor([each.speaker == "agent" for each in sentences])
    inputs = TurnInputs(
        voice_features=torch.zeros(turns, cell.layout.features),
        cues=torch.zeros(turns, CUES),
        pause=torch.full((turns, 1), LONG_PAUSE_S),
        voice_mask=torch.zeros(turns, 1),
        text_features=_TONE_SCALE * torch.from_numpy(logits),
        text_mask=(~is_agent).float()[:, None],
    )
    targets = torch.from_numpy(np.array([each.tones for each in sentences])) @ shares
    return Dialogue(inputs, is_agent.long(), targets)


def _add_voices(batch: Batch[TurnInputs], cell: Cell) -> Batch[TurnInputs]:
    """Give half of the dialogues voices, sampled from the baseline filter's own model of them."""
    size, turns = batch.party.shape
    offsets = cell.filter.offsets[-1]
    # Each has one emotion, for about a third of its turns, in runs of about four.
    labels = torch.randint(len(offsets), (size, 1)) * (torch.rand(size, turns).cumsum(1) % 6 > 4)
    noise = 0.7 * (torch.randn(size, 1, offsets.shape[1]) + torch.randn_like(offsets[labels]))
    mask = batch.inputs.text_mask * (torch.rand(size, 1, 1) < 0.5)
    inputs = batch.inputs._replace(
        voice_features=mask * (offsets[labels] + noise),
        cues=mask * torch.tensor(_USUAL_CUES),
        voice_mask=mask,
    )
    return batch._replace(inputs=inputs)


def _fused_targets(batch: Batch[TurnInputs], voice_cell: Cell) -> Tensor:
    """The emotions that the voice alone shows; and the words' labels, as far as it is neutral."""
    inputs = batch.inputs
    no_words = inputs._replace(text_mask=torch.zeros_like(inputs.text_mask))
    voice = voice_cell.unroll(batch._replace(inputs=no_words)).outputs.exp()
    neutral = 1 - inputs.voice_mask * (1 - voice[..., :1])
    emotions = inputs.voice_mask * functional.pad(voice[..., 1:], (1, 0))
    return inputs.text_mask * (neutral * batch.targets + emotions)
