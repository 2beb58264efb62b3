"""The kinds of features that an experiment can take, each as (turns, size)."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from streamer.bundle import load_bundle
from streamer.errors import InputError
from streamer.evaluation.labelled import LabelledTurn
from streamer.inference import open_network, usable_cores
from streamer.training.cache import atomic_write, cache_key, save_tensors
from streamer.training.data.turn_features import extract_features
from streamer.training.optimisation import Checkpoint
from streamer.training.progress import show_progress
from streamer.training.recipe import FineTuningRecipe
from streamer.training.stages.fine_tuning import Example, fine_tune
from streamer.words.text_encoder import TextEncoder


def bundle_features(model: str, calls: Sequence[Sequence[LabelledTurn]], kind: str) -> Tensor:
    """From a bundle's own encoder of `voice` or `words`."""
    features = extract_features(load_bundle(model), calls, versions=1)
    if kind == "voice":
        return _stack(
            [each.voices[0].vector if each.voices else None for each in features], "audio"
        )
    return _stack([each.text for each in features], "text")


def fine_tuned_features(
    encoder: str, examples: list[Example], texts: Sequence[str], cache: Path
) -> Tensor:
    """For all `texts`, from a pretrained text encoder that is first fine-tuned on `examples`."""
    recipe = FineTuningRecipe(encoder, epochs=2, rate=5e-5, frozen_layers=4)
    key = cache_key(recipe, [(text, target.tolist()) for text, target in examples])
    if not (network := cache / f"text-{key}.onnx").exists():
        checkpoint = Checkpoint(network.with_suffix(".pt"), seed=0)
        classifier = fine_tune(recipe, len(examples[0][1]), lambda _: examples, checkpoint)
        with atomic_write(network) as unfinished:
            classifier.export(unfinished)
    if not (saved := cache / f"texts-{cache_key(key, texts)}.pt").exists():
        text_encoder = TextEncoder(lambda: open_network(str(network)))
        with ThreadPoolExecutor(usable_cores()) as pool:
            vectors = [*show_progress(pool.map(text_encoder.encode, texts), "Features", len(texts))]
        save_tensors(_stack(vectors, "text"), saved)
    return torch.load(saved)


def file_features(turns: Sequence[LabelledTurn], column: str, dimensions: int) -> Tensor:
    """From the `.npy` files that a column names: `features` or `faces`."""
    arrays: list[np.ndarray | None] = []
    shape = None
    for turn in turns:
        path = getattr(turn, column)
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
