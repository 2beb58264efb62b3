"""Write trained networks as a bundle, and read a bundle's weights back to train on."""

import hashlib
import shutil
from pathlib import Path
from typing import NamedTuple

import msgspec
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from streamer import bundle
from streamer.dialogue.decoder import DecoderSettings
from streamer.errors import BundleError
from streamer.inference import shipped_folder
from streamer.training.data.batches import TEXT_FEATURES
from streamer.training.nets import stored_names as names
from streamer.training.nets.cell import Cell
from streamer.training.nets.dialogue_model import LookAheadHead
from streamer.training.nets.export import export_cell, export_look_ahead
from streamer.training.nets.live_step import LiveStep
from streamer.training.recipe import Variant


class BundleParts(NamedTuple):
    """A bundle in trainable form: its settings, its encoders' files and its torch modules."""

    name: str
    polarity: dict[str, float]  # by label, in the cell's order
    prosody: bool
    decoder: DecoderSettings
    encoder: Path
    text_encoder: Path | None
    step: LiveStep
    backward_step: LiveStep | None = None
    look_ahead: LookAheadHead | None = None
    arousal: Path | None = None


def write_bundle(out: Path, parts: BundleParts) -> None:
    out.mkdir(parents=True, exist_ok=True)
    labels = list(parts.polarity)
    export_cell(parts.step, labels, out / names.CELL_FILE)
    weights = {names.stored_name(n): w.contiguous() for n, w in parts.step.state_dict().items()}
    save_file(weights, out / names.WEIGHTS_FILE)
    if parts.backward_step:
        export_cell(parts.backward_step, labels, out / names.BACKWARD_CELL_FILE)
    if parts.look_ahead:
        export_look_ahead(parts.look_ahead, len(labels), out / names.LOOK_AHEAD_FILE)
    # Shipped bundles share their encoders. Any other keeps its own, so upgrades cannot break it.
    shipped = out.resolve() in [(shipped_folder() / name).resolve() for name in bundle.SHIPPED]
    home = out.parent if shipped else out
    description = bundle.Description(
        format=bundle.FORMAT,
        name=parts.name,
        labels=labels,
        polarity=parts.polarity,
        prosody=parts.prosody,
        decoder=parts.decoder,
        encoder=_copy(parts.encoder, home / bundle.ENCODER_FILE),
        cell=_describe(out / names.CELL_FILE),
        words=_copy(parts.text_encoder, home / bundle.WORDS_FILE) if parts.text_encoder else None,
        weights=_describe(out / names.WEIGHTS_FILE),
        backward=_describe(out / names.BACKWARD_CELL_FILE) if parts.backward_step else None,
        arousal=_copy(parts.arousal, out / names.AROUSAL_FILE) if parts.arousal else None,
        review=_describe(out / names.LOOK_AHEAD_FILE) if parts.look_ahead else None,
    )
    text = msgspec.json.format(msgspec.json.encode(description))
    (out / bundle.DESCRIPTION).write_bytes(text + b"\n")


def read_parts(model: bundle.Bundle) -> BundleParts:
    """A bundle's parts. The cell is the plain variant, whatever the bundle's was."""
    about = model.description
    if about.weights is None:
        raise BundleError(
            f"model {about.name!r} has no {names.WEIGHTS_FILE} to start from; use a newer one"
        )
    return BundleParts(
        name=about.name,
        polarity={label: about.polarity[label] for label in about.labels},
        prosody=about.prosody,
        decoder=about.decoder,
        encoder=model.locate(about.encoder),
        text_encoder=model.locate(about.words) if about.words else None,
        step=_load_step(model.locate(about.weights)),
        arousal=model.locate(about.arousal) if about.arousal else None,
    )


def _load_step(path: Path) -> LiveStep:
    """The file has no sizes of its own: they are those of its tensors."""
    weights = load_file(path)

    def stored(name: str) -> Tensor:
        return weights[names.stored_name(name)]

    def sized_layer(name: str) -> nn.Linear:
        outputs, inputs = stored(f"{name}.weight").shape
        return nn.Linear(inputs, outputs)

    width = len(stored("cell.rnn.attention.weight"))
    step = LiveStep(
        voice_projection=sized_layer("voice_projection"),
        speech_gate=sized_layer("speech_gate"),
        text_projection=nn.Linear(stored("text_projection.weight").shape[1], TEXT_FEATURES),
        cell=Cell(stored("cell.filter.offsets")[0], width, Variant()),
    )
    fresh = step.state_dict()
    step.load_state_dict(
        {name: _migrate(name, weights.get(names.stored_name(name)), fresh[name]) for name in fresh}
    )
    return step.eval()


def _migrate(name: str, stored: Tensor | None, fresh: Tensor) -> Tensor:
    """A stored tensor in today's shape, such that the cell gives what it gave."""
    if name.startswith("cell.joint.") and stored is None:
        return fresh
    if stored is None:
        raise BundleError(f"{names.WEIGHTS_FILE} has no {names.stored_name(name)}")
    if name.startswith("text_projection."):  # it may have tones only, and no acts
        return torch.cat((stored, torch.zeros_like(fresh[len(stored) :])))
    if name in ("cell.filter.log_initial_variance", "cell.filter.log_process_noise"):
        return stored.expand_as(fresh)  # one may stand for all of the filter's hypotheses
    return stored


def _copy(source: Path, target: Path) -> bundle.File:
    if target.resolve() != source.resolve():
        shutil.copyfile(source, target)
    return _describe(target)


def _describe(path: Path) -> bundle.File:
    return bundle.File(path.name, hashlib.sha256(path.read_bytes()).hexdigest())
