"""Write trained networks as a bundle, and read a bundle's weights back to train on."""

import hashlib
import shutil
from pathlib import Path
from typing import NamedTuple

import msgspec
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from streamer import bundle
from streamer.dialogue.decoder import DecoderSettings
from streamer.errors import BundleError
from streamer.inference import shipped_folder
from streamer.training.dialogue_rnn import Review
from streamer.training.export import export_cell, export_network
from streamer.training.network import Cell, LiveStep
from streamer.training.recipe import Variant

_CELL, _BACKWARD, _REVIEW = "dialogue.onnx", "backward.onnx", "review.onnx"
_WEIGHTS = "dialogue.safetensors"


class Draft(NamedTuple):
    name: str
    polarity: dict[str, float]  # by label, in the cell's order
    prosody: bool
    decoder: DecoderSettings
    encoder: Path
    words: Path | None
    step: LiveStep
    backward: LiveStep | None = None
    review: Review | None = None


def write_bundle(out: Path, draft: Draft) -> None:
    out.mkdir(parents=True, exist_ok=True)
    labels = list(draft.polarity)
    export_cell(draft.step, labels, out / _CELL)
    weights = {name: w.contiguous() for name, w in draft.step.state_dict().items()}
    save_file(weights, out / _WEIGHTS)
    if draft.backward:
        export_cell(draft.backward, labels, out / _BACKWARD)
    if draft.review:
        width = draft.step.cell.width * (2 if draft.backward else 1)
        example = {"outputs": torch.ones(1, 2, len(labels)), "emotions": torch.ones(1, 2, width)}
        axes = {name: {1: "turns"} for name in example}
        export_network(draft.review, out / _REVIEW, example, ["logits"], axes)
    # Shipped bundles share their encoders. Any other keeps its own, so upgrades cannot break it.
    shipped = out.resolve() in [(shipped_folder() / n).resolve() for n in bundle.SHIPPED]
    home = out.parent if shipped else out
    description = bundle.Description(
        format=bundle.FORMAT,
        name=draft.name,
        labels=labels,
        polarity=draft.polarity,
        prosody=draft.prosody,
        decoder=draft.decoder,
        encoder=_copy(draft.encoder, home / bundle.ENCODER_FILE),
        cell=_describe(out / _CELL),
        words=_copy(draft.words, home / bundle.WORDS_FILE) if draft.words else None,
        weights=_describe(out / _WEIGHTS),
        backward=_describe(out / _BACKWARD) if draft.backward else None,
        review=_describe(out / _REVIEW) if draft.review else None,
    )
    text = msgspec.json.format(msgspec.json.encode(description))
    (out / bundle.DESCRIPTION).write_bytes(text + b"\n")


def read_draft(model: bundle.Bundle) -> Draft:
    """Its cell is the plain variant, whatever the bundle's was."""
    about = model.description
    if about.weights is None:
        raise BundleError(f"model {about.name!r} has no {_WEIGHTS} to start from; use a newer one")
    weights = load_file(model.locate(about.weights))
    project, speech, tone = (
        nn.Linear(*weights[f"{name}.weight"].shape[::-1]) for name in ("project", "speech", "tone")
    )
    cell = Cell(weights["cell.filter.patterns"][0], len(weights["cell.mention.weight"]), Variant())
    step = LiveStep(project, speech, tone, cell).eval()
    step.load_state_dict({name: weights[name] for name in step.state_dict()})
    encoder, words = model.locate(about.encoder), model.locate(about.words) if about.words else None
    polarity = {label: about.polarity[label] for label in about.labels}
    return Draft(about.name, polarity, about.prosody, about.decoder, encoder, words, step)


def _copy(source: Path, target: Path) -> bundle.File:
    if target.resolve() != source.resolve():
        shutil.copyfile(source, target)
    return _describe(target)


def _describe(path: Path) -> bundle.File:
    return bundle.File(path.name, hashlib.sha256(path.read_bytes()).hexdigest())
