"""Passwords that are stated, given in answer, or read back."""

import re
from functools import cache

from streamer.words.masking.chunks import QUOTES, Span, end_of, plain_word
from streamer.words.masking.lexicon import combined_lexicon
from streamer.words.masking.terms import any_of
from streamer.words.masking.vocabulary import Vocabulary

_LOOKS_LIKE_PASSWORD = re.compile(r"[^\W\d_]{3}[\W_]{0,3}\d|\d[^\W\d_]+\d|\w[#$%&*@!^_+=]\w")
_CUE_REACH = 5  # words from "password" to "is", as in "password for my account is"
_ANSWER_TURNS, _ANSWER_WORDS = 3, 4
_MOST_WORDS = 40  # of a password that is spelt out
_SETTING_REACH = 3  # words from "changed" to "password"


class PasswordFinder:
    """Finds the passwords in one conversation's turns, which it must see in order."""

    def __init__(self) -> None:
        self._asker: str | None = None  # whose turns are not the answer
        self._owner: str | None = None  # who alone may add to a password, once it has begun
        self._answer_turns = 0  # in which the password may still come, with no words around it
        self._known: set[str] = set()  # its words, in case they are read back

    def forget(self) -> None:
        """The talk has moved on."""
        self._known.clear()
        self._answer_turns = 0

    def find(self, speaker: str, text: str, vocabulary: Vocabulary, on_topic: bool) -> list[Span]:
        """Spans of passwords. `on_topic` is whether one was spoken of in the last few turns."""
        turn = _Turn(text, vocabulary)
        cues = [at for at, word in enumerate(turn.words) if turn.is_cue(word)]
        if not (cues or on_topic):
            return []
        hidden = {
            at
            for at, word in enumerate(turn.words)
            if word in self._known or (_LOOKS_LIKE_PASSWORD.search(word) and "/" not in word)
        }
        may_answer = speaker != self._asker and self._owner in (None, speaker)
        if self._answer_turns and may_answer and not cues:
            self._answer_turns -= 1
            if answer := turn.answer():
                hidden.update(answer)
                self._expect(1, owner=speaker)
        for cue in cues:
            hidden.update(turn.stated_before(cue))
            if (start := turn.start_after(cue)) is not None:
                hidden.update(stated := turn.stated(start))
                if stated:  # more of it may follow a pause
                    self._expect(1, owner=speaker)
                elif start == len(turn.words):
                    self._expect(_ANSWER_TURNS)
            if not hidden and start != len(turn.words) and turn.is_request(cue):
                self._expect(_ANSWER_TURNS, asker=speaker)
        if hidden:
            words = {turn.words[at] for at in hidden if len(turn.words[at]) > 2}
            self._known = words - vocabulary.own.stop_words - vocabulary.all.password_cues
        chunks = turn.chunks
        return [
            (chunks[at].start(), chunks[at + 1].start() if at + 1 in hidden else end_of(chunks[at]))
            for at in hidden
        ]

    def _expect(self, turns: int, asker: str | None = None, owner: str | None = None) -> None:
        self._answer_turns, self._asker, self._owner = turns, asker, owner


@cache
def _chunk_pattern() -> re.Pattern[str]:
    """Chunks between spaces, but "password:secret" is two, and "mot de passe ?" is one."""
    cues = {cue.removeprefix("-") for cue in combined_lexicon().password_cues}
    cue = any_of(cues, accents=True).replace(r"\ ", "[ -]")
    return re.compile(rf"{cue}[:=]|(?:[¿¡(]?{cue}\S*|\S+)(?:\s[?!](?!\S))?", re.IGNORECASE)


class _Turn:
    """One turn's words. Its methods take and give places in `words`."""

    def __init__(self, text: str, vocabulary: Vocabulary) -> None:
        self.chunks = list(_chunk_pattern().finditer(text))
        self.words = [plain_word(chunk) for chunk in self.chunks]
        self._own, self._all = vocabulary.own, vocabulary.all
        self._before_statement = self._own.lead_ins | self._own.before_statements | {""}

    def is_cue(self, word: str) -> bool:
        word = word.rstrip("=").removesuffix("'s")
        return self._all.password_cues.has_word(word.replace("-", " "))

    def is_request(self, cue: int) -> bool:
        before = self.words[max(0, cue - _CUE_REACH) : cue]
        after = self.words[cue + 1 : cue + 1 + _CUE_REACH]
        is_prompt = (
            cue < _ANSWER_WORDS
            and len(after) < _ANSWER_WORDS
            and (self._all.fillers.issuperset(after))
        )
        return self._own.possessives.isdisjoint(before) and bool(
            is_prompt
            or self._all.requests.intersection(before)
            or self._all.closing_requests.intersection(after)
        )

    def start_after(self, cue: int) -> int | None:
        """Where the password would begin, if the words after the cue introduce one."""
        mark, stop_words = self.chunks[cue][0], self._own.stop_words
        if mark.endswith((":", "=", "'s", "\u2019s")):
            return cue + 1
        following = self.words[cue + 1 : cue + 1 + _CUE_REACH]
        if not following or mark[-1] in ".?!":
            return None
        for at, word in enumerate(following, cue + 1):
            if word in self._all.copulas or word in ("", "=", "-") or self._sets(cue, at):
                return self._skip(at + 1, self._before_statement)
            if following[0] not in self._all.before_copulas:
                break
        # With no verb, or a misheard one: "password tulip", "password in tulip 77".
        is_short = len(following) <= 2 and stop_words.isdisjoint(following)
        if is_short or (following[0] not in stop_words and following[1].isdecimal()):
            return cue + 1
        is_misheard = following[0] in self._own.misheard_copulas
        return cue + 2 if is_misheard and following[-1].isdecimal() else None

    def stated_before(self, cue: int) -> range:
        """As in "tulip is my password"."""
        if cue < 3 or self.words[cue - 1] not in self._all.possessives:
            return range(0)
        verb = cue - 2
        if verb > 1 and self.words[verb] in self._own.articles:  # "tulipa é a minha senha"
            verb -= 1
        if not self._is_copula(verb) or self.words[verb - 1] in self._own.stop_words:
            return range(0)
        return range(verb - 1, verb)

    def answer(self) -> range:
        """The password in a reply: a few words, a spelling, or whatever follows "it's"."""
        own = self._own
        passed_over = (self._before_statement | own.fillers) - own.may_begin_passwords
        start = self._skip(0, passed_over - {word for word in own.articles if len(word) > 1})
        stated = self.stated(start)
        if (start and self.words[start - 1] in own.copulas) or self._gives_example(start):
            return stated
        if not stated or self._is_determiner(self.words[start]):
            return range(0)
        words = [word for word in self.words[start:] if len(word) > 1 and word not in own.fillers]
        return stated if len(words) <= _ANSWER_WORDS else range(0)

    def stated(self, start: int) -> range:
        """The words from `start` to the end of the clause, unless they are only a remark."""
        words, own, end = self.words, self._own, start
        for at in range(start, min(len(words), start + _MOST_WORDS)):
            if at > start and words[at] in own.clause_openers and not self._spells(words[at - 1]):
                break
            end = at + 1
            if self.chunks[at][0][-1] in ".?!" and len(words[at]) > 1:
                break
        if end == start or self.chunks[start][0][0] in QUOTES or self._gives_example(start):
            return range(start, end)
        first, second = words[start], words[start + 1] if end > start + 1 else ""
        if first in own.remarks and (not second or self._is_ordinary(second)):
            return range(0)
        is_spelt = self._spells(first) and self._spells(second)
        if first in own.first_person and start and self._is_copula(start - 1):
            return range(0) if self._is_ordinary(second) else range(start, end)  # "I love you"
        if self._is_determiner(first) and not is_spelt:  # "the same one", but "the quick brown fox"
            rest = words[start + 1 : end]
            if not rest or any(map(self._is_ordinary, rest)):
                return range(0)
        elif first.startswith("[") or (
            first in own.stop_words and first not in own.may_begin_passwords and not is_spelt
        ):
            return range(0)
        while (
            end > start + 1 and words[end - 1] in own.fillers and not self._spells(words[end - 1])
        ):
            end -= 1
        return range(start, end)

    def _skip(self, at: int, fillers: frozenset[str]) -> int:
        last = min(len(self.words), at + _MOST_WORDS)
        while at < last and self.words[at] in fillers:
            word = self.words[at]
            if (len(word) == 1 or word in self._own.first_person) and not self._leads_in(at):
                break  # a letter of a spelling, or the subject of a sentence
            at += 1
        return at

    def _leads_in(self, at: int) -> bool:
        """Whether a letter or a pronoun leads up to the password: "I think", "é tulipa"."""
        following = self.words[at + 1] if at + 1 < len(self.words) else ""
        if self.words[at] in self._own.copulas:
            return self._is_copula(at) or not (self._spells(following) or self._gives_example(at))
        return self.words[at] in self._own.first_person and following in self._own.openers

    def _is_copula(self, at: int) -> bool:
        """Only its accent tells the Portuguese "é" (is) from "e" (and)."""
        is_conjunction = self.chunks[at][0].lower() in self._all.conjunctions
        return self.words[at] in self._all.copulas and not is_conjunction

    def _sets(self, cue: int, at: int) -> bool:
        """Whether it is the "to" of "changed my password to". German has the verb last."""
        own = self._own
        before = self.words[max(0, cue - _SETTING_REACH) : cue]
        after = own.clause_openers.intersection(self.words[at + 2 : at + 2 + _CUE_REACH])
        return self.words[at] in own.setting_links and not own.setting_verbs.isdisjoint(
            [*before, *after]
        )

    def _gives_example(self, at: int) -> bool:
        """As in "A for apple"."""
        letter, link = (*self.words[at : at + 2], "", "")[:2]
        return len(letter) == 1 and letter.isalpha() and link in self._own.letter_examples

    def _spells(self, word: str) -> bool:
        return len(word) == 1 or word in self._own.letter_cases or word in self._own.joiners

    def _is_determiner(self, word: str) -> bool:
        return word in self._own.articles or word in self._own.possessives

    def _is_ordinary(self, word: str) -> bool:
        return word in self._own.remarks or word in self._own.stop_words
