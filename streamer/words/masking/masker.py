"""The masking policy, and the state that it keeps over one conversation.

A number is masked unless there is evidence that it is a quantity. The more the recent talk points
to a secret, the more evidence that takes.
"""

import re
from collections.abc import Iterable, Iterator

from streamer.words.languages import ENGLISH
from streamer.words.masking.chunks import Span
from streamer.words.masking.cues import cue_before, is_named_afterwards, names_secret
from streamer.words.masking.emails import find_emails, mentions_email
from streamer.words.masking.passwords import PasswordFinder
from streamer.words.masking.quantities import (
    Evidence,
    asks_for_quantity,
    follows_talk_of_money,
    may_be_date,
    weigh,
)
from streamer.words.masking.runs import Run, find_runs
from streamer.words.masking.tagging import tag
from streamer.words.masking.tokens import Context, Kind, Token, tokenise
from streamer.words.masking.vocabulary import Vocabulary, VocabularyChooser, widest_vocabulary

MASK, DATE_MASK, EMAIL_MASK, PASSWORD_MASK = "[number]", "[date]", "[email]", "[password]"
_CLEAR_DIGITS = 2  # the most that are let through with no evidence
# Time is counted in short turns, such as "okay" or a misheard digit. A sentence is worth three.
_SENTENCE_WORDS, _SENTENCE_TIME, _LAPSE_TIME = 4, 3, 12
_LONG_VALUE = re.compile(r"\d(?:[\W_]{0,3}\d){5}")


class Masker:
    """Masks one conversation's turns, which it must see once each, in order, for all parties."""

    def __init__(self) -> None:
        self._time = 0
        self._lapses_at = dict.fromkeys(Context, 0)
        self._vocabularies = VocabularyChooser()
        self._passwords = PasswordFinder()
        self._quantity_asked = False
        self._clear_digits = 0
        self._clear_digits_lapse_at = 0

    def resume(self) -> None:
        """Go on after turns that were not seen, as though any secret were being read out."""
        self._quantity_asked = False
        self._enter(*Context)

    def mask(self, speaker: str, text: str, language: str = ENGLISH) -> str:
        """`language` is an ISO 639-1 code. It is only a hint, and may be wrong or unsupported."""
        words, tokens = len(text.split()), tokenise(text)
        vocabulary = self._vocabularies.choose(tokens, language)
        tag(tokens, vocabulary)
        if (masked := self._mask_words(speaker, text, tokens, vocabulary)) != text:
            text, tokens = masked, tokenise(masked)
            tag(tokens, vocabulary)

        pieces, done = [], 0
        for start, end, mask in self._find_secrets(text, tokens, vocabulary):
            pieces += [text[done:start], mask]
            done = end

        is_asked = asks_for_quantity(text, tokens, vocabulary.own)
        self._quantity_asked = is_asked and not any(map(names_secret, tokens))
        self._end_turn(_SENTENCE_TIME if words >= _SENTENCE_WORDS else 1)
        return "".join([*pieces, text[done:]])

    def _mask_words(
        self, speaker: str, text: str, tokens: list[Token], vocabulary: Vocabulary
    ) -> str:
        """Mask addresses and passwords."""
        if mentions_email(tokens, vocabulary):
            self._enter(Context.EMAIL)
        emails = find_emails(text, vocabulary.own, self._is_in(Context.EMAIL))
        text = _replace(text, emails, EMAIL_MASK)
        on_topic = self._is_in(Context.PASSWORD)
        if not on_topic:
            self._passwords.forget()
        may_have_password = on_topic or any(Context.PASSWORD in token.cues for token in tokens)
        if may_have_password and (
            found := self._passwords.find(speaker, text, vocabulary, on_topic)
        ):
            text = _replace(text, found, PASSWORD_MASK)
            self._enter(Context.PASSWORD, Context.TOPIC, Context.SECRET)
        return text

    def _enter(self, *contexts: Context) -> None:
        for context in contexts:
            self._lapses_at[context] = self._time + _SENTENCE_TIME + _LAPSE_TIME

    def _is_in(self, context: Context) -> bool:
        return self._time < self._lapses_at[context]

    def _end_turn(self, time: int) -> None:
        self._time += time
        if self._time >= self._clear_digits_lapse_at:
            self._clear_digits = 0

    def _find_secrets(
        self, text: str, tokens: list[Token], vocabulary: Vocabulary
    ) -> Iterator[tuple[int, int, str]]:
        every = vocabulary.all
        content = [t for t in tokens if t.word not in every.fillers and t.word not in every.money]
        is_bare = all(token.kind is not Kind.WORD for token in content)
        read, found = 0, False
        for run in find_runs(text, tokens, vocabulary):
            self._note_cues(tokens[read : run.first])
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
        self._note_cues(tokens[read:])
        if is_bare and not found and self._is_in(Context.DATE):
            yield from ((t.start, t.end, DATE_MASK) for t in content if t.kind is Kind.DATE_WORD)

    def _note_cues(self, tokens: list[Token]) -> None:
        for token in tokens:
            if token.cues:
                self._enter(Context.TOPIC, *token.cues)
                if names_secret(token):
                    self._enter(Context.SECRET)
                    self._quantity_asked = False

    def _is_misheard_digit(self, tokens: list[Token], run: Run, is_bare: bool) -> bool:
        """Whether words such as "oh" or "too" stand where only a digit would."""
        if not (self._is_in(Context.SECRET) and run.opens_clause):
            return False
        closes = run.closes_clause if len(run.tokens) > 1 else run.ends_turn
        return closes and (is_bare or cue_before(tokens, run) is not None)

    def _is_secret(self, tokens: list[Token], run: Run, is_bare: bool) -> bool:
        own, every = run.vocabulary.own, run.vocabulary.all
        evidence, is_short = weigh(run), run.digits <= _CLEAR_DIGITS
        if is_named_afterwards(tokens, run) or (self._is_in(Context.DATE) and may_be_date(run)):
            return True
        cue = cue_before(tokens, run)
        if cue is Context.SECRET:
            # "I tried the PIN 3 times" gives no PIN.
            said_to_be = tokens[run.first - 1].word in every.copulas
            return said_to_be or not is_short or evidence < Evidence.UNIT or run.closes_clause
        if cue is Context.TOPIC and not is_short and not follows_talk_of_money(run):
            return evidence < Evidence.UNIT or (run.opens_clause and run.closes_clause)
        if evidence is Evidence.PHRASE:
            return False
        if self._quantity_asked and (evidence or (is_short and is_bare)):
            return False
        if self._is_in(Context.SECRET):
            # A transcriber writes "four eight" as "4 am", and "six zero" as "6th row".
            is_lone = is_bare or (len(tokens) <= 2 and tokens[-1].word not in own.units)
            return evidence < Evidence.UNIT or is_lone or (run.opens_clause and not is_short)
        if evidence is Evidence.UNIT:
            return False
        if evidence is Evidence.FORM and not is_bare:
            return False
        if self._is_in(Context.TOPIC):
            may_be_count = is_short and run.next_word and run.next_word not in own.stop_words
            return not may_be_count or self._is_one_too_many(run)
        if is_bare:
            self._enter(Context.TOPIC, Context.SECRET)
        if not is_short or (is_bare and run.digits > 1):
            return True
        stands_apart = run.opens_clause or run.closes_clause or run.next_word in every.pauses
        return stands_apart and self._is_one_too_many(run)

    def _is_one_too_many(self, run: Run) -> bool:
        """Count the digits that nothing explains, in case they are the start of a secret."""
        self._clear_digits += run.digits
        self._clear_digits_lapse_at = self._time + _LAPSE_TIME
        return self._clear_digits > _CLEAR_DIGITS


def mask_numbers(text: str) -> str:
    """Mask one text that stands alone, in any supported language."""
    return Masker().mask("", text)


def mask_value(value: str) -> str:
    """Mask a value of a call's metadata, where a short number is usually a harmless label."""
    vocabulary = widest_vocabulary(tokenise(value))
    value = _replace(value, find_emails(value, vocabulary.own, expected=False), EMAIL_MASK)
    tag(tokens := tokenise(value), vocabulary)
    spans = [
        (core.start - core.before.endswith("+"), core.end)
        for run in find_runs(value, tokens, vocabulary)
        if (core := run.core())
        and core.digits > _CLEAR_DIGITS
        and (_LONG_VALUE.search(core.figures) or cue_before(tokens, core))
    ]
    return _replace(value, spans, MASK)


def _replace(text: str, spans: Iterable[Span], mask: str) -> str:
    """Spans that touch or overlap get one mask."""
    pieces: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start > done or not pieces:
            pieces += [text[done:start], mask]
        done = max(done, end)
    return "".join([*pieces, text[done:]])
