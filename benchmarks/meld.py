"""Every variant of DialogueRNN on MELD's text, with and without DED, as a Markdown table.

    python benchmarks/meld.py DATA/text/meld [--dev]

Weights and DED's weight are chosen on dev. Each figure is the weighted F1 on test: the mean and the
standard deviation of three seeds of the dialogue network, over one fine-tuned text encoder.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
import torch

from streamer.dialogue.decoder import DecoderSettings, search
from streamer.evaluation.metrics import label_scores
from streamer.training.data.corpora import read_labelled
from streamer.training.recipe import Variant
from streamer.training.research.experiment import Experiment, Predictions

ROWS = {
    "No context": None,
    "DialogueRNN": Variant(),
    "With listener update": Variant(listener=True),
    "Without party state": Variant(party_state=False),
    "Without emotion GRU": Variant(emotion_gru=False),
    "Bidirectional": Variant(bidirectional=True),
    "With attention": Variant(attention=True),
    "Bidirectional, with attention": Variant(bidirectional=True, attention=True),
}
SEEDS, STEPS = (0, 1, 2), 130
WEIGHTS = (0.1, 0.25, 0.5, 1.0)


def shift_rate(experiment: Experiment) -> float:
    last, shifts = {}, []
    for turn in (turn for turn in experiment.turns if turn.split == "train"):
        if (key := (turn.call, turn.speaker)) in last:
            shifts.append(last[key] != turn.label)
        last[key] = turn.label
    return float(np.mean(shifts))


def decoded(
    experiment: Experiment, predictions: Predictions, settings: DecoderSettings, *sizes: int
) -> float:
    labels = []
    for _, rows in itertools.groupby(experiment.rows(predictions), lambda row: row["call"]):
        labels += search([(row["speaker"], row["probabilities"]) for row in rows], settings, *sizes)
    return label_scores([turn.label for turn in predictions.turns], labels)["weighted_f1"]


def row(experiment: Experiment, features: torch.Tensor, variant: Variant | None, split: str) -> str:
    figures, shift = [], shift_rate(experiment)
    for seed in SEEDS:
        by_split = experiment.run(
            features, variant or Variant(), STEPS, seed, context=bool(variant)
        )
        choices = [DecoderSettings(shift, weight=weight) for weight in WEIGHTS]
        best = max(choices, key=lambda settings: decoded(experiment, by_split["dev"], settings))
        with_ded = [
            decoded(experiment, by_split[split], best, *sizes) for sizes in ((1, 1), (10, 2))
        ]
        figures.append([experiment.scores(by_split[split])["weighted_f1"], *with_ded])
    cells = zip(np.mean(figures, axis=0), np.std(figures, axis=0, ddof=1), strict=True)
    return " | ".join(f"{mean:.1f} ± {spread:.1f}" for mean, spread in cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--encoder", default="FacebookAI/roberta-base")
    parser.add_argument("--cache", type=Path, default=Path(".cache/erc-stream"))
    parser.add_argument("--dev", action="store_true", help="score on dev, and leave test alone")
    args = parser.parse_args()
    experiment = Experiment(read_labelled(args.folder), regress=False)
    split = "dev" if args.dev else "test"
    print("| | No DED | DED, K=1, n=1 | DED, K=2, n=10 |\n|---|---|---|---|")
    features = experiment.features([args.encoder], "default", args.cache)
    torch.set_num_threads(1)
    for name, variant in ROWS.items():
        print(f"| {name} | {row(experiment, features, variant, split)} |", flush=True)
    features = experiment.features(["cnn"], "default", args.cache)
    print(f"| DialogueRNN on the paper's CNN | {row(experiment, features, Variant(), split)} |")


if __name__ == "__main__":
    main()
