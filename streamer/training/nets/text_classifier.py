"""A BERT-like sentence classifier. Its export is the text encoder that the live path runs."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from streamer.errors import InputError
from streamer.training.nets.export import export_quantised
from streamer.training.nets.stored_names import TEXT_ENCODER_INPUT, TEXT_ENCODER_OUTPUT
from streamer.training.nets.vocabulary import prune_vocabulary
from streamer.words.text_encoder import normalise

_MAX_TOKENS = 48  # in training


class TextClassifier(nn.Module):
    def __init__(self, name: str, revision: str | None, classes: int) -> None:
        """`name` is a pretrained encoder's folder, or its name on Hugging Face."""
        super().__init__()
        from transformers import AutoModel, AutoTokenizer, logging

        logging.set_verbosity_error()  # it would list the pretraining heads that are left out
        try:
            pretrained = AutoTokenizer.from_pretrained(name, revision=revision)
            self.backbone = AutoModel.from_pretrained(
                name, revision=revision, attn_implementation="eager"
            )
        except (OSError, ValueError) as error:
            raise InputError(f"cannot load {name}: {str(error).splitlines()[0]}") from None
        self.tokenizer, self._padding = pretrained.backend_tokenizer, pretrained.pad_token_id
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(_MAX_TOKENS)
        self.backbone.pooler = None
        self.head = nn.Linear(self.backbone.config.hidden_size, classes)

    def forward(self, tokens: Tensor, mask: Tensor | None = None) -> Tensor:
        """(batch, tokens) to the logits, followed by the mean of the last layer."""
        mask = torch.ones_like(tokens).float() if mask is None else mask.float()
        states = self.backbone.embeddings(tokens, token_type_ids=torch.zeros_like(tokens))
        for layer in self.backbone.encoder.layer:
            states = layer(states, 1e4 * (mask[:, None, None] - 1))
        pooled = (states * mask[:, :, None]).sum(1) / mask.sum(1, keepdim=True)
        return torch.cat((self.head(functional.dropout(pooled, 0.1, self.training)), pooled), 1)

    def logits(self, texts: Sequence[str]) -> Tensor:
        rows = [torch.tensor(self.tokenizer.encode(normalise(text)).ids) for text in texts]
        tokens = pad_sequence(rows, batch_first=True, padding_value=self._padding)
        return self(tokens, tokens != self._padding)[:, : self.head.out_features]

    def length(self, text: str) -> int:
        """In tokens."""
        return len(self.tokenizer.encode(normalise(text)))

    def prune_vocabulary(self, texts: Sequence[str], size: int) -> None:
        self.tokenizer, kept = prune_vocabulary(self.tokenizer, [*map(normalise, texts)], size)
        table = self.backbone.get_input_embeddings().weight
        self.backbone.set_input_embeddings(nn.Embedding.from_pretrained(table[kept]))

    def export(self, path: Path) -> None:
        """The tokenizer goes into the file, so that the two cannot be parted."""
        example = {TEXT_ENCODER_INPUT: torch.ones(1, 8, dtype=torch.long)}
        metadata = {"tokenizer": self.tokenizer.to_str()}
        export_quantised(self, path, example, TEXT_ENCODER_OUTPUT, metadata)
