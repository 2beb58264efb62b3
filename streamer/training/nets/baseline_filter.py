"""The baseline filter: a switching Kalman filter that learns how a speaker usually sounds.

A turn's features are modelled as `baseline + offset[strength, label] + noise`. The baseline (voice,
language, microphone) and the strength (how openly this person shows emotion) are unknown. A loud
first turn may be anger or a loud person, so the filter keeps one Gaussian estimate of the baseline
for each hypothesis about the strength and the latest label, and lets later turns decide.

This is the second-order generalised pseudo-Bayesian filter (GPB2), with diagonal covariances and
parameters that are learnt end to end.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from streamer.training.nets.layers import fixed_linear

STRENGTHS = (0.4, 0.7, 1.05)
_MIN_LOG_WEIGHT = -12.0  # no hypothesis is ever ruled out, so that a long call can still change
_READ, _CONVERSATION = 0, 1  # of the strengths
_LAST_LABEL, _FEATURE = 2, -1  # axes


class Mixture(NamedTuple):
    """A mixture of Gaussians over the baseline, with a component for each hypothesis.

    Between turns each tensor is (batch, strength, label, size). Within a step it is
    (batch, strength, last label, label, size). The weights have a size of 1.
    """

    log_weight: Tensor
    mean: Tensor
    variance: Tensor


class FilterOutput(NamedTuple):
    log_probabilities: Tensor  # (batch, labels)
    centred: Tensor  # (batch, size): the features less the estimated baseline
    state: Mixture


class BaselineFilter(nn.Module):
    def __init__(self, emotion_offsets: Tensor) -> None:
        """`emotion_offsets` is (labels, size): where each emotion lies, from a neutral voice."""
        super().__init__()
        strengths, (labels, size) = len(STRENGTHS), emotion_offsets.shape
        # Into a space in which diagonal covariances fit.
        self.rotation = fixed_linear(torch.eye(size), torch.zeros(size)).requires_grad_()

        # How labels follow each other.
        self.initial_logits = nn.Parameter(torch.zeros(strengths, labels))
        self.transition_logits = nn.Parameter(2.5 * torch.eye(labels).repeat(strengths, 1, 1))
        self.continuation_bonus = nn.Parameter(torch.tensor(1.0))  # on staying, within a sentence

        # How baselines differ between speakers, and drift from turn to turn.
        self.log_initial_variance = nn.Parameter(torch.full((strengths, 1, size), -0.5))
        self.log_process_noise = nn.Parameter(torch.full((strengths, 1, size), -5.0))

        # How a turn's features lie around the baseline.
        self.offsets = nn.Parameter(torch.tensor(STRENGTHS)[:, None, None] * emotion_offsets)
        self.log_observation_noise = nn.Parameter(torch.zeros(strengths, labels, size))
        self.log_degrees_of_freedom = nn.Parameter(torch.tensor(2.5))

    @torch.no_grad()
    def expect_styles(self, read: Tensor, conversation: Tensor) -> None:
        """Start the two fainter strengths as these kinds of speech, from their mean features.

        In conversation, voices differ more, drift more and vary more. Training refines all that.
        """
        self.offsets[_READ] += read
        self.offsets[_CONVERSATION] += conversation
        self.log_initial_variance[_CONVERSATION] += 0.5
        self.log_process_noise[_CONVERSATION] += 2.0
        self.log_observation_noise[_CONVERSATION] += 0.3
        self.initial_logits[_CONVERSATION, 0] += 2.0
        self.transition_logits[_CONVERSATION, :, 0] += 1.5

    def forward(
        self,
        features: Tensor,
        state: Mixture,
        *,
        is_first: Tensor,
        continuation: Tensor,
        log_noise_scale: Tensor,
    ) -> FilterOutput:
        """Take in one turn's (batch, size) features.

        `is_first` is (batch, 1), and true where `state` is still empty. `continuation` is
        (batch, 1), and near 1 where the turn goes on with the last one's sentence.
        `log_noise_scale` is (batch, size), and high where the turn is not to be trusted.
        """
        features = self.rotation(features)
        prior = self._predict(state, is_first[:, :, None, None], continuation[:, :, None, None])
        posterior = _collapse(self._update(prior, features, log_noise_scale))
        baseline = (posterior.log_weight.exp() * posterior.mean).sum((1, 2))
        return FilterOutput(
            log_probabilities=posterior.log_weight.logsumexp(1).flatten(1),
            centred=features - baseline,
            state=posterior._replace(log_weight=posterior.log_weight.clamp(min=_MIN_LOG_WEIGHT)),
        )

    def _predict(self, state: Mixture, is_first: Tensor, continuation: Tensor) -> Mixture:
        """The time update: branch each hypothesis by this turn's label, and let baselines drift."""
        staying = torch.eye(self.initial_logits.shape[1], device=continuation.device)
        transitions = self.transition_logits + self.continuation_bonus * continuation * staying
        log_weight = torch.where(
            is_first, self.initial_logits[:, None], state.log_weight + transitions.log_softmax(3)
        )
        variance = torch.where(is_first, self.log_initial_variance.exp(), state.variance)
        variance = variance + self.log_process_noise.exp()
        return Mixture(log_weight[..., None], state.mean[:, :, :, None], variance[:, :, :, None])

    def _update(self, prior: Mixture, features: Tensor, log_noise_scale: Tensor) -> Mixture:
        """The measurement update: a Kalman step for each hypothesis, weighed by its likelihood."""
        noise = (self.log_observation_noise + log_noise_scale[:, None, None]).exp()[:, :, None]
        innovation = features[:, None, None, None] - self.offsets[:, None] - prior.mean
        innovation_variance = prior.variance + noise

        # The likelihood is Student's t, so that one odd turn does not move the baseline far.
        freedom, size = self.log_degrees_of_freedom.exp(), self.offsets.shape[2]
        distance = (innovation.square() / innovation_variance).sum(_FEATURE, keepdim=True)
        log_determinant = innovation_variance.log().sum(_FEATURE, keepdim=True)
        log_likelihood = -0.5 * (
            log_determinant + (freedom + size) * (1 + distance / freedom).log()
        )
        outlier_discount = ((freedom + size) / (freedom + distance)).clamp(max=1)

        gain = prior.variance / innovation_variance * outlier_discount
        return Mixture(
            log_weight=prior.log_weight + log_likelihood,
            mean=prior.mean + gain * innovation,
            variance=(1 - gain) * prior.variance,
        )


def _collapse(branches: Mixture) -> Mixture:
    """Merge the hypotheses that differ only in the last label, by matching their moments."""
    shares = branches.log_weight.softmax(_LAST_LABEL)
    mean = (shares * branches.mean).sum(_LAST_LABEL)
    scatter = (branches.mean - mean.unsqueeze(_LAST_LABEL)).square()
    variance = (shares * (branches.variance + scatter)).sum(_LAST_LABEL)
    log_weight = branches.log_weight.logsumexp(_LAST_LABEL)
    return Mixture(log_weight - log_weight.logsumexp((1, 2), keepdim=True), mean, variance)
