"""Evidence that a run of numerals is an amount, a duration, a count, a time or a date."""

import re
from enum import IntEnum

from streamer.words.masking.runs import CURRENCY_SIGNS, Run
from streamer.words.masking.tokens import Kind
from streamer.words.masking.vocabulary import AMOUNT_WORDS, CURRENCIES, STOP_WORDS, UNITS

LONG_DIGITS = 7  # a local phone number


class Evidence(IntEnum):
    NONE = 0
    FORM = 1  # it only looks like one: "86.40", "500", "9 to 5"
    UNIT = 2  # "$80", "4 times", "10:30"; a transcriber may also write a secret so
    PHRASE = 3  # the words before it say so: "paid 150", "since 2023"


# These patterns match `Run.figures`.
_DECIMALS = r"(?:[.,]\d\d?| point \d\d?)"
_GROUPED = r"[1-9]\d{0,2}[,. ]\d{3}"
_ROUND = r"[1-9]\d?00|[1-9]\d{0,2}(?:[,. ]?000){1,3}"
_NUMBER = rf"(?:{_ROUND}|(?:{_GROUPED}|\d{{1,6}}){_DECIMALS}?|\d\d? \d\d?)"
_TO = rf"(?: (?:to|or|and|for|y|und|oder|e|et|ou) | ?[-\u2013] ?)[{CURRENCY_SIGNS}]?"
_CLOCK = r"(?:[01]?\d|2[0-3])(?:[:. h]?[0-5]\d)?"
_DAY = r"(?:[0-2]?\d|3[01])(?:[a-zèºª]{1,3}|\.)?"
_YEAR = r"(?:19|20) ?\d\d"
_OF = r"(?:,? | (?:of|the|de|del) |-)"
_DAY_AND_MONTH = rf"(?:{_DAY}(?:{_TO}{_DAY})?{_OF}M|M{_OF}{_DAY}(?:{_TO}{_DAY})?)"

_AMOUNT = re.compile(_NUMBER)
_RANGE = re.compile(rf"{_NUMBER}{_TO}{_NUMBER}")
_SMALL_RANGE = re.compile(r"\d\d? to \d\d?|24/7")
_PRICE = re.compile(rf"{_ROUND}|\d{{1,4}}{_DECIMALS}|[1-9]\d?,\d\d0")
_TIME = re.compile(rf"{_CLOCK}(?:{_TO}{_CLOCK})?")
_ORDINAL = re.compile(rf"\d\d?(?:st|nd|rd|th)(?:{_TO}\d\d?(?:st|nd|rd|th))?")
_A_YEAR = re.compile(rf"(?:M{_OF})?{_YEAR}")
_DATE = re.compile(rf"{_DAY_AND_MONTH}(?:{_OF}(?P<year>{_YEAR}))?(?:, {_CLOCK})?")
_NUMERIC_DATE = re.compile(r"\d\d?([/.-])\d\d?\1(?:20)?[1-3]\d|20[1-3]\d-\d\d-\d\d")
_RECENT_YEAR = re.compile(r"20 ?[1-3]\d")  # an earlier one may well be a year of birth

# These match the text on either side.
_CURRENCY_BEFORE = re.compile(rf"(?:[{CURRENCY_SIGNS}]|\b(?:{'|'.join(CURRENCIES)})\.?) ?$")
_HEDGES = "me|us|of|is|was|a|an|be|to|only|like|just|about|around|over|almost|nearly|another|de|es"
_AMOUNT_WORD = re.compile(rf"\b(?:{'|'.join(AMOUNT_WORDS)})\b")
_AMOUNT_BEFORE = re.compile(
    rf"\b(?:{'|'.join(AMOUNT_WORDS)}|comes to|waited|waiting)(?: (?:{_HEDGES}|for)){{0,3}} "
    rf"[{CURRENCY_SIGNS}]?$"
)
_SINCE_BEFORE = re.compile(r"\b(?:since|desde|seit|depuis)(?: the)? $")
_WHEN_BEFORE = re.compile(r"\b(?:in|on|from|of|for|around|before|after|by|dated|en|im|am|em) $")
_AT_BEFORE = re.compile(r"\b(?:at|by|since|around|before|after|las|às|à) $")
_SIGN_AFTER = re.compile(rf" ?(?:[%°]|[{CURRENCY_SIGNS}](?!\d))")
_MERIDIEM_AFTER = re.compile(r" ?[ap]\.? ?m\b(?! i\b)")
_WORDS_AFTER = re.compile(r"[ -]?(?:(?:more|extra|whole|full|other) )?([^\W\d]+(?:'\w+)?)")
_NOT_PLURALS = re.compile(
    r".*(?:ss|us|is|'s)|comes|goes|follows|sounds|seems|looks|ends|starts|cheers|perhaps|regards"
)


def weigh(run: Run) -> Evidence:
    """The evidence for the run as a whole, or else the weakest for any of its parts."""
    whole = _weigh_date(run) or _weigh_quantity(run)
    if whole >= Evidence.UNIT or run.digits >= LONG_DIGITS or len(parts := run.split()) < 2:
        return whole
    weakest = min(_weigh_date(part) or _weigh_quantity(part) for part in parts)
    return weakest if weakest >= Evidence.UNIT else whole


def follows_talk_of_money(run: Run) -> bool:
    return bool(_AMOUNT_WORD.search(run.before))


def may_be_date(run: Run) -> bool:
    """Whether it could be a date or a part of one."""
    if _SINCE_BEFORE.search(run.before) or _CURRENCY_BEFORE.search(run.before):
        return False
    forms = _A_YEAR, _NUMERIC_DATE, _ORDINAL
    return run.has(Kind.MONTH) or any(form.fullmatch(run.figures) for form in forms)


def _weigh_date(run: Run) -> Evidence:
    figures = run.figures
    date = _DATE.fullmatch(figures)
    if _A_YEAR.fullmatch(figures) or _NUMERIC_DATE.fullmatch(figures) or date:
        if _SINCE_BEFORE.search(run.before):
            return Evidence.PHRASE
        if not date:
            is_birthday = run.has(Kind.MONTH) and not _RECENT_YEAR.search(figures)
            is_when = _WHEN_BEFORE.search(run.before) and not is_birthday
            return Evidence.FORM if is_when else Evidence.NONE
        if not date["year"] or _RECENT_YEAR.fullmatch(date["year"]):
            return Evidence.UNIT
    if _TIME.fullmatch(figures) and (
        ":" in figures
        or _MERIDIEM_AFTER.match(run.after)
        or (_AT_BEFORE.search(run.before) and not (figures.isdecimal() and len(figures) > 2))
    ):
        return Evidence.UNIT
    return Evidence.UNIT if _ORDINAL.fullmatch(figures) else Evidence.NONE


def _weigh_quantity(run: Run) -> Evidence:
    figures = run.figures
    is_range = _RANGE.fullmatch(figures) and (run.digits < LONG_DIGITS or "-" not in figures)
    is_price = _PRICE.fullmatch(figures)
    if not (_AMOUNT.fullmatch(figures) or (is_range and run.digits <= LONG_DIGITS + 1)):
        return Evidence.FORM if _SMALL_RANGE.fullmatch(figures) else Evidence.NONE
    noun = found[1] if (found := _WORDS_AFTER.match(run.after)) else ""
    has_unit = noun in UNITS or _SIGN_AFTER.match(run.after) or _CURRENCY_BEFORE.search(run.before)
    is_small = is_price or run.digits <= (4 if is_range else 3)
    if _AMOUNT_BEFORE.search(run.before) and (has_unit or is_small):
        return Evidence.PHRASE
    if has_unit or (is_small and _is_plural(noun)):
        return Evidence.UNIT
    return Evidence.FORM if is_price or _SMALL_RANGE.fullmatch(figures) else Evidence.NONE


def _is_plural(word: str) -> bool:
    if len(word) < 4 or word in STOP_WORDS:
        return False
    return word.endswith("s") and not _NOT_PLURALS.fullmatch(word)
