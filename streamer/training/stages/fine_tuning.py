"""Fine-tune a pretrained text encoder as a sentence classifier."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from streamer.training.nets.text_classifier import TextClassifier
from streamer.training.optimisation import Checkpoint, ParameterGroup, Schedule, optimise
from streamer.training.recipe import FineTuningRecipe

Example = tuple[str, np.ndarray]  # a text, and its target: a number for each class
_BUCKET_BATCHES = 40  # so many batches are sorted by length together, which saves padding
_HEAD_RATE = 1e-3
_SCHEDULE = Schedule(warm_up=0.06, first_step=1)


def fine_tune(
    recipe: FineTuningRecipe,
    classes: int,
    draw_epoch: Callable[[np.random.Generator], list[Example]],
    checkpoint: Checkpoint,
    criterion: Callable[[Tensor, Tensor], Tensor] = functional.cross_entropy,
) -> TextClassifier:
    torch.manual_seed(checkpoint.seed)
    classifier = TextClassifier(recipe.encoder, recipe.revision, classes)
    rng = np.random.default_rng(checkpoint.seed)
    batches = [
        batch
        for _ in range(recipe.epochs)
        for batch in _batches(draw_epoch(rng), classifier, recipe.batch, rng)
    ]

    def loss(step: int) -> Tensor:
        texts, targets = zip(*batches[step], strict=True)
        with torch.autocast("cpu", enabled=recipe.bfloat16):
            logits = classifier.logits(texts)
        return criterion(logits.float(), torch.tensor(np.array(targets)))

    layers = classifier.backbone.encoder.layer[recipe.frozen_layers :]
    groups = (
        ParameterGroup(layers.parameters(), recipe.rate, _SCHEDULE),
        ParameterGroup(classifier.head.parameters(), _HEAD_RATE, _SCHEDULE),
    )
    optimise(
        classifier,
        groups,
        loss,
        len(batches),
        title="Text",
        max_gradient_norm=1.0,
        checkpoint=checkpoint,
    )
    return classifier


def _batches(
    examples: list[Example], classifier: TextClassifier, size: int, rng: np.random.Generator
) -> list[list[Example]]:
    shuffled, batches = [examples[index] for index in rng.permutation(len(examples))], []
    for start in range(0, len(shuffled), reach := size * _BUCKET_BATCHES):
        bucket = sorted(
            shuffled[start : start + reach], key=lambda each: classifier.length(each[0])
        )
        batches += [bucket[first : first + size] for first in range(0, len(bucket), size)]
    return [batches[index] for index in rng.permutation(len(batches))]
