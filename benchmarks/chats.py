"""How well `sentiment` finds upset customers in real support chats: the MAIA corpus.

python benchmarks/chats.py DATA/text/maia
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

from streamer import Tracker, Turn

UPSET = ("disappointment", "frustration", "anger")


def score(tracker: Tracker, path: Path, labels: list[str]) -> None:
    upset, others, began = [], [], time.process_time()
    for dialogue in json.loads(path.read_bytes()):
        chat = tracker.open_chat()
        for turn in dialogue["turns"]:
            customer = turn["floor"] == "inbound"
            speaker, english = ("customer", "text_mt") if customer else ("agent", "text_src")
            for text, label in zip(turn[english], turn["Emotion"], strict=True):
                scored = next(e for e in chat.say(speaker, text) if isinstance(e, Turn))
                if customer:
                    (upset if labels[label] in UPSET else others).append(scored.sentiment)
    area = (1 + np.sign(np.subtract.outer(others, upset)).mean()) / 2
    count = len(upset) + len(others)
    each_ms = 1000 * (time.process_time() - began) / count
    print(f"{path.name}: ROC AUC {area:.3f} on {count} sentences, {each_ms:.1f} ms each")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="default")
    args = parser.parse_args()
    tracker, labels = Tracker(args.model), (args.folder / "labels.txt").read_text().split()
    for path in sorted(args.folder.glob("*.json")):
        score(tracker, path, labels)


if __name__ == "__main__":
    main()
