"""Late fusion: one probability for each label, from the voice's logits and the words'."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from streamer.training.data.batches import TurnInputs
from streamer.training.nets.layers import fixed_linear

TINY = 1e-20  # keeps probabilities off zero
_AGREEMENT = 2.0  # how far words tip the choice among the emotions that the voice shows


class Fusion(nn.Module):
    """Its calibration starts as the identity, and is set on held-out speakers after training."""

    transcript_calibration: Tensor

    def __init__(self, labels: int) -> None:
        super().__init__()
        self.voice_calibration = fixed_linear(torch.eye(labels), torch.zeros(labels))
        # A scale on the logits of spoken words, and a bias towards neutral. Only stored weights
        # that were trained with no transcription errors have other values than these.
        self.register_buffer("transcript_calibration", torch.tensor((1.0, 0.0)))

    def forward(self, voice_logits: Tensor, text_logits: Tensor, turn: TurnInputs) -> Tensor:
        """Each is (batch, labels), with neutral first. The voice's are already calibrated."""
        scale, neutral_bias = self.transcript_calibration
        bias = functional.pad(neutral_bias[None], (0, self.voice_calibration.out_features - 1))
        voice = voice_logits.softmax(1)
        spoken = _combine(voice, (scale * text_logits + bias).softmax(1))
        with_text = torch.where(turn.voice_mask > 0, spoken, text_logits.softmax(1))
        return torch.where(turn.text_mask > 0, with_text, voice)


def _combine(voice: Tensor, text: Tensor) -> Tensor:
    """Words share out what the voice gives to neutral: either is enough to show an emotion."""
    neutral, emotions = voice[:, :1], voice[:, 1:]
    tipped = emotions * (1 + _AGREEMENT * text[:, 1:]) + TINY
    emotions = functional.pad(tipped / tipped.sum(1, keepdim=True), (1, 0))
    return neutral * text + (1 - neutral) * emotions
