"""The sentences that the text encoder learns from, and the dialogues that the cell learns from."""

import hashlib
import json
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from streamer.errors import InputError
from streamer.inference import shipped_folder
from streamer.tables import read_table, read_text
from streamer.words.languages import ENGLISH

# What a sentence alone shows of its speaker's feelings.
TONES = (
    "neutral",
    "problem",
    "confused",
    "worried",
    "disappointed",
    "frustrated",
    "angry",
    "sarcastic",
    "pleased",
    "apologetic",
)
# Dialogue acts: what a sentence does. They are all that is taken from an unscored party's words.
ACTS = (
    "other",
    "assent",
    "courtesy",
    "objection",
    "escalation",
    "refusal",
    "imposition",
    "remedy",
)
# How a customer feels, to someone who has followed the dialogue so far.
MOODS = ("calm", "pleased", "bothered", "upset", "sad", "worried")
AGENT = "agent"

_CALM_TONES = ("neutral", "problem", "confused", "pleased", "apologetic")
_HELD_OUT = 8  # one dialogue in so many is kept from the encoder
# GoEmotions' other classes have no counterpart in a support call.
_COMMENTS = {
    "neutral": "neutral curiosity realization",
    "confused": "confusion",
    "worried": "fear nervousness",
    "disappointed": "disappointment sadness grief",
    "frustrated": "annoyance",
    "angry": "anger disgust",
    "pleased": "gratitude joy relief admiration excitement love",
    "apologetic": "remorse",
}


class Sentence(NamedTuple):
    """Labels are partial: the sentence has one of `tones`, and one of `acts`."""

    text: str
    tones: tuple[str, ...]
    acts: tuple[str, ...] = ACTS
    speaker: str = ""
    mood: str = ""

    @property
    def is_plain(self) -> bool:
        """Whether it is known to show no feeling."""
        return self.tones == ("neutral",)


class Script(NamedTuple):
    """A written dialogue, or a group of contrasting sentences."""

    name: str
    language: str
    spoken: bool
    sentences: list[Sentence]

    @property
    def has_moods(self) -> bool:
        return any(sentence.mood for sentence in self.sentences)


def is_held_out(call: str) -> bool:
    return zlib.crc32(call.encode()) % _HELD_OUT == 0


def read_scripts(pattern: str = "*.tsv") -> list[Script]:
    """The shipped, model-labelled dialogues. Those under `test/` are only for measuring."""
    scripts: dict[str, Script] = {}
    for path in sorted((shipped_folder() / "dialogues").glob(pattern)):
        for line, row in read_table(path, ("call", "speaker", "tone", "text")):
            name, spoken = row["call"], row.get("medium") == "spoken"
            script = scripts.setdefault(
                name, Script(name, row.get("language", ENGLISH), spoken, [])
            )
            script.sentences.append(_labelled(row["text"], row, f"{path}, line {line}"))
    return list(scripts.values())


def read_posts(path: Path) -> dict[str, list[Sentence]]:
    """Real customers' posts, by thread. Their shipped labels name them by checksum."""
    table = shipped_folder() / "post-labels.tsv"
    labels = {row["checksum"]: row for _, row in read_table(table, ("checksum", "tone", "act"))}
    threads = defaultdict(list)
    for call, text in _read_turns(path):
        if row := labels.get(hashlib.sha256(text.encode()).hexdigest()[:12]):
            threads[call].append(_labelled(text, row, str(table)))
    return threads


def read_routine(path: Path) -> dict[str, list[Sentence]]:
    """Customers' turns of routine chats, by chat. Nobody labelled them; they are taken as calm."""
    chats = defaultdict(list)
    for call, text in _read_turns(path):
        chats[call].append(Sentence(text, _CALM_TONES))
    return chats


def read_comments(folder: Path) -> list[Sentence]:
    """GoEmotions' training set, as it is published."""
    tone_of = {name: tone for tone, names in _COMMENTS.items() for name in names.split()}
    classes = [tone_of.get(name) for name in read_text(folder / "labels.txt").split()]
    comments = []
    for line in read_text(folder / "train.tsv").strip().split("\n"):
        text, numbers, _ = line.split("\t")
        if tones := {tone for number in numbers.split(",") if (tone := classes[int(number)])}:
            comments.append(Sentence(text, tuple(sorted(tones))))
    return comments


def _read_turns(path: Path) -> Iterator[tuple[str, str]]:
    for line in read_text(path).strip().split("\n"):
        turn = json.loads(line)
        yield turn["call"], turn["text"]


def _labelled(text: str, row: dict[str, str], place: str) -> Sentence:
    def label(column: str, known: Sequence[str]) -> tuple[str, ...]:
        if (value := row.get(column)) and value not in known:
            raise InputError(f"{place}: the {column} is not one of {', '.join(known)}")
        return (value,) if value else ()

    speaker, tones = row.get("speaker", ""), label("tone", TONES)
    # An agent's "it cannot be done" must not teach that a customer's is neutral.
    if not tones or (speaker, tones) == (AGENT, ("neutral",)):
        tones = _CALM_TONES
    return Sentence(text, tones, label("act", ACTS) or ACTS, speaker, "".join(label("mood", MOODS)))
