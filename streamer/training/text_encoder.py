"""A BERT-like encoder with a head that names a sentence, and how it is tuned."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from streamer.errors import InputError
from streamer.training import progress
from streamer.training.export import export_quantised
from streamer.training.recipe import TextTuningRecipe

Example = tuple[str, np.ndarray]  # a text, and each class's share
_MAX_TOKENS = 48
_SORTED_BATCHES = 12  # so many batches are sorted by length together, which saves padding
_WARM_UP = 0.06


class TextEncoder(nn.Module):
    def __init__(self, name: str, revision: str | None, classes: int) -> None:
        super().__init__()
        from transformers import AutoModel, AutoTokenizer, logging

        logging.set_verbosity_error()  # it would list the pretraining heads that are left out
        try:
            self.tokenizer = AutoTokenizer.from_pretrained(name, revision=revision)
            self.body = AutoModel.from_pretrained(
                name, revision=revision, attn_implementation="eager"
            )
        except (OSError, ValueError) as error:
            raise InputError(f"cannot load {name}: {str(error).splitlines()[0]}") from None
        self.body.pooler = None
        self.classify = nn.Linear(self.body.config.hidden_size, classes)

    def forward(self, tokens: Tensor, present: Tensor | None = None) -> Tensor:
        """(batch, tokens) to the logits, followed by the mean of the last layer."""
        present = torch.ones_like(tokens).float() if present is None else present.float()
        states = self.body.embeddings(tokens, token_type_ids=torch.zeros_like(tokens))
        for layer in self.body.encoder.layer:
            states = layer(states, 1e4 * (present[:, None, None] - 1))
        pooled = (states * present[:, :, None]).sum(1) / present.sum(1, keepdim=True)
        return torch.cat((self.classify(functional.dropout(pooled, 0.1, self.training)), pooled), 1)

    def encode(self, texts: Sequence[str]) -> Tensor:
        batch = self.tokenizer(
            [*texts], padding=True, truncation=True, max_length=_MAX_TOKENS, return_tensors="pt"
        )
        return self(batch["input_ids"], batch["attention_mask"])

    def export(self, path: Path) -> None:
        """The tokenizer goes into the file, so that the two cannot be parted."""
        example = {"tokens": torch.ones(1, 8, dtype=torch.long)}
        about = {"tokenizer": self.tokenizer.backend_tokenizer.to_str()}
        export_quantised(self, path, example, "words", about)


def tune_text_encoder(
    encoder: TextEncoder,
    draw_epoch: Callable[[np.random.Generator], list[Example]],
    recipe: TextTuningRecipe,
    seed: int,
    checkpoint: Path,
) -> None:
    rng = np.random.default_rng(seed)
    batches = [
        b for _ in range(recipe.epochs) for b in _batches(draw_epoch(rng), recipe.batch, rng)
    ]
    layers = encoder.body.encoder.layer[recipe.frozen_layers :]
    encoder.requires_grad_(False).train()
    groups = [{"params": m.requires_grad_().parameters()} for m in (layers, encoder.classify)]
    optimiser = torch.optim.AdamW(groups, fused=True)
    parts: dict[str, progress.Stateful] = {
        "layers": layers,
        "classify": encoder.classify,
        "optimiser": optimiser,
    }
    for step in progress.resumable_steps("Text", len(batches), seed, checkpoint, parts):
        done = (step + 1) / (len(batches) + 1)
        for group, rate in zip(optimiser.param_groups, (recipe.rate, 1e-3), strict=True):
            group["lr"] = rate * min(1, done / _WARM_UP) * (1 - done)
        texts, shares = zip(*batches[step], strict=True)
        logits = encoder.encode(texts)[:, : encoder.classify.out_features]
        optimiser.zero_grad()
        functional.cross_entropy(logits, torch.tensor(np.array(shares))).backward()
        nn.utils.clip_grad_norm_(encoder.parameters(), 1.0, foreach=True)
        optimiser.step()
    encoder.eval()


def _batches(examples: list[Example], size: int, rng: np.random.Generator) -> list[list[Example]]:
    shuffled, batches = [examples[index] for index in rng.permutation(len(examples))], []
    for start in range(0, len(shuffled), reach := size * _SORTED_BATCHES):
        near = sorted(shuffled[start : start + reach], key=lambda example: len(example[0]))
        batches += [near[first : first + size] for first in range(0, len(near), size)]
    return [batches[index] for index in rng.permutation(len(batches))]


def tune_on(examples: list[Example], recipe: TextTuningRecipe, cache: Path) -> Path:
    """The exported encoder, after tuning it to name each example's class."""
    name = progress.digest(recipe, [(text, shares.tolist()) for text, shares in examples])
    if not (path := cache / f"text-{name}.onnx").exists():
        torch.manual_seed(0)
        encoder = TextEncoder(recipe.encoder, recipe.revision, len(examples[0][1]))
        tune_text_encoder(encoder, lambda _: examples, recipe, 0, path.with_suffix(".pt"))
        encoder.export(path.with_suffix(".tmp"))
        path.with_suffix(".tmp").replace(path)
    return path
