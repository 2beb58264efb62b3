"""The masking policy, and the state that it keeps over one conversation.

A number is masked unless there is evidence that it is a quantity. The more the recent talk points
to a secret, the more evidence that takes.
"""

import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto

from streamer.words.masking.chunks import Span
from streamer.words.masking.emails import find_emails, mentions_email
from streamer.words.masking.passwords import PasswordFinder, is_password_cue
from streamer.words.masking.quantities import Evidence, follows_talk_of_money, may_be_date, weigh
from streamer.words.masking.runs import Run, find_runs
from streamer.words.masking.tokens import Kind, Token, tokenise
from streamer.words.masking.vocabulary import (
    COPULAS,
    DATE_CUES,
    FILLERS,
    LEAD_INS,
    MONEY,
    PAUSES,
    SECRET_CUE_ENDINGS,
    SECRET_CUES,
    STOP_WORDS,
    TOPIC_CUES,
    UNITS,
)

MASK, DATE_MASK, EMAIL_MASK, PASSWORD_MASK = "[number]", "[date]", "[email]", "[password]"
_CLEAR_DIGITS = 2  # the most that are let through with no evidence
# Time is counted in short turns, such as "okay" or a misheard digit. A sentence is worth three.
_SENTENCE_WORDS, _SENTENCE_TIME, _LAPSE_TIME = 4, 3, 12
_CUE_REACH = 5  # words between a cue and its number
_QUANTITY_QUESTION = re.compile(
    r"\b(?:how (?:much|many|long|often|old)|what time"
    r"|wie ?viele?|(?:cuá|qua)nt[oa]s?|combien)\b"
    r"|\b(?:amount|total|price)\b[^.?!\d]{0,40}(?:\?|$)",
    re.IGNORECASE,
)
_LONG_VALUE = re.compile(r"\d(?:[\W_]{0,3}\d){5}")


class Context(Enum):
    """What the recent talk points to."""

    TOPIC = auto()  # a card or an account was spoken of
    SECRET = auto()  # a secret number was named, or is being read out
    DATE = auto()
    EMAIL = auto()
    PASSWORD = auto()


class Masker:
    """Masks one conversation's turns, which it must see once each, in order, for all parties."""

    def __init__(self) -> None:
        self._time = 0
        self._lapses_at = dict.fromkeys(Context, 0)
        self._passwords = PasswordFinder()
        self._quantity_asked = False
        self._clear_digits = 0
        self._clear_digits_lapse_at = 0

    def resume(self) -> None:
        """Go on after turns that were not seen, as though any secret were being read out."""
        self._quantity_asked = False
        self._enter(*Context)

    def mask(self, speaker: str, text: str) -> str:
        words = len(text.split())
        if mentions_email(text):
            self._enter(Context.EMAIL)
        text = _replace(text, find_emails(text, self._is_in(Context.EMAIL)), EMAIL_MASK)
        if passwords := self._passwords.find(speaker, text, self._is_in(Context.PASSWORD)):
            text = _replace(text, passwords, PASSWORD_MASK)
            self._enter(Context.PASSWORD, Context.TOPIC, Context.SECRET)

        tokens = tokenise(text)
        pieces, done = [], 0
        for start, end, mask in self._find_secrets(text, tokens):
            pieces += [text[done:start], mask]
            done = end

        self._quantity_asked = bool(_QUANTITY_QUESTION.search(text)) and not any(
            _is_secret_cue(tokens, at) or token.word in DATE_CUES for at, token in enumerate(tokens)
        )
        self._end_turn(_SENTENCE_TIME if words >= _SENTENCE_WORDS else 1)
        return "".join([*pieces, text[done:]])

    def _enter(self, *contexts: Context) -> None:
        for context in contexts:
            self._lapses_at[context] = self._time + _SENTENCE_TIME + _LAPSE_TIME

    def _is_in(self, context: Context) -> bool:
        return self._time < self._lapses_at[context]

    def _end_turn(self, time: int) -> None:
        self._time += time
        if self._time >= self._clear_digits_lapse_at:
            self._clear_digits = 0

    def _find_secrets(self, text: str, tokens: list[Token]) -> Iterator[tuple[int, int, str]]:
        content = [t for t in tokens if t.word not in FILLERS and t.word not in MONEY]
        is_bare = all(token.kind is not Kind.WORD for token in content)
        read, found = 0, False
        for run in find_runs(text, tokens):
            self._note_cues(tokens, range(read, run.first))
            read = run.last + 1
            if (core := run.core()) is None:
                if not self._is_misheard_digit(tokens, run, is_bare):
                    continue
            elif self._is_secret(tokens, core, is_bare):
                run = run.widen(core)
            else:
                continue
            found = True
            self._enter(Context.TOPIC, Context.SECRET)
            yield run.start, run.end, DATE_MASK if run.has(Kind.MONTH) else MASK
        self._note_cues(tokens, range(read, len(tokens)))
        if is_bare and not found and self._is_in(Context.DATE):
            yield from ((t.start, t.end, DATE_MASK) for t in content if t.kind is Kind.DATE_WORD)

    def _note_cues(self, tokens: list[Token], places: range) -> None:
        for at in places:
            word = tokens[at].word.removesuffix("'s")
            if _is_secret_cue(tokens, at) or word in DATE_CUES:
                self._enter(Context.TOPIC, Context.SECRET)
                self._quantity_asked = False
            elif word in TOPIC_CUES:
                self._enter(Context.TOPIC)
            if word in DATE_CUES:
                self._enter(Context.DATE)
            if is_password_cue(word):
                self._enter(Context.PASSWORD)

    def _is_misheard_digit(self, tokens: list[Token], run: Run, is_bare: bool) -> bool:
        """Whether words such as "oh" or "too" stand where only a digit would."""
        if not (self._is_in(Context.SECRET) and run.opens_clause):
            return False
        closes = run.closes_clause if len(run.tokens) > 1 else run.ends_turn
        return closes and (is_bare or _cue_before(tokens, run) is not None)

    def _is_secret(self, tokens: list[Token], run: Run, is_bare: bool) -> bool:
        evidence, is_short = weigh(run), run.digits <= _CLEAR_DIGITS
        if _cue_after(tokens, run) or (self._is_in(Context.DATE) and may_be_date(run)):
            return True
        cue = _cue_before(tokens, run)
        if cue is Context.SECRET:
            # "I tried the PIN 3 times" gives no PIN.
            said_to_be = tokens[run.first - 1].word in COPULAS
            return said_to_be or not is_short or evidence < Evidence.UNIT or run.closes_clause
        if cue is Context.TOPIC and not is_short and not follows_talk_of_money(run):
            return evidence < Evidence.UNIT or (run.opens_clause and run.closes_clause)
        if evidence is Evidence.PHRASE:
            return False
        if self._quantity_asked and (evidence or (is_short and is_bare)):
            return False
        if self._is_in(Context.SECRET):
            # A transcriber writes "four eight" as "4 am", and "six zero" as "6th row".
            is_lone = is_bare or (len(tokens) <= 2 and tokens[-1].word not in UNITS)
            return evidence < Evidence.UNIT or is_lone or (run.opens_clause and not is_short)
        if evidence is Evidence.UNIT:
            return False
        if evidence is Evidence.FORM and not is_bare:
            return False
        if self._is_in(Context.TOPIC):
            may_be_count = is_short and run.next_word and run.next_word not in STOP_WORDS
            return not may_be_count or self._is_one_too_many(run)
        if is_bare:
            self._enter(Context.TOPIC, Context.SECRET)
        if not is_short or (is_bare and run.digits > 1):
            return True
        stands_apart = run.opens_clause or run.closes_clause or run.next_word in PAUSES
        return stands_apart and self._is_one_too_many(run)

    def _is_one_too_many(self, run: Run) -> bool:
        """Count the digits that nothing explains, in case they are the start of a secret."""
        self._clear_digits += run.digits
        self._clear_digits_lapse_at = self._time + _LAPSE_TIME
        return self._clear_digits > _CLEAR_DIGITS


def mask_numbers(text: str) -> str:
    """Mask one text that stands alone."""
    return Masker().mask("", text)


def mask_value(value: str) -> str:
    """Mask a value of a call's metadata, where a short number is usually a harmless label."""
    value = _replace(value, find_emails(value, expected=False), EMAIL_MASK)
    tokens = tokenise(value)
    spans = [
        (core.start - core.before.endswith("+"), core.end)
        for run in find_runs(value, tokens)
        if (core := run.core())
        and core.digits > _CLEAR_DIGITS
        and (_LONG_VALUE.search(core.figures) or _cue_before(tokens, core))
    ]
    return _replace(value, spans, MASK)


def _is_secret_cue(tokens: list[Token], at: int) -> bool:
    word = tokens[at].word.removesuffix("'s")
    following = tokens[at + 1].word if at + 1 < len(tokens) else ""
    if word == "number" and following == "of":
        return at > 0 and tokens[at - 1].word != "a"
    if word in ("ends", "ending"):
        return following in ("in", "with") or following.isdecimal()
    return word in SECRET_CUES or word.endswith(SECRET_CUE_ENDINGS)


def _cue_before(tokens: list[Token], run: Run) -> Context | None:
    """What the words just before it name it as: "the code is, uh, 737", "card 4000"."""
    for at in reversed(range(max(0, run.first - _CUE_REACH), run.first)):
        if _is_secret_cue(tokens, at):
            return Context.SECRET
        if tokens[at].word in TOPIC_CUES:
            return Context.TOPIC
        if tokens[at].word not in LEAD_INS or tokens[at].word == "and":
            break
    return None


def _cue_after(tokens: list[Token], run: Run) -> bool:
    """Whether it is named as a secret afterwards: "737 is the code"."""
    places = range(run.last + 1, min(len(tokens), run.last + 1 + _CUE_REACH))
    if len(places) < 3 or tokens[places[0]].word not in COPULAS:
        return False
    return any(_is_secret_cue(tokens, at) or tokens[at].word in DATE_CUES for at in places)


def _replace(text: str, spans: Iterable[Span], mask: str) -> str:
    """Spans that touch or overlap get one mask."""
    pieces: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start > done or not pieces:
            pieces += [text[done:start], mask]
        done = max(done, end)
    return "".join([*pieces, text[done:]])
