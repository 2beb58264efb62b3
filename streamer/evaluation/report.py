"""The figures and the picture that `evaluate` gives. Figures are percentages, but for the ECE."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from streamer.errors import StreamerError
from streamer.evaluation.metrics import recalls, weighted_f1
from streamer.evaluation.playback import ClipResult

MISSED = "(no turn)"
_BINS = 10
_SHORT_S = 0.8
_NUMBERS_IN_BANDS = 8  # a column with more distinct numbers than this, such as age, is grouped


def _decoded(result: ClipResult) -> str:
    return (result.turn and result.turn.emotion) or MISSED


def _likeliest(result: ClipResult) -> str:
    probabilities = result.turn and result.turn.probabilities
    return max(probabilities, key=probabilities.__getitem__) if probabilities else MISSED


def _percent(values: Sequence[float]) -> float | None:
    return round(100 * sum(values) / len(values), 1) if values else None


def _accuracy(
    results: Sequence[ClipResult], predicted: Sequence[str] | None = None
) -> dict[str, Any]:
    predicted = predicted or [_decoded(result) for result in results]
    truth = [result.truth.label for result in results]
    hits = [a == b for a, b in zip(truth, predicted, strict=True)]
    recall = recalls(truth, predicted)
    shifted = [result.truth.is_shift for result in results]
    return {
        "turns": len(truth),
        "ua": _percent([*recall.values()]),
        "weighted_f1": _percent([weighted_f1(truth, predicted)]) if truth else None,
        "at_shifts": _percent([hit for hit, shift in zip(hits, shifted, strict=True) if shift]),
        "recall": {label: _percent([share]) for label, share in recall.items()},
    }


def _calibration(results: Sequence[ClipResult]) -> dict[str, Any]:
    """The expected calibration error: how far confidence is from accuracy, over ten equal bins."""
    pairs = [(r.turn.confidence or 0, _decoded(r) == r.truth.label) for r in results if r.turn]
    confidence, correct = np.array(pairs, float).reshape(-1, 2).T
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    error = np.abs(np.bincount(bins, confidence - correct)).sum() / max(1, len(pairs))
    return {
        "ece": round(float(error), 3) if pairs else None,
        "mean_confidence": _percent(confidence.tolist()),
        "accuracy": _percent(correct.tolist()),
    }


def _groups(results: Sequence[ClipResult], column: str) -> dict[str, list[ClipResult]]:
    values = [result.truth.item.columns.get(column) or "(empty)" for result in results]
    if len({value for value in values if value.isdecimal()}) > _NUMBERS_IN_BANDS:
        values = [
            f"{int(v) // 20 * 20}-{int(v) // 20 * 20 + 19}" if v.isdecimal() else v for v in values
        ]
    groups = defaultdict(list)
    for value, result in zip(values, results, strict=True):
        groups[value].append(result)
    return dict(sorted(groups.items()))


def make_report(results: Sequence[ClipResult], columns: Sequence[str] = ()) -> dict[str, Any]:
    plain = _accuracy(results, [_likeliest(result) for result in results])
    speakers = sum(result.truth.previous is None for result in results)
    short = [r for r in results if r.turn and r.turn.seconds < _SHORT_S]
    confusion: dict[str, Counter[str]] = defaultdict(Counter)
    for result in results:
        confusion[result.truth.label][_decoded(result)] += 1
    return (
        _accuracy(results)
        | _calibration(results)
        | {
            "found": _percent([result.turn is not None for result in results]),
            "speakers_with_alert": round(100 * sum(r.first_alert for r in results) / speakers, 1),
            "without_ded": {key: plain[key] for key in ("ua", "at_shifts")},
            "first_quarter_ua": _accuracy([r for r in results if r.position < 0.25])["ua"],
            "last_quarter_ua": _accuracy([r for r in results if r.position >= 0.75])["ua"],
            "short_turns": {"turns": len(short)} | _calibration(short),
            "confusion": {label: dict(row) for label, row in sorted(confusion.items())},
            "by": {
                column: {
                    value: {
                        "speakers": len({r.truth.item.speaker for r in group}),
                        "ua": _accuracy(group)["ua"],
                    }
                    for value, group in _groups(results, column).items()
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
