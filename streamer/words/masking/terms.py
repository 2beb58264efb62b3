"""Sets of words and phrases, which match in any case and with or without accents."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property

ACCENTS = r"\u0300-\u036f"  # combining marks, as a range of a character class
NUMERAL, START = "#", "^"
_ACCENT = re.compile(f"[{ACCENTS}]")
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})
_ACCENTED = {"a": "áàâãä", "e": "éèê", "i": "íî", "o": "óôõö", "u": "úûü", "c": "ç", "n": "ñ"}


def fold(text: str) -> str:
    """The text in lower case, without accents, and with one kind of apostrophe and of space."""
    if text.isascii():
        return text.lower()
    return _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold()).replace("\u2019", "'")


@cache
def spellings(entry: str) -> set[str]:
    """The terms for an entry of a lexicon's file: "gultig" and "gueltig" for "gültig"."""
    term = entry.removesuffix("*").replace("_", " ")
    return {fold(term), fold(term.translate(_UMLAUTS))}


def any_of(terms: Iterable[str], accents: bool = False) -> str:
    """A regular expression for folded text, or with `accents` for text as it was written."""
    longest_first = sorted(terms, key=lambda term: (-len(term), term))
    pattern = "|".join(map(re.escape, longest_first)) or "(?!)"
    if accents:
        pattern = "".join(
            f"[{sign}{_ACCENTED[sign]}][{ACCENTS}]?" if sign in _ACCENTED else sign
            for sign in pattern
        )
    return f"(?:{pattern})"


class Terms(frozenset[str]):
    """Folded words, endings ("-nummer") and phrases ("mot de passe", "ends+in")."""

    def has_word(self, word: str) -> bool:
        return word in self or word.endswith(self._endings)

    def find(self, words: Sequence[str]) -> Iterator[int]:
        """The place of each word that belongs to a term."""
        endings, phrases = self._endings, self._phrases
        if not endings and self.isdisjoint(words) and phrases.keys().isdisjoint(words):
            return
        for at, word in enumerate(words):
            if word in self or word.endswith(endings):
                yield at
            for phrase, length in phrases.get(word, ()):
                if list(words[at : at + len(phrase)]) == phrase:
                    yield from range(at, at + length)

    @cached_property
    def _endings(self) -> tuple[str, ...]:
        return tuple(term[1:] for term in self if term.startswith("-"))

    @cached_property
    def _phrases(self) -> dict[str, list[tuple[list[str], int]]]:
        """By first word: all the words, and how many of them come before any "+"."""
        phrases = defaultdict(list)
        for term in self:
            if len(words := re.split("[ +]", term)) > 1:
                phrases[words[0]].append((words, len(term.partition("+")[0].split())))
        return dict(phrases)
