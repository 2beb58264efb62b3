"""The network that is exported as `dialogue.onnx`: a cell, behind its input projections."""

import torch
from torch import Tensor, nn

from streamer.training.data.batches import CUES, TurnInputs
from streamer.training.nets.cell import Cell
from streamer.training.nets.dialogue_rnn import RnnState


class LiveStep(nn.Module):
    """It takes the encoders' outputs, and gives the fields of `streamer.dialogue.cell.Step`."""

    def __init__(
        self,
        voice_projection: nn.Linear,
        speech_gate: nn.Linear,
        text_projection: nn.Linear,
        cell: Cell,
    ) -> None:
        super().__init__()
        self.voice_projection, self.text_projection = voice_projection, text_projection
        self.speech_gate, self.cell = speech_gate, cell

    @property
    def _projected_sizes(self) -> tuple[int, int]:
        return self.voice_projection.out_features, self.text_projection.out_features

    def forward(
        self,
        voice: Tensor,
        cues: Tensor,
        pause: Tensor,
        voice_mask: Tensor,
        text: Tensor,
        text_mask: Tensor,
        context_mask: Tensor,
        projected: Tensor,
        party: Tensor,
        history: Tensor,
        emotion: Tensor,
        listeners: Tensor | None = None,
    ) -> tuple[Tensor, ...]:
        """Give `voice` and `text`, or zeros for them and an earlier step's `projected`.

        The second form lets hindsight keep only a few numbers of each turn. The biases are added
        after `projected` is formed, so that both forms give the same result.
        """
        products = voice @ self.voice_projection.weight.T, text @ self.text_projection.weight.T
        projected = projected + torch.cat(products, 1)
        voice_features, text_features = projected.split(self._projected_sizes, 1)
        turn = TurnInputs(
            voice_features=voice_features + self.voice_projection.bias,
            cues=cues,
            pause=pause,
            voice_mask=voice_mask,
            text_features=text_features + self.text_projection.bias,
            text_mask=text_mask,
            context_mask=context_mask,
        )
        log_probabilities, step = self.cell(turn, RnnState(party, history, emotion))
        # The live path cuts the speech gate out of the graph, so it must depend on `voice` alone.
        outputs = log_probabilities.exp(), self.speech_gate(voice).sigmoid(), *step, projected
        if listeners is None:
            return outputs
        return *outputs, self.cell.rnn.update_listeners(listeners, step.attention, history)

    def example_inputs(self) -> tuple[Tensor, ...]:
        """Zeros for the export to trace, in the order of `forward`."""
        width, party_size = self.cell.rnn.width, self.cell.party_size
        shapes = {
            "voice": [self.voice_projection.in_features],
            "cues": [CUES],
            "pause": [1],
            "voice_mask": [1],
            "text": [self.text_projection.in_features],
            "text_mask": [1],
            "context_mask": [1],
            "projected": [sum(self._projected_sizes)],
            "party": [party_size],
            "history": [2, width],
            "emotion": [width],
        }
        if self.cell.rnn.variant.listener:
            shapes["listeners"] = [2, party_size]
        return tuple(torch.zeros(1, *shape) for shape in shapes.values())
