"""Whether `arousal` ranks an actor's angry and happy turns above their neutral and sad ones.

    python benchmarks/arousal.py DATA/emotion.csv ravdess nemo ased eyase

The clips are composed into calls as by `erc-stream evaluate`. It prints each corpus's ROC AUC, over
pairs of one speaker's turns: in the same call, and in any.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np

from streamer import Tracker
from streamer.evaluation.labelled import read_manifest
from streamer.evaluation.playback import play_calls

RAISED = {"angry": True, "happy": True, "neutral": False, "sad": False}


def auc(groups) -> float:
    signs = [np.sign(np.subtract.outer(own[True], own[False])).ravel() for own in groups.values()]
    return round((1 + np.concatenate(signs).mean()) / 2, 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("corpora", nargs="+")
    parser.add_argument("--model", default="default")
    args = parser.parse_args()
    tracker, clips = Tracker(args.model), read_manifest(args.manifest)
    for corpus in args.corpora:
        own = [clip for clip in clips if clip.corpus == corpus]
        by_call, by_speaker = (defaultdict(lambda: defaultdict(list)) for _ in range(2))
        for call, results in enumerate(
            play_calls(tracker, own, calls=40, turns=16, phone=None, seed=0)
        ):
            for truth, _, turn, _ in results:
                if turn and truth.label in RAISED:
                    for group in by_call[call, truth.party], by_speaker[truth.item.speaker]:
                        group[RAISED[truth.label]].append(turn.arousal)
        print(
            json.dumps({"corpus": corpus, "same_call": auc(by_call), "any_call": auc(by_speaker)})
        )


if __name__ == "__main__":
    main()
