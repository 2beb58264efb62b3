"""Evidence that a run of numerals is an amount, a duration, a count, a time or a date."""

import re
from enum import IntEnum
from functools import cache

from streamer.words.masking.lexicon import Lexicon, combined_lexicon
from streamer.words.masking.runs import CURRENCY_SIGNS, Run
from streamer.words.masking.terms import ACCENTS, any_of, fold
from streamer.words.masking.tokens import Kind, Token

LONG_DIGITS = 7  # a local phone number


class Evidence(IntEnum):
    NONE = 0
    FORM = 1  # it only looks like one: "86.40", "500", "9 to 5"
    UNIT = 2  # "$80", "4 times", "10:30"; a transcriber may also write a secret so
    PHRASE = 3  # the words before it say so: "paid 150", "since 2023"


_GROUPED = r"[1-9]\d{0,2}[,. ]\d{3}"
_ROUND = r"[1-9]\d?00|[1-9]\d{0,2}(?:[,. ]?000){1,3}"
_DAY = r"(?:[0-2]?\d|3[01])(?:[a-zèºª]{1,3}|\.)?"
_YEAR = r"(?:19|20) ?\d\d"
_DAY_ALONE = re.compile(_DAY)
_NUMERIC_DATE = re.compile(r"\d\d?([/.-])\d\d?\1(?:20)?[1-3]\d|20[1-3]\d-\d\d-\d\d")
_RECENT_YEAR = re.compile(r"20 ?[1-3]\d")  # an earlier one may well be a year of birth
_CLOCK_SIGN = re.compile(r":|\d ?h ?\d")
_SIGN_AFTER = re.compile(rf" ?(?:[%°]|[{CURRENCY_SIGNS}](?!\d))")
_MERIDIEM_AFTER = re.compile(r" ?[ap]\.? ?m\b(?! i\b)")


class _Patterns:
    """One language's regular expressions."""

    def __init__(self, words: Lexicon) -> None:
        # These match `Run.figures`.
        decimals = rf"(?:[.,]\d\d?| {any_of(words.decimal_points)} \d\d?)"
        number = rf"(?:{_ROUND}|(?:{_GROUPED}|\d{{1,6}}){decimals}?|\d\d? \d\d?)"
        to = rf"(?: {any_of(words.range_words)} | ?[-\u2013] ?)[{CURRENCY_SIGNS}]?"
        minutes = rf"(?:[:. h]?[0-5]\d| h [0-5]\d|h| {any_of(words.before_minutes)} [0-5]?\d)"
        clock = rf"(?:[01]?\d|2[0-3]){minutes}?"
        of = rf"(?:,? | {any_of(combined_lexicon().date_links)} |-)"
        days = rf"{_DAY}(?:{to}{_DAY})?"
        self.amount = re.compile(number)
        self.range = re.compile(rf"{number}{to}{number}")
        self.small_range = re.compile(rf"\d\d? {any_of(words.small_range_words)} \d\d?|24/7")
        thousands = rf"[1-9]\d?{words.thousands_separator}\d\d0"
        self.price = re.compile(rf"{_ROUND}|\d{{1,4}}{decimals}|{thousands}")
        self.time = re.compile(rf"{clock}(?:{to}{clock})?")
        self.ordinal = re.compile(rf"\d\d?(?:st|nd|rd|th)(?:{to}\d\d?(?:st|nd|rd|th))?")
        self.year = re.compile(rf"(?:M{of})?{_YEAR}")
        self.date = re.compile(
            rf"(?:{days}{of}M|M{of}{days})(?:{of}(?P<year>{_YEAR}))?(?:, {clock})?"
        )

        # These match the text on either side.
        currency = rf"[{CURRENCY_SIGNS}]|\b{any_of(words.currencies)}\.?"
        self.currency_before = re.compile(rf"(?:{currency}) ?$")
        self.amount_word = re.compile(rf"\b{any_of(words.amount_words)}\b")
        self.amount_before = re.compile(
            rf"\b{any_of(words.amount_words | words.before_quantities)}"
            rf"(?: {any_of(words.hedges)}){{0,3}} (?:r\$ ?|[{CURRENCY_SIGNS}])?$"
        )
        self.since_before = _ending_in(words.since_words)
        self.when_before = _ending_in(words.before_dates)
        self.day_before = _ending_in(words.before_days)
        self.at_before = _ending_in(words.before_times)
        self.whole_before = _ending_in(words.before_fractions)
        gap = rf"[\s-]?(?:{any_of(words.before_units)} )?"
        self.unit_after = re.compile(rf"{gap}{any_of(words.units)}(?![^\W\d]|'\w)")
        self.word_after = re.compile(rf"(?i){gap}((?:[^\W\d]|[{ACCENTS}])+(?:['\u2019]\w+)?)")
        self.counted_noun = re.compile(words.counted_noun)

        # This matches a whole turn.
        self.amount_prompt = re.compile(
            rf"\b{any_of(words.amount_prompts)}\b[^.?!\d]{{0,40}}(?:\?|$)"
        )


_patterns = cache(_Patterns)


def _ending_in(terms: frozenset[str]) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w']){any_of(terms)} $")


def asks_for_quantity(text: str, tokens: list[Token], lexicon: Lexicon) -> bool:
    words = [token.word for token in tokens]
    if lexicon.quantity_questions.find(words, unless=lexicon.not_questions):
        return True
    is_named = not lexicon.amount_prompts.isdisjoint(words)
    return is_named and bool(_patterns(lexicon).amount_prompt.search(fold(text)))


def weigh(run: Run) -> Evidence:
    """The evidence for the run as a whole, or else the weakest for any of its parts."""
    whole = _weigh_date(run) or _weigh_quantity(run)
    if whole >= Evidence.UNIT or run.digits >= LONG_DIGITS or len(parts := run.split()) < 2:
        return whole
    weakest = min(_weigh_date(part) or _weigh_quantity(part) for part in parts)
    return weakest if weakest >= Evidence.UNIT else whole


def follows_talk_of_money(run: Run) -> bool:
    return bool(_patterns(run.vocabulary.own).amount_word.search(run.before))


def may_be_date(run: Run) -> bool:
    """Whether it could be a date or a part of one."""
    patterns = _patterns(run.vocabulary.own)
    if patterns.since_before.search(run.before) or patterns.currency_before.search(run.before):
        return False
    forms = patterns.year, _NUMERIC_DATE, patterns.ordinal
    return run.has(Kind.MONTH) or _is_day(run) or any(x.fullmatch(run.figures) for x in forms)


def _is_day(run: Run) -> bool:
    day_before = _patterns(run.vocabulary.own).day_before
    return bool(_DAY_ALONE.fullmatch(run.figures) and day_before.search(run.before))


def _weigh_date(run: Run) -> Evidence:
    figures, patterns = run.figures, _patterns(run.vocabulary.own)
    date = patterns.date.fullmatch(figures)
    if patterns.year.fullmatch(figures) or _NUMERIC_DATE.fullmatch(figures) or date:
        if patterns.since_before.search(run.before):
            return Evidence.PHRASE
        if not date:
            is_birthday = run.has(Kind.MONTH) and not _RECENT_YEAR.search(figures)
            is_when = patterns.when_before.search(run.before) and not is_birthday
            return Evidence.FORM if is_when else Evidence.NONE
        if not date["year"] or _RECENT_YEAR.fullmatch(date["year"]):
            return Evidence.UNIT
    if patterns.time.fullmatch(figures) and (
        _CLOCK_SIGN.search(figures)
        or _MERIDIEM_AFTER.match(run.after)
        or (
            patterns.at_before.search(run.before) and not (figures.isdecimal() and len(figures) > 2)
        )
    ):
        return Evidence.UNIT
    return Evidence.UNIT if patterns.ordinal.fullmatch(figures) or _is_day(run) else Evidence.NONE


def _weigh_quantity(run: Run) -> Evidence:
    figures, patterns = run.figures, _patterns(run.vocabulary.own)
    is_range = patterns.range.fullmatch(figures) and (
        run.digits < LONG_DIGITS or "-" not in figures
    )
    is_price, is_small_range = (
        patterns.price.fullmatch(figures),
        patterns.small_range.fullmatch(figures),
    )
    if not (patterns.amount.fullmatch(figures) or (is_range and run.digits <= LONG_DIGITS + 1)):
        return Evidence.FORM if is_small_range else Evidence.NONE
    has_unit = (
        patterns.unit_after.match(run.after)
        or _SIGN_AFTER.match(run.after)
        or patterns.currency_before.search(run.before)
        or (run.digits <= 2 and patterns.whole_before.search(run.before))
    )
    is_small = is_price or run.digits <= (4 if is_range else 3)
    if patterns.amount_before.search(run.before) and (has_unit or is_small):
        return Evidence.PHRASE
    if has_unit or (is_small and _counts_something(run)):
        return Evidence.UNIT
    return Evidence.FORM if is_price or is_small_range else Evidence.NONE


def _counts_something(run: Run) -> bool:
    words, patterns = run.vocabulary.own, _patterns(run.vocabulary.own)
    if not (found := patterns.word_after.match(run.after_as_written)):
        return False
    noun = fold(found[1])
    # Not "737 gracias", whatever the language of the turn.
    if noun in words.stop_words or noun in words.not_nouns or noun in run.vocabulary.all.fillers:
        return False
    return bool(patterns.counted_noun.fullmatch(found[1]))
