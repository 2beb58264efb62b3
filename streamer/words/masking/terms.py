"""Sets of words and phrases, which match in any case and with or without accents."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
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

    def find(self, words: list[str], unless: "Terms | None" = None) -> set[int]:
        """The places of the words that belong to a term, and to none of `unless`."""
        places = set()
        if endings := self._endings:
            places = {at for at, word in enumerate(words) if word.endswith(endings)}
        if not self._by_first_word.keys().isdisjoint(words):
            for at, word in enumerate(words):
                for phrase, length in self._by_first_word.get(word, ()):
                    if words[at : at + len(phrase)] == phrase:
                        places.update(range(at, at + length))
        return places - unless.find(words) if places and unless else places

    @cached_property
    def _endings(self) -> tuple[str, ...]:
        return tuple(term[1:] for term in self if term.startswith("-"))

    @cached_property
    def _by_first_word(self) -> dict[str, list[tuple[list[str], int]]]:
        """Each term's words, and how many of them come before any "+"."""
        phrases = defaultdict(list)
        for term in self:
            words = re.split("[ +]", term)
            phrases[words[0]].append((words, len(term.partition("+")[0].split())))
        return dict(phrases)
