"""How well `sentiment` finds upset customers in real chats, and leaves routine ones alone.

python benchmarks/chats.py DATA/text [--model NAME]

MAIA's files are scored in English and in the customers' own language. Of the satisfaction ratings,
the first 3,000 rows are scored in their dialogues, and each turn alone. The routine chats are those
that the text encoder was not trained on.
"""

import argparse
import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from streamer import Tracker, Turn
from streamer.evaluation.metrics import roc_auc
from streamer.training.data.texts import is_held_out, read_routine

UPSET = ("disappointment", "frustration", "anger")
SATISFACTION_ROWS, UPSET_BELOW = 3000, 2.7

Line = tuple[str, str, bool | None]  # the speaker, the text, and whether a customer is upset


def play(tracker: Tracker, chats: Iterable[Iterable[Line]]) -> Iterator[tuple[Turn, bool]]:
    for lines in chats:
        chat = tracker.open_chat()
        for speaker, text, upset in lines:
            turn = next(event for event in chat.say(speaker, text) if isinstance(event, Turn))
            if upset is not None:
                yield turn, upset


def auc(tracker: Tracker, chats: Iterable[Iterable[Line]]) -> float:
    """A turn that is not scored counts as neutral."""
    turns, upset = zip(*play(tracker, chats), strict=True)
    return round(roc_auc([-(turn.sentiment or 0) for turn in turns], upset), 3)


def maia_lines(dialogue: dict, labels: list[str], english: bool) -> Iterator[Line]:
    for turn in dialogue["turns"]:
        customer = turn["floor"] == "inbound"  # the agents wrote English
        texts = turn["text_mt" if customer == english else "text_src"]
        for text, label in zip(texts, turn["Emotion"], strict=True):
            yield ("customer", text, labels[label] in UPSET) if customer else ("agent", text, None)


def rated_chats(path: Path) -> list[list[Line]]:
    rows = map(json.loads, path.read_text().splitlines()[:SATISFACTION_ROWS])
    return [
        [
            (r["speaker"], r["text"], r["satisfaction"] and r["satisfaction"] < UPSET_BELOW)
            for r in own
        ]
        for _, own in itertools.groupby(rows, lambda row: row["call"])
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="default")
    args = parser.parse_args()
    tracker, labels = Tracker(args.model), (args.folder / "maia/labels.txt").read_text().split()
    for path in sorted((args.folder / "maia").glob("*.json")):
        dialogues = json.loads(path.read_bytes())
        english, own = (
            auc(tracker, (maia_lines(each, labels, english) for each in dialogues))
            for english in (True, False)
        )
        print(f"MAIA {path.stem}: ROC AUC {english} in English, {own} in their own language")

    chats = rated_chats(args.folder / "satisfaction/sgd.jsonl")
    alone = [[line] for lines in chats for line in lines if line[2] is not None]
    print(
        f"Satisfaction: ROC AUC {auc(tracker, chats)} in the dialogue, {auc(tracker, alone)} alone"
    )

    routine = read_routine(args.folder / "support/routine.jsonl")
    chats = [[("customer", s.text, False) for s in routine[c]] for c in routine if is_held_out(c)]
    polarity = tracker.bundle.description.polarity
    negative = [polarity.get(turn.emotion, 0) < 0 for turn, _ in play(tracker, chats)]
    print(f"Routine: {sum(negative) / len(negative):.1%} of {len(negative)} turns called negative")


if __name__ == "__main__":
    main()
