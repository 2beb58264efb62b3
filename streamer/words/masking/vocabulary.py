"""The choice of word lists for a turn, whose stated language may be wrong.

Words that point to a secret count in every language. Words that point to ordinary talk count only
in the language that the text itself shows. The stated language adds to the first kind alone, so a
wrong one cannot make a secret look harmless.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from streamer.words.languages import ENGLISH, SUPPORTED
from streamer.words.masking.lexicon import Lexicon, combined_lexicon, lexicon_of
from streamer.words.masking.tokens import Token

_MARGIN = 2  # known words; a smaller lead says little about the language


class Vocabulary(NamedTuple):
    language: str  # that the text shows
    likely: frozenset[str]  # that one, and any stated one that the text does not speak against
    own: Lexicon  # of `language`
    all: Lexicon  # of every language


class VocabularyChooser:
    """Follows one conversation's language, so that a short turn is read like those before it."""

    def __init__(self) -> None:
        self._language: str | None = None

    def choose(self, tokens: Sequence[Token], stated: str) -> Vocabulary:
        counts = _count_known_words(tokens)
        language = max(counts, key=counts.__getitem__)  # in a tie, English
        if counts[language] - counts[self._language or ENGLISH] >= _MARGIN:
            self._language = language
        elif self._language:
            language = self._language
        elif counts[ENGLISH] >= _MARGIN:
            self._language = language = ENGLISH
        is_likely = stated in counts and counts[language] - counts[stated] < _MARGIN
        return _vocabulary(language, frozenset((language, stated if is_likely else language)))


def widest_vocabulary(tokens: Sequence[Token]) -> Vocabulary:
    """For text that is no sentence, and so may be in any language."""
    return _vocabulary(VocabularyChooser().choose(tokens, "").language, frozenset(SUPPORTED))


@cache
def _vocabulary(language: str, likely: frozenset[str]) -> Vocabulary:
    return Vocabulary(language, likely, lexicon_of(language), combined_lexicon(likely))


def _count_known_words(tokens: Sequence[Token]) -> dict[str, int]:
    counts, known = dict.fromkeys(SUPPORTED, 0), _languages_by_word()
    for token in tokens:
        if len(token.word) > 1:  # a letter may belong to a spelling
            languages = known.get(token.word, ())
            for language in token.languages.union(languages) if token.languages else languages:
                counts[language] += 1
    return counts


@cache
def _languages_by_word() -> dict[str, list[str]]:
    languages = defaultdict(list)
    for language in SUPPORTED:
        for word in lexicon_of(language).words:
            languages[word].append(language)
    return dict(languages)
