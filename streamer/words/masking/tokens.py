"""A tokeniser that tags numerals: figures in any script, and number words in five languages."""

import re
import unicodedata
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise

from text_to_num import alpha2digit  # type: ignore[import-untyped]

from streamer.words.masking.vocabulary import DATE_LINKS, MONTHS, word_set

LANGUAGES = ("en", "es", "de", "pt", "fr")
REPEATS = {"double": 1, "triple": 2, "treble": 2, "doble": 1, "doppel": 1}  # digits that each adds
# Spellings that text2num lacks, with the language and a spelling that it has.
SPELLINGS = {
    "oh": ("en", "zero"),
    "o": ("en", "zero"),
    "nil": ("en", "zero"),
    "naught": ("en", "zero"),
    "niner": ("en", "nine"),
    "veintiún": ("es", "veintiuno"),
    "veintidos": ("es", "veintidós"),
    "veintitres": ("es", "veintitrés"),
    "veintiseis": ("es", "veintiséis"),
    "fuenf": ("de", "fünf"),
    "funf": ("de", "fünf"),
    "zwoelf": ("de", "zwölf"),
    "meia": ("pt", "seis"),
}
# What a transcriber writes for a digit that it mishears.
_HOMOPHONES = word_set("won to too free tree for fore fix sicks ate nero")
_INTERJECTIONS = word_set("oh o um once")
_AMBIGUOUS = word_set("one un una une uma ein dos meia mil elf null nil neuf seize sept cent cents")
# text2num reads these as numbers too, but nobody reads a secret out in them.
_NOT_NUMERALS = re.compile(
    r"(?:one|ten|first|hundred|thousand|mile?|dose|un[aeo]?|uma?|os?)s|non|quart|quint|sext"
    r"|.*(?:llion|lliard|llones|lhões).*"
)
_AFTER_THE_VERB_MAY = word_set("i we you be have not take need apply")

_FIGURES = r"\d²³¹⁰⁴-⁹₀-₉①-⒛⓪❶-➓〇零一二三四五六七八九"
_LETTERS = rf"(?:[^\W_{_FIGURES}][\u0300-\u036f]*)+"
_TOKEN = re.compile(
    rf"([{_FIGURES}]+)((?:st|nd|rd|th|er|º|ª)\b)?|\[[a-z]+\]|{_LETTERS}(?:['\u2019]{_LETTERS})?",
    re.IGNORECASE,
)
_LONGEST_NUMBER_WORD = 80  # letters; German writes a number as one word
_BATCH = 100  # words; text2num's time grows with the square of the numbers in one string


class Kind(Enum):
    WORD = auto()
    NUMERAL = auto()
    MONTH = auto()  # beside a day or a year
    DATE_WORD = auto()  # a month or an ordinal word that stands alone
    AMBIGUOUS = auto()  # a number word that is also an ordinary word: "one", "un"
    UNLIKELY = auto()  # nearly always an ordinary word: "oh", "um", "for", "double"


@dataclass(slots=True)
class Token:
    word: str  # case-folded
    start: int
    end: int
    gap: str  # the spaces and punctuation before it
    kind: Kind = Kind.WORD
    languages: frozenset[str] = frozenset()  # in which it is a number word


def tokenise(text: str) -> list[Token]:
    tokens: list[Token] = []
    done = 0
    for match in _TOKEN.finditer(text):
        word = unicodedata.normalize("NFKC", match[0]).casefold().replace("\u2019", "'")
        token = Token(word, *match.span(), text[done : match.start()])
        if match[1]:
            token.kind = Kind.NUMERAL
            token.word = "".join(str(int(unicodedata.numeric(figure))) for figure in match[1])
            token.word += "th" if match[2] else ""
        tokens.append(token)
        done = match.end()
    words = [t for t in tokens if t.word.isalpha() and len(t.word) <= _LONGEST_NUMBER_WORD]
    for at in range(0, len(words), _BATCH):
        _tag_words(words[at : at + _BATCH])
    _tag_dates(tokens)
    return tokens


def to_figures(text: str, language: str) -> str:
    """Write every number word of one language in figures, however small the number."""
    # It refuses a lone surrogate, which JSON can carry.
    return alpha2digit(text.encode(errors="replace").decode(), language, threshold=0)


def _tag_words(tokens: list[Token]) -> None:
    words = [token.word for token in tokens]
    line = " ; ".join(words)
    ordinals = set()
    for language in LANGUAGES:
        if (converted := to_figures(line, language)) == line:
            continue
        for token, value in zip(tokens, converted.split(" ; "), strict=True):
            if value.isdecimal():
                token.languages |= {language}
            elif value[0].isdecimal():
                ordinals.add(token.word)
    for token in tokens:
        word = token.word
        if word in SPELLINGS or word in REPEATS:
            token.languages = frozenset({SPELLINGS[word][0]} if word in SPELLINGS else LANGUAGES)
        if word in _HOMOPHONES or word in _INTERJECTIONS or word in REPEATS:
            token.kind = Kind.UNLIKELY
        elif word in _AMBIGUOUS:
            token.kind = Kind.AMBIGUOUS
        elif token.languages and not _NOT_NUMERALS.fullmatch(word):
            token.kind = Kind.NUMERAL
        elif word in MONTHS or word in ordinals:
            token.kind = Kind.DATE_WORD


def _tag_dates(tokens: list[Token]) -> None:
    """Make a month beside a number, and an ordinal beside a month, parts of a date."""
    for tens, ordinal in pairwise(tokens):
        if ordinal.kind is Kind.DATE_WORD and ordinal.gap == "-" and tens.kind is Kind.NUMERAL:
            ordinal.kind, ordinal.languages = Kind.NUMERAL, tens.languages  # "twenty-fifth"
    for day, of, the, month in zip(tokens, tokens[1:], tokens[2:], tokens[3:], strict=False):
        if day.kind is month.kind is Kind.DATE_WORD and (of.word, the.word) == ("of", "the"):
            for ordinal in day, month:  # "the ninth of the sixth"
                ordinal.kind, ordinal.languages = Kind.NUMERAL, frozenset({"en"})
    words = [token for token in tokens if token.word not in DATE_LINKS]
    for at, month in enumerate(words):
        if month.word not in MONTHS:
            continue
        before, after = words[max(at - 1, 0) : at], words[at + 1 : at + 2]
        if month.word == "may" and after and after[0].word in _AFTER_THE_VERB_MAY:
            continue
        for other in before + after:
            if other.kind not in (Kind.WORD, Kind.UNLIKELY) and other.word not in MONTHS:
                month.kind, other.kind = Kind.MONTH, Kind.NUMERAL
                if other.word.isalpha() and not other.languages:
                    other.languages = frozenset(LANGUAGES)
