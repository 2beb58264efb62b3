"""Accuracy of `Chat.say(audio=...)` against that of a call, on the same clips in the same order.

    python benchmarks/own_turns.py DATA/emotion.csv

Each test speaker gives a few neutral clips and then runs of other emotions. No text is given.
"""

import argparse
import csv
import random
from collections import defaultdict
from pathlib import Path

import numpy as np

from streamer import Tracker, Turn
from streamer.audio.files import read_audio

LABELS = ("neutral", "happy", "sad", "angry")
RUN = 3


def clips_in_order(rows: list[dict[str, str]], rng: random.Random) -> list[dict[str, str]]:
    by_label = [[row for row in rows if row["emotion"] == label] for label in LABELS]
    runs = [rng.sample(each, min(RUN, len(each))) for each in by_label]
    return [row for run in (runs[0], *rng.sample(runs[1:], len(runs) - 1)) for row in run]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--model", default="default")
    args = parser.parse_args()
    speakers, tracker, rng = defaultdict(list), Tracker(args.model), random.Random(0)
    with args.manifest.open() as file:
        for row in csv.DictReader(file):
            if row["split"] == "test":
                speakers[row["speaker"]].append(row)
    right = defaultdict(list)
    for rows in speakers.values():
        call, chats = None, {name: tracker.open_chat() for name in ("say", "say, padded")}
        for row in clips_in_order(rows, rng):
            audio, rate = read_audio(args.manifest.parent / row["path"])
            padded = np.pad(audio.mean(axis=1), rate)
            call = call or tracker.open_call(rate, speakers=1)
            results = {
                "a call": call.push(padded),
                "say": chats["say"].say("A", audio=audio.mean(axis=1), rate=rate),
                "say, padded": chats["say, padded"].say("A", audio=padded, rate=rate),
            }
            for name, events in results.items():
                turns = [event for event in events if isinstance(event, Turn)]
                longest = max(turns, key=lambda turn: turn.seconds, default=None)
                right[name].append(bool(longest) and longest.emotion == row["emotion"])
    for name, marks in right.items():
        print(f"{name}: {np.mean(marks):.1%} of {len(marks)} clips, by {len(speakers)} speakers")


if __name__ == "__main__":
    main()
