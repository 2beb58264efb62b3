"""Hide card, account and phone numbers, in digits or in words, however they are cut into turns.

Callers read numbers out in groups, with pauses between. So every run of three digits or more is
hidden, unless it is plainly an amount, a time or a date.
"""

import re

MASK = "[number]"
_SECRET_DIGITS, _LONG_DIGITS = 3, 7
_ONE = "zero|oh|o|nought|one|two|three|four|five|six|seven|eight|nine|double|triple|treble"
_TEENS = "ten|eleven|twelve|(?:thir|four|fif|six|seven|eigh|nine)teen"
_TENS = "(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
_MONTHS = "january|february|march|april|may|june|july|august|september|october|november|december"
_PART = re.compile(rf"\d+|\b(?:{_ONE}|{_TEENS}|{_TENS}|hundred|thousand)\b", re.IGNORECASE)
_LINK = re.compile(
    r"(?:[\s,./()_\u2010-\u2015\u2026-]|\b(?:dash|hyphen|space|and|then|uh+|um+|er+)\b){0,12}",
    re.IGNORECASE,
)
_AMOUNT_BEFORE = re.compile(r"[$£€¥₹] ?$")
_UNIT_AFTER = re.compile(
    r"(?:st|nd|rd|th)\b| ?(?:[%€]|[ap]\.?m\b|o'clock|(?:dollar|buck|pound|quid|euro|cent|pence"
    r"|percent|second|minute|hour|day|week|month|year|time|mile|kilometre|kilometer|point)s?\b)",
    re.IGNORECASE,
)
_DATE_BEFORE = re.compile(rf"\b(?:since|{_MONTHS})(?: \d\d?(?:st|nd|rd|th))?,? $", re.IGNORECASE)
_DATE = re.compile(r"(?:\d\d?,? )?(?:19|20)\d\d")
_REACH = 24  # characters of context
_PHONE_NUMBER = re.compile(r"\+?\d(?:[ ().-]{0,2}\d){6,}")


class Masker:
    """Masks one conversation's turns, which it must see in order."""

    def __init__(self) -> None:
        self._last: dict[str, str] = {}

    def resume(self) -> None:
        """Some of the talk is unknown, so a number may be going on."""
        self._last = dict.fromkeys(self._last, MASK)

    def mask(self, speaker: str, text: str) -> str:
        masked = self._last[speaker] = mask_numbers(text, self._last.get(speaker, ""))
        return masked


def mask_value(value: str) -> str:
    """Mask a value of a call's metadata."""
    return _PHONE_NUMBER.sub(MASK, value)


def mask_numbers(text: str, earlier: str = "") -> str:
    """`earlier` is this speaker's last turn, as masked: a number may go on from it."""
    runs: list[list[re.Match[str]]] = []
    for part in _PART.finditer(text):
        if runs and _LINK.fullmatch(text, runs[-1][-1].end(), part.start()):
            runs[-1].append(part)
        else:
            runs.append([part])
    going_on = earlier.rstrip(" .,?!-…").endswith(MASK)
    pieces, done = [], 0
    for run in runs:
        if _is_secret(text, run, going_on):
            pieces += [text[done : run[0].start()], MASK]
            done = run[-1].end()
    return "".join([*pieces, text[done:]])


def _is_secret(text: str, run: list[re.Match[str]], going_on: bool) -> bool:
    start, end = run[0].start(), run[-1].end()
    words = [part[0].lower() for part in run]
    if set(words) <= {"oh", "o", "double", "triple", "treble"}:
        return False
    digits = sum(
        len(word) if word.isdigit() else 1 if re.fullmatch(_ONE, word) else 2 for word in words
    )
    before = text[max(0, start - _REACH) : start]
    amount = _AMOUNT_BEFORE.search(before) or _UNIT_AFTER.match(text, end)
    if amount and ({"hundred", "thousand"} & set(words) or digits < _LONG_DIGITS):
        return False
    if _DATE_BEFORE.search(before) and _DATE.fullmatch(text, start, end):
        return False
    opens, closes = _LINK.fullmatch(text, 0, start), _LINK.fullmatch(text, end)
    return digits >= _SECRET_DIGITS or bool(opens and (going_on or (closes and digits > 1)))
