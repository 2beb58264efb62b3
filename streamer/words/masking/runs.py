"""Runs of numerals: what may be one number, with the pauses and fillers inside it."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

from streamer.words.languages import SUPPORTED
from streamer.words.masking.number_words import to_figures
from streamer.words.masking.terms import fold
from streamer.words.masking.tokens import Context, Kind, Token
from streamer.words.masking.vocabulary import Vocabulary

CURRENCY_SIGNS = "$£€¥₹"
_PUNCTUATION = re.compile(r"[,.;:!?¿¡…()\n]")
_MOST_LINKS = 4  # words between two numerals of a run
_MOST_CONVERTED = 24  # tokens; a longer run is no quantity, so its value does not matter
_CONTEXT = 60  # characters


class Run:
    """The tokens from `first` to `last`, both included."""

    def __init__(
        self, text: str, tokens: list[Token], vocabulary: Vocabulary, first: int, last: int
    ) -> None:
        self._text, self._all, self.vocabulary = text, tokens, vocabulary
        self.first, self.last = first, last
        self.tokens = tokens[first : last + 1]
        self.start, self.end = tokens[first].start, tokens[last].end

    @cached_property
    def before(self) -> str:
        return fold(self._text[max(0, self.start - _CONTEXT) : self.start])

    @cached_property
    def after_as_written(self) -> str:
        return self._text[self.end : self.end + _CONTEXT]

    @cached_property
    def after(self) -> str:
        return fold(self.after_as_written)

    def as_written(self, token: Token) -> str:
        return self._text[token.start : token.end]

    def has(self, kind: Kind) -> bool:
        return any(token.kind is kind for token in self.tokens)

    @cached_property
    def figures(self) -> str:
        """The run with its number words as figures and its months as M: "4th of M 19 82"."""
        if len(self.tokens) > _MOST_CONVERTED:
            return "0" * len(self.tokens)
        pieces = []
        for token in self.tokens:
            gap = " " if token.gap == "-" and token.languages else fold(token.gap)
            pieces += [gap, "M" if token.kind is Kind.MONTH else token.word]
        figures = "".join(pieces[1:])
        # "un" is Spanish too, so the language with most of the words goes first.
        languages = sorted(SUPPORTED, key=lambda x: x != self.vocabulary.language)
        votes = Counter(x for x in languages for token in self.tokens if x in token.languages)
        for language, _ in votes.most_common():
            figures = to_figures(figures, language)
        return figures

    @cached_property
    def digits(self) -> int:
        """How many digits it gives away."""
        repeats, prepositions = self.vocabulary.all.repeats, self.vocabulary.own.range_words
        unwritten = sum(
            repeats.get(token.word, not token.languages and token.word not in prepositions)
            for token in self.tokens
            if token.kind is Kind.UNLIKELY
        )
        return sum(map(str.isdecimal, self.figures)) + unwritten

    @property
    def opens_clause(self) -> bool:
        """Whether it comes first, after punctuation, or after a word such as "is" or "then"."""
        if self.first == 0 or follows_pause(self.tokens[0]):
            return True
        previous = self._all[self.first - 1]
        return previous.word in self.vocabulary.all.lead_ins or Context.SECRET in previous.cues

    @property
    def ends_turn(self) -> bool:
        return self.last == len(self._all) - 1

    @property
    def closes_clause(self) -> bool:
        if self.ends_turn:
            return True
        following = self._all[self.last + 1]
        return following.word in self.vocabulary.all.links or follows_pause(following)

    @property
    def next_word(self) -> str:
        """The word that follows in the same clause, if any."""
        return "" if self.closes_clause else self._all[self.last + 1].word

    def part(self, first: int, last: int) -> "Run":
        return Run(self._text, self._all, self.vocabulary, first, last)

    def split(self) -> list["Run"]:
        """The parts that pauses and linking words divide it into."""
        parts: list[list[int]] = []
        for at in _numerals(self._all, self.first, self.last):
            if parts and parts[-1][-1] == at - 1 and len(self._all[at].gap) < 2:
                parts[-1].append(at)
            else:
                parts.append([at])
        return [self.part(part[0], part[-1]) for part in parts]

    def core(self) -> "Run | None":
        """The run without the doubtful words at its ends, as in "um, 20" or "for 20"."""
        places = _numerals(self._all, self.first, self.last)
        sure = [at for at in places if self._all[at].kind in (Kind.NUMERAL, Kind.MONTH)]
        for left, right in pairwise(places):
            if self._go_together(left, right, len(places)):
                sure += [left, right]
        if sure:
            return self.part(min(sure), max(sure))
        # An ambiguous word is a number if it is a clause by itself: "it's one", not "no one".
        ambiguous = [self.part(at, at) for at in places if self._all[at].kind is Kind.AMBIGUOUS]
        alone = [run for run in (self, *ambiguous) if run.opens_clause and run.closes_clause]
        return self.part(alone[0].first, alone[-1].last) if ambiguous and alone else None

    def _go_together(self, left: int, right: int, length: int) -> bool:
        """Whether two neighbours show each other to be numbers: "oh five", "vingt et un"."""
        a, b = self._all[left], self._all[right]
        paused = any(map(follows_pause, self._all[left + 1 : right + 1]))
        own, every = self.vocabulary.own, self.vocabulary.all
        if b.word in every.repeats:
            return False
        if a.word in every.repeats:
            return not paused and right == left + 1 and b.word not in own.range_words
        if a.kind is b.kind is Kind.UNLIKELY and not every.fillers.isdisjoint((a.word, b.word)):
            # "Um um um" is a number, but not "um, um" or "oh oh oh dear".
            is_long = length > (3 if paused else 2)
            if not (is_long and self.closes_clause):
                return False
        return bool(a.languages & b.languages) and (length > 2 or not paused)

    def widen(self, core: "Run") -> "Run":
        """`core` with the doubtful words around it, but for one that goes with the sentence."""
        first, last = self.first, self.last
        places = _numerals(self._all, first, last)
        if first < core.first and not self.opens_clause:
            first = places[1]
        if last > core.last and not self.closes_clause:
            last = places[-2]
        return self.part(min(first, core.first), max(last, core.last))


def follows_pause(token: Token) -> bool:
    return bool(_PUNCTUATION.search(token.gap))


def find_runs(text: str, tokens: list[Token], vocabulary: Vocabulary) -> Iterator[Run]:
    places = _numerals(tokens, 0, len(tokens) - 1)
    if not places:
        return
    first = places[0]
    for left, right in pairwise(places):
        if not _are_linked(tokens, vocabulary, left, right):
            yield Run(text, tokens, vocabulary, first, left)
            first = right
    yield Run(text, tokens, vocabulary, first, places[-1])


def _numerals(tokens: list[Token], first: int, last: int) -> list[int]:
    others = Kind.WORD, Kind.DATE_WORD
    return [at for at in range(first, last + 1) if tokens[at].kind not in others]


def _are_linked(tokens: list[Token], vocabulary: Vocabulary, left: int, right: int) -> bool:
    own, every = vocabulary.own, vocabulary.all
    between = tokens[left + 1 : right]
    if len(between) > _MOST_LINKS:
        return False
    if len(between) == 1 and not between[0].gap and not tokens[right].gap:
        return True  # letters inside a code: "29NWBK60"
    if (
        between
        and between[-1].word in every.conjunctions
        and tokens[right].gap[-1:] in CURRENCY_SIGNS
    ):
        return False
    phrase = " ".join(token.word for token in between)
    is_sure = Kind.UNLIKELY not in (tokens[left].kind, tokens[right].kind)
    if is_sure and (phrase in own.range_words or phrase in own.decimal_points):
        return True
    in_date = Kind.MONTH in (tokens[left].kind, tokens[right].kind)
    return all(
        token.word in every.links
        or (in_date and token.word in every.date_links)
        or (len(token.word) == 1 and token.word not in "ai")
        for token in between
    )
