"""Tagging of a turn's tokens: cues, doubtful number words, and the parts of dates."""

import re
from itertools import pairwise

from streamer.words.languages import SUPPORTED
from streamer.words.masking.lexicon import lexicon_of
from streamer.words.masking.terms import NUMERAL, START
from streamer.words.masking.tokens import Context, Kind, Token
from streamer.words.masking.vocabulary import Vocabulary

_CLITIC = re.compile(r"^[ld]'|'s$")  # "l'IBAN", "the PIN's"


def tag(tokens: list[Token], vocabulary: Vocabulary) -> None:
    own, every = vocabulary.own, vocabulary.all
    words = [_CLITIC.sub("", t.word) if "'" in t.word else t.word for t in tokens]
    for token in tokens:
        if token.word in every.repeats:
            token.kind, token.languages = Kind.UNLIKELY, frozenset(SUPPORTED)
        elif token.word in every.homophones:
            token.kind = Kind.UNLIKELY
        elif token.languages:
            token.kind = _kind_of_number_word(token, vocabulary)
        elif token.word in every.months:
            token.kind = Kind.DATE_WORD
    for at in own.idioms.find(words):
        tokens[at].kind = Kind.WORD
    if any(token.kind is Kind.DATE_WORD for token in tokens):
        _tag_ordinal_dates(tokens, vocabulary)
        _tag_months(tokens, vocabulary, own.not_months.find(words))
    _tag_cues(tokens, words, vocabulary)


def _kind_of_number_word(token: Token, vocabulary: Vocabulary) -> Kind:
    languages = set(token.languages)
    if languages.isdisjoint(vocabulary.likely):
        languages.add(vocabulary.language)  # where it may be an ordinary word
    lexicons = [lexicon_of(language) for language in languages]
    if any(token.word in lexicon.unlikely_numbers for lexicon in lexicons):
        return Kind.UNLIKELY
    if any(token.word in lexicon.ambiguous_numbers for lexicon in lexicons):
        return Kind.AMBIGUOUS
    return Kind.NUMERAL


def _tag_ordinal_dates(tokens: list[Token], vocabulary: Vocabulary) -> None:
    """Make numerals of the ordinals in "twenty-fifth" and "the ninth of the sixth"."""
    for tens, ordinal in pairwise(tokens):
        if ordinal.kind is Kind.DATE_WORD and ordinal.gap == "-" and tens.kind is Kind.NUMERAL:
            ordinal.kind, ordinal.languages = Kind.NUMERAL, tens.languages
    shapes = [NUMERAL if token.kind is Kind.DATE_WORD else token.word for token in tokens]
    for at in vocabulary.own.ordinal_dates.find(shapes):
        if shapes[at] == NUMERAL and tokens[at].word not in vocabulary.all.months:
            tokens[at].kind, tokens[at].languages = Kind.NUMERAL, frozenset(SUPPORTED)


def _tag_months(tokens: list[Token], vocabulary: Vocabulary, not_months: set[int]) -> None:
    """Make a month beside a number, and an ordinal beside a month, parts of a date."""
    months, links = vocabulary.all.months, vocabulary.all.date_links
    places = [at for at, token in enumerate(tokens) if token.word not in links]
    for n, at in enumerate(places):
        if tokens[at].word not in months or at in not_months:
            continue
        for other in (tokens[near] for near in places[max(n - 1, 0) : n + 2] if near != at):
            if _may_be_day_or_year(other, tokens[at]) and other.word not in months:
                tokens[at].kind, other.kind = Kind.MONTH, Kind.NUMERAL
                if other.word.isalpha() and not other.languages:
                    other.languages = frozenset(SUPPORTED)


def _may_be_day_or_year(token: Token, month: Token) -> bool:
    if token.kind is not Kind.UNLIKELY:
        return token.kind is not Kind.WORD
    # In any turn, "once de mayo" is Spanish.
    return token.start < month.start and any(
        month.word in lexicon.months and token.word not in lexicon.words
        for lexicon in map(lexicon_of, token.languages)
    )


def _tag_cues(tokens: list[Token], words: list[str], vocabulary: Vocabulary) -> None:
    every = vocabulary.all
    shapes = [START] + [
        NUMERAL if token.kind is Kind.NUMERAL else word
        for token, word in zip(tokens, words, strict=True)
    ]
    for context, terms in (
        (Context.SECRET, every.secret_cues),
        (Context.TOPIC, every.topic_cues),
        (Context.DATE, every.date_cues),
        (Context.PASSWORD, every.password_cues),
    ):
        for at in terms.find(shapes, unless=vocabulary.own.not_cues):
            tokens[at - 1].cues += (context,)
