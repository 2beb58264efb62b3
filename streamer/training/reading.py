"""Teach a cell that knows voices to take words too. With no words, it stays exactly as it was."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from streamer.dialogue.cell import LONG_PAUSE_S
from streamer.errors import InputError
from streamer.inference import open_network, shipped_folder
from streamer.training import progress
from streamer.training.network import Cell, Dialogues, LiveStep
from streamer.training.projection import linear
from streamer.training.texts import TONES, read_dialogues
from streamer.words.text_encoder import TextEncoder

_STEPS, _BATCH = 100, 32
_USUAL_CUES = (-30.0, 2.0, 30.0)
_TEMPER = 0.7  # the encoder is too sure of sentences unlike its own
_WARINESS = (2.0, 3.0)  # chosen so that ordinary `dev` speech stays neutral
_LEAST_SHARE = 0.002


def teach_words(
    step: LiveStep, encoder: Path, labels: Sequence[str], tones: Mapping[str, Mapping[str, float]]
) -> None:
    """`tones` gives each tone's shares of the labels."""
    if set(tones) != set(TONES) or any(set(shares) - set(labels) for shares in tones.values()):
        raise InputError(f"`tones` needs shares of the recipe's labels for: {', '.join(TONES)}")
    torch.manual_seed(0)
    reader, cell = TextEncoder(lambda: open_network(str(encoder))), step.cell
    meanings = torch.tensor(
        [[tones[t].get(label, _LEAST_SHARE) for label in labels] for t in TONES]
    )
    meanings /= meanings.sum(1, keepdim=True)
    written = _read_held_out(reader, meanings)
    step.tone = linear(
        _TEMPER * torch.eye(len(TONES), len(reader.encode(""))), torch.zeros(len(TONES))
    )
    voice_alone = copy.deepcopy(cell).requires_grad_(False)
    cell.requires_grad_(False).meanings.copy_(meanings.log())
    learners = nn.ModuleList((cell.mention, cell.interpret)).requires_grad_().train()
    groups: list[dict[str, Any]] = [
        {"params": learners.parameters()},
        {"params": [cell.persist.requires_grad_()]},
    ]
    optimiser = torch.optim.AdamW(groups, weight_decay=0)
    optimiser.param_groups[0]["weight_decay"] = 10
    rng = np.random.default_rng(0)
    for number in progress.show(range(_STEPS), "Words", _STEPS):
        for group, rate in zip(optimiser.param_groups, (1e-3, 0.15), strict=True):
            group["lr"] = rate * (1 - number / _STEPS)
        picks = torch.from_numpy(rng.integers(len(written.party), size=_BATCH))
        batch = _add_voices(Dialogues(*(part[picks] for part in written)), cell)
        # The target is what the voice says, and what the words say where the voice is level.
        voice = voice_alone.score(batch._replace(read=0 * batch.read)).exp()
        level = 1 - batch.heard * (1 - voice[..., :1])
        stirred = batch.heard * nn.functional.pad(voice[..., 1:], (1, 0))
        targets = batch.read * (level * batch.targets + stirred)
        optimiser.zero_grad()
        (-(targets * cell.score(batch)).sum() / batch.read.sum()).backward()
        optimiser.step()
    cell.eval().wariness.copy_(torch.tensor(_WARINESS))


def _read_held_out(reader: TextEncoder, meanings: Tensor) -> Dialogues:
    """The dialogues that the text encoder has not met, so that its errors are those of new text."""
    rows = []
    for call in read_dialogues(shipped_folder() / "dialogues", held_out=True):
        logits = np.array([reader.encode(each.text)[: len(TONES)] for each in call])
        agent = torch.tensor([each.speaker == "agent" for each in call])
        targets = torch.from_numpy(np.array([each.tones for each in call])) @ meanings
        rows.append(
            (_TEMPER * torch.from_numpy(logits), (~agent).float()[:, None], agent.long(), targets)
        )
    tones, read, party, targets = (pad_sequence([*part], True) for part in zip(*rows, strict=True))
    return Dialogues(read, read, LONG_PAUSE_S + 0 * read, read, tones, read, party, targets)


def _add_voices(batch: Dialogues, cell: Cell) -> Dialogues:
    """Half of the calls get voices, drawn from the cell's own picture of them."""
    size, turns = batch.party.shape
    patterns = cell.filter.patterns[-1]
    labels = torch.randint(len(patterns), (size, 1)) * (torch.rand(size, turns).cumsum(1) % 6 > 4)
    noise = 0.7 * (torch.randn(size, 1, patterns.shape[1]) + torch.randn_like(patterns[labels]))
    heard = batch.read * (torch.rand(size, 1, 1) < 0.5)
    cues = heard * torch.tensor(_USUAL_CUES)
    return batch._replace(features=heard * (patterns[labels] + noise), cues=cues, heard=heard)
