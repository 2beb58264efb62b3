"""Figures and a picture from evaluation outcomes. Figures are percentages, but for calibration."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from streamer.errors import StreamerError
from streamer.training.evaluation import Outcome

MISSED = "(no turn)"
_BINS = 10
_SHORT_S = 0.8
_NUMBERS_IN_BANDS = 8  # a column with more distinct numbers than this, such as age, is grouped


def _decoded(outcome: Outcome) -> str:
    return (outcome.turn and outcome.turn.emotion) or MISSED


def _likeliest(outcome: Outcome) -> str:
    chances = outcome.turn and outcome.turn.probabilities
    return max(chances, key=chances.__getitem__) if chances else MISSED


def _percent(values: Sequence[float]) -> float | None:
    return round(100 * sum(values) / len(values), 1) if values else None


def agreement(truth: Sequence[Any], said: Sequence[Any]) -> tuple[dict[Any, float], float]:
    """Each label's recall, and the weighted F1, as shares."""
    support, claimed = Counter(truth), Counter(said)
    right = Counter(a for a, b in zip(truth, said, strict=True) if a == b)
    f1 = sum(2 * right[label] / (support[label] + claimed[label]) for label in truth)
    recall = {label: right[label] / support[label] for label in sorted(support)}
    return recall, f1 / max(1, len(truth))


def _accuracy(outcomes: Sequence[Outcome], said: Sequence[str] | None = None) -> dict[str, Any]:
    said = said or [_decoded(outcome) for outcome in outcomes]
    truth = [outcome.line.label for outcome in outcomes]
    hits = [a == b for a, b in zip(truth, said, strict=True)]
    recall, f1 = agreement(truth, said)
    shifted = [o.line.previous not in (None, o.line.label) for o in outcomes]
    return {
        "turns": len(truth),
        "ua": _percent([*recall.values()]),
        "weighted_f1": _percent([f1]) if truth else None,
        "at_shifts": _percent([hit for hit, shift in zip(hits, shifted, strict=True) if shift]),
        "recall": {label: _percent([share]) for label, share in recall.items()},
    }


def _calibration(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """The expected calibration error: how far confidence is from accuracy, over ten equal bins."""
    pairs = [(o.turn.confidence or 0, _decoded(o) == o.line.label) for o in outcomes if o.turn]
    confidence, right = np.array(pairs, float).reshape(-1, 2).T
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    error = np.abs(np.bincount(bins, confidence - right)).sum() / max(1, len(pairs))
    return {
        "ece": round(float(error), 3) if pairs else None,
        "mean_confidence": _percent(confidence.tolist()),
        "accuracy": _percent(right.tolist()),
    }


def _groups(outcomes: Sequence[Outcome], column: str) -> dict[str, list[Outcome]]:
    values = [outcome.line.item.columns.get(column) or "(empty)" for outcome in outcomes]
    if len({value for value in values if value.isdecimal()}) > _NUMBERS_IN_BANDS:
        values = [
            f"{int(v) // 20 * 20}-{int(v) // 20 * 20 + 19}" if v.isdecimal() else v for v in values
        ]
    groups = defaultdict(list)
    for value, outcome in zip(values, outcomes, strict=True):
        groups[value].append(outcome)
    return dict(sorted(groups.items()))


def score(outcomes: Sequence[Outcome], columns: Sequence[str] = ()) -> dict[str, Any]:
    plain = _accuracy(outcomes, [_likeliest(outcome) for outcome in outcomes])
    speakers = sum(outcome.line.previous is None for outcome in outcomes)
    short = [o for o in outcomes if o.turn and o.turn.seconds < _SHORT_S]
    confusion: dict[str, Counter[str]] = defaultdict(Counter)
    for outcome in outcomes:
        confusion[outcome.line.label][_decoded(outcome)] += 1
    return (
        _accuracy(outcomes)
        | _calibration(outcomes)
        | {
            "found": _percent([outcome.turn is not None for outcome in outcomes]),
            "speakers_with_alert": round(100 * sum(o.first_alert for o in outcomes) / speakers, 1),
            "without_ded": {key: plain[key] for key in ("ua", "at_shifts")},
            "first_quarter_ua": _accuracy([o for o in outcomes if o.position < 0.25])["ua"],
            "last_quarter_ua": _accuracy([o for o in outcomes if o.position >= 0.75])["ua"],
            "short_turns": {"turns": len(short)} | _calibration(short),
            "confusion": {label: dict(row) for label, row in sorted(confusion.items())},
            "by": {
                column: {
                    value: {
                        "speakers": len({o.line.item.speaker for o in group}),
                        "ua": _accuracy(group)["ua"],
                    }
                    for value, group in _groups(outcomes, column).items()
                }
                for column in columns
            },
        }
    )


def draw_confusion(confusion: dict[str, dict[str, int]], labels: list[str], path: Path) -> None:
    from matplotlib.figure import Figure

    rows = [label for label in labels if label in confusion]
    columns = labels + [MISSED] * any(MISSED in row for row in confusion.values())
    counts = np.array([[confusion[row].get(column, 0) for column in columns] for row in rows])
    shares = 100 * counts / counts.sum(axis=1, keepdims=True)
    figure = Figure(figsize=(2 + 0.7 * len(columns), 1.6 + 0.6 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=100)
    axes.set_xticks(range(len(columns)), columns, rotation=35, ha="right", parse_math=False)
    axes.set_yticks(range(len(rows)), rows, parse_math=False)
    axes.set(xlabel="Reported", ylabel="Labelled", title="Per cent of each label's turns")
    for (row, column), share in np.ndenumerate(shares):
        axes.text(
            column, row, f"{share:.0f}", ha="center", va="center", c="w" if share > 55 else "k"
        )
    try:
        figure.savefig(path, dpi=110)
    except ValueError as error:
        raise StreamerError(f"{path}: {error}") from None
