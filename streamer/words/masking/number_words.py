"""Number words in every supported language, with or without accents."""

import re
from functools import lru_cache
from typing import NamedTuple

from text_to_num import alpha2digit  # type: ignore[import-untyped]

from streamer.words.languages import SUPPORTED
from streamer.words.masking.lexicon import lexicon_of

LONGEST_NUMBER_WORD = 80  # letters; German writes a number as one word


class NumberWord(NamedTuple):
    """The languages in which a word is a number."""

    cardinal: frozenset[str] = frozenset()
    ordinal: frozenset[str] = frozenset()


NO_NUMBER = NumberWord()


@lru_cache(maxsize=8192)
def read_number_word(word: str) -> NumberWord:
    """The word is folded."""
    values = {language: to_figures(word, language) for language in SUPPORTED}
    numbers = {language for language, value in values.items() if value[:1].isdecimal()}
    if not numbers or any(re.fullmatch(lexicon_of(x).not_numerals, word) for x in SUPPORTED):
        return NO_NUMBER
    cardinal = frozenset(x for x in numbers if values[x].replace(" ", "").isdecimal())
    return NumberWord(cardinal, frozenset(numbers - cardinal))


def to_figures(text: str, language: str) -> str:
    """Write every number word of one language in figures, however small the number."""
    for pattern, spelling in _respellings(language):
        text = pattern.sub(spelling, text) if pattern.search(text) else text
    # It refuses a lone surrogate, which JSON can carry.
    return alpha2digit(text.encode(errors="replace").decode(), language, threshold=0)


@lru_cache
def _respellings(language: str) -> list[tuple[re.Pattern[str], str]]:
    return [(re.compile(old), new) for old, new in lexicon_of(language).respellings]
