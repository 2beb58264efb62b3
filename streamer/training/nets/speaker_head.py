"""The speaker embedding head, which reads the frames of the speech encoder's first layer."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_DROPOUT = 0.3


class SpeakerHead(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(self, sample: Tensor, hidden: int, size: int) -> None:
        """`sample` is (frames, width), from which the inputs' normalisation is set."""
        super().__init__()
        width = sample.shape[1]
        sample = functional.layer_norm(sample, (width,))
        self.register_buffer("mean", sample.mean(0))
        self.register_buffer("scale", sample.std(0) + 1e-4)
        self.hidden, self.gate = nn.Linear(width, hidden), nn.Linear(hidden, 1)
        self.output = nn.Linear(width + hidden, size)

    def forward(self, frames: Tensor) -> Tensor:
        """(batch, time, width) to (batch, time, size). Frames that say little come out short."""
        return self.output(self._gated(frames))

    def pooled(self, frames: Tensor) -> Tensor:
        """The mean of `forward` over time, for less work."""
        return self.output(functional.dropout(self._gated(frames).mean(1), _DROPOUT, self.training))

    def _gated(self, frames: Tensor) -> Tensor:
        frames = (functional.layer_norm(frames, self.mean.shape) - self.mean) / self.scale
        hidden = functional.gelu(self.hidden(frames))
        return self.gate(hidden).sigmoid() * torch.cat((frames, hidden), 2)
