"""A tokeniser for words, and for figures in any script."""

import re
import unicodedata
from dataclasses import dataclass
from enum import Enum, auto

from streamer.words.masking.number_words import LONGEST_NUMBER_WORD, read_number_word
from streamer.words.masking.terms import ACCENTS, fold

_FIGURES = r"\d²³¹⁰⁴-⁹₀-₉①-⒛⓪❶-➓〇零一二三四五六七八九"
_LETTERS = rf"(?:[^\W_{_FIGURES}][{ACCENTS}]*)+"
_ORDINAL_ENDING = r"(?:st|nd|rd|th|er|[èe]re|[èe]me|\.?[ºª])\b"
_TOKEN = re.compile(
    rf"([{_FIGURES}]+)({_ORDINAL_ENDING})?|\[[a-z]+\]"
    rf"|(?!r\$){_LETTERS}(?:['\u2019]{_LETTERS})?",  # "R$" is a currency sign
    re.IGNORECASE,
)


class Kind(Enum):
    WORD = auto()
    NUMERAL = auto()
    MONTH = auto()  # beside a day or a year
    DATE_WORD = auto()  # a month or an ordinal word that stands alone
    AMBIGUOUS = auto()  # a number word that is also an ordinary word: "one", "un"
    UNLIKELY = auto()  # nearly always an ordinary word: "oh", "um", "for", "double"


class Context(Enum):
    """What a cue, or the recent talk, points to."""

    TOPIC = auto()  # a card or an account was spoken of
    SECRET = auto()  # a secret number was named, or is being read out
    DATE = auto()
    EMAIL = auto()
    PASSWORD = auto()


@dataclass(slots=True)
class Token:
    word: str  # folded
    start: int
    end: int
    gap: str  # the spaces and punctuation before it
    kind: Kind = Kind.WORD
    languages: frozenset[str] = frozenset()  # in which it is a number word
    cues: tuple[Context, ...] = ()


def tokenise(text: str) -> list[Token]:
    """Every number word is a numeral here. `tag` then weighs those that are also other words."""
    tokens: list[Token] = []
    done = 0
    for match in _TOKEN.finditer(text):
        start, end = match.span()
        token = Token(fold(match[0]), start, end, text[done:start])
        if match[1]:
            token.kind = Kind.NUMERAL
            token.word = "".join(str(int(unicodedata.numeric(figure))) for figure in match[1])
            token.word += "th" if match[2] else ""
        elif token.word.isalpha() and len(token.word) <= LONGEST_NUMBER_WORD:
            token.languages, ordinal = read_number_word(token.word)
            if token.languages or ordinal:
                token.kind = Kind.NUMERAL if token.languages else Kind.DATE_WORD
        tokens.append(token)
        done = end
    return tokens
