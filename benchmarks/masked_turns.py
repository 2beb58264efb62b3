"""The share of ordinary turns that masking changes.

    python benchmarks/masked_turns.py DATA [--show]

`--show` prints each changed turn, as it was and as masked.
"""

import argparse
import csv
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from streamer.words.masking import Masker

Row = dict[str, str]  # call, speaker, text, and a language if it is not English
DIALOGUES = Path(__file__).parent.parent / "models" / "dialogues"
# The other five were read while the rules were written.
HELD_OUT = "calls-contrasts", "calls-services", "chats-escalations", "chats-orders", "chats-shops"


def json_lines(path: Path) -> Iterator[Row]:
    with path.open(encoding="utf-8") as file:
        yield from map(json.loads, file)


def dialogues(*names: str, language: str = "en") -> Iterator[Row]:
    for name in names:
        with (DIALOGUES / f"{name}.tsv").open(encoding="utf-8") as file:
            rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
            yield from (row for row in rows if row.get("language", "en") == language)


def maia(path: Path, language: str) -> Iterator[Row]:
    """Both sides in the customer's language."""
    for chat in json.loads(path.read_bytes()):
        for turn in chat["turns"]:
            sentences = turn["text_src" if turn["floor"] == "inbound" else "text_mt"]
            text = re.sub("#[A-Z_]+#", "Name", " ".join(sentences))  # the corpus's own redactions
            yield {"call": chat["id"], "speaker": turn["floor"], "text": text, "language": language}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--show", action="store_true")
    args = parser.parse_args()
    folder = args.data / "text"
    sets = {
        "public posts": json_lines(folder / "support" / "public-posts.jsonl"),
        "written dialogues": dialogues(*HELD_OUT),
        "service dialogues": json_lines(folder / "satisfaction" / "sgd.jsonl"),
        "German chats": maia(folder / "maia" / "de_client_02_a.json", "de"),
        "Portuguese chats": maia(folder / "maia" / "pt_pt_client_03_a.json", "pt"),
        "Spanish dialogues": dialogues("spanish-portuguese", language="es"),
        "Portuguese dialogues": dialogues("spanish-portuguese", language="pt"),
        "German dialogues": dialogues("german-french", language="de"),
        "French dialogues": dialogues("german-french", language="fr"),
    }
    for name, rows in sets.items():
        maskers: defaultdict[str, Masker] = defaultdict(Masker)
        pairs = [
            (r["text"], maskers[r["call"]].mask(r["speaker"], r["text"], r.get("language", "en")))
            for r in rows
        ]
        changed = [pair for pair in pairs if pair[0] != pair[1]]
        for pair in changed if args.show else ():
            print(name, *pair, sep="\t")
        print(f"{name}: {len(changed)} of {len(pairs)} turns, {len(changed) / len(pairs):.1%}")


if __name__ == "__main__":
    main()
