"""Find out whether several channels carry one signal, as most stereo from one device does."""

from typing import NamedTuple

import numpy as np

from streamer.inference import Floats

# Beyond either limit, the quieter or later channel is more likely another party's microphone.
_MAX_IMBALANCE_DB = 13.0
_MAX_LAG_S = 0.001  # 34 cm of air
_LOUD_WITHIN_DB = 20.0  # of the loudest frame
_ONE_SIDED_SHARE = 0.3  # of the loud frames; a room's resonances tip only a few


class Downmix(NamedTuple):
    """How channels that are copies of each other add up to one. Arrays are (channels,)."""

    weights: Floats  # negative for an inverted channel
    balance_db: Floats  # each channel's level, against the loudest

    def apply(self, frames: Floats) -> Floats:
        """From (frames, channels, samples) to (frames, 1, samples)."""
        return (frames * self.weights[:, None]).sum(axis=1, keepdims=True)

    def holds_for(self, frames: Floats) -> bool:
        """False if much of this speech is in some channels only."""
        levels = _decibels(frames.var(axis=2)) - self.balance_db
        loud = levels[levels.max(axis=1) > levels.max() - _LOUD_WITHIN_DB]
        return bool(np.mean(np.ptp(loud, axis=1) > _MAX_IMBALANCE_DB) < _ONE_SIDED_SHARE)


def compare_channels(frames: Floats, rate: int) -> tuple[float, Downmix]:
    """For (frames, channels, samples) of speech: how alike the channels are, from 0 to 1.

    That is the least correlation of any with the loudest, or 0 if their levels are far apart.
    """
    waves = frames.transpose(1, 0, 2).reshape(frames.shape[1], -1).astype(float)
    waves -= waves.mean(axis=1, keepdims=True)
    energy = np.square(waves).sum(axis=1) + 1e-30
    loudest, reach = waves[energy.argmax()], round(_MAX_LAG_S * rate)
    by_lag = np.array(
        [(waves * np.roll(loudest, lag)).sum(axis=1) for lag in range(-reach, reach + 1)]
    ) / np.sqrt(energy * energy.max())
    # The sign at no lag is the one that keeps the channels from cancelling.
    weights = np.where(by_lag[reach] < 0, -1, 1) / len(waves)
    balance_db = _decibels(energy / energy.max())
    likeness = np.abs(by_lag).max(axis=0).min() * (balance_db.min() > -_MAX_IMBALANCE_DB)
    return float(likeness), Downmix((weights * np.sign(weights[0])).astype(np.float32), balance_db)


def _decibels(power: np.ndarray) -> Floats:
    return (10 * np.log10(power + 1e-20)).astype(np.float32)
