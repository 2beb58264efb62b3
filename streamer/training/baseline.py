"""The part of a party's state that learns how this speaker usually sounds.

A turn's features are taken to be `baseline + strength * pattern[emotion] + noise`. The baseline
(voice, language, microphone) and the strength (how openly they show emotion) are unknown. A loud
first turn may be anger or a loud person, so the filter keeps one Kalman estimate of the baseline
for each reading of the latest turn, and lets later turns decide between them. This is the
second-order generalised pseudo-Bayesian filter, with its parameters learnt end to end.
"""

import torch
from torch import Tensor, nn

STRENGTHS = (0.4, 0.7, 1.05)


class BaselineFilter(nn.Module):
    def __init__(self, patterns: Tensor) -> None:
        """`patterns` is (labels, size): where each emotion lies, seen from a neutral voice."""
        super().__init__()
        labels, size = patterns.shape
        self.shape = len(STRENGTHS), labels, size
        self.rotate = nn.Linear(size, size)
        with torch.no_grad():
            self.rotate.weight.copy_(torch.eye(size))
            self.rotate.bias.zero_()
        self.patterns = nn.Parameter(torch.tensor(STRENGTHS)[:, None, None] * patterns)
        self.first_belief = nn.Parameter(torch.zeros(len(STRENGTHS), labels))
        self.changes = nn.Parameter(2.5 * torch.eye(labels).repeat(len(STRENGTHS), 1, 1))
        self.haste = nn.Parameter(torch.tensor(1.0))
        self.log_baseline_variance = nn.Parameter(torch.full((size,), -0.5))
        self.log_drift = nn.Parameter(torch.full((size,), -5.0))
        self.log_noise = nn.Parameter(torch.zeros(len(STRENGTHS), labels, size))
        self.log_tail = nn.Parameter(torch.tensor(2.5))

    @property
    def state_size(self) -> int:
        strengths, labels, size = self.shape
        return strengths * labels * (1 + 2 * size)

    def forward(
        self, features: Tensor, doubt: Tensor, hurry: Tensor, known: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Give each label's log chance, the features less the baseline, and the next state.

        `doubt` is added to the log of the noise. `hurry` is near 1 where the turn follows the
        last so closely that it is the same sentence. `known` is 0 on a speaker's first turn.
        Tensors below are (batch, strength, last label, label, size), or a part of that.
        """
        strengths, labels, size = self.shape
        belief, mean, variance = state.unflatten(1, (strengths, labels, -1)).split(
            (1, size, size), 3
        )
        known = known[:, :, None, None]
        variance = known * variance + (1 - known) * self.log_baseline_variance.exp()
        variance = (variance + self.log_drift.exp())[:, :, :, None]
        stay = self.haste * hurry[:, :, None, None] * torch.eye(labels, device=state.device)
        change = (self.changes + stay).log_softmax(3)
        prior = known * (belief + change) + (1 - known) * self.first_belief[:, None]

        features = self.rotate(features)
        noise = (self.log_noise + doubt[:, None, None]).exp()[:, :, None]
        surprise = features[:, None, None, None] - self.patterns[:, None] - mean[:, :, :, None]
        spread = variance + noise
        # Student's t, so that one odd turn does not move the baseline far.
        tail, distance = self.log_tail.exp(), (surprise.square() / spread).sum(4)
        joint = prior - 0.5 * (spread.log().sum(4) + (tail + size) * (1 + distance / tail).log())
        gain = variance / spread * ((tail + size) / (tail + distance)).clamp(max=1)[..., None]

        origin = joint.softmax(2)[..., None]
        belief = joint.logsumexp(2).flatten(1).log_softmax(1).unflatten(1, (strengths, labels))
        moved = mean[:, :, :, None] + gain * surprise
        mean = (origin * moved).sum(2)
        variance = (origin * ((1 - gain) * variance + (moved - mean[:, :, None]).square())).sum(2)
        baseline = (belief.exp()[..., None] * mean).sum((1, 2))
        # No reading is ever ruled out, so that hour ten can still surprise.
        state = torch.cat((belief.clamp(min=-12)[..., None], mean, variance), 3).flatten(1)
        return belief.logsumexp(1), features - baseline, state
