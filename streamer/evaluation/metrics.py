"""Classification metrics, from true and predicted labels."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np


def recalls(truth: Sequence[Any], predicted: Sequence[Any]) -> dict[Any, float]:
    """Each true label's recall, from 0 to 1. Their mean is the unweighted accuracy (UA)."""
    support, correct = Counter(truth), _correct(truth, predicted)
    return {label: correct[label] / support[label] for label in sorted(support)}


def weighted_f1(truth: Sequence[Any], predicted: Sequence[Any]) -> float:
    """The labels' F1 scores, weighted by their support; from 0 to 1."""
    support, claimed, correct = Counter(truth), Counter(predicted), _correct(truth, predicted)
    total = sum(2 * correct[label] / (support[label] + claimed[label]) for label in truth)
    return total / max(1, len(truth))


def label_scores(truth: Sequence[Any], predicted: Sequence[Any]) -> dict[str, float]:
    """Unweighted accuracy and weighted F1, as percentages."""
    by_label = recalls(truth, predicted)
    return {
        "ua": round(100 * (sum(by_label.values()) / len(by_label)), 1),
        "weighted_f1": round(100 * weighted_f1(truth, predicted), 2),
    }


def _correct(truth: Sequence[Any], predicted: Sequence[Any]) -> Counter[Any]:
    return Counter(label for label, other in zip(truth, predicted, strict=True) if label == other)


def roc_auc(scores: Sequence[float], truth: Sequence[bool]) -> float:
    """The chance that a true case scores above a false one; ties count as half."""
    values, is_true = np.array(scores), np.array(truth, bool)
    false = np.sort(values[~is_true])
    below, up_to = false.searchsorted(values[is_true]), false.searchsorted(values[is_true], "right")
    return float((below + up_to).mean() / 2 / len(false))
