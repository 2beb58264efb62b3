"""Passwords that are stated, given in answer, or read back."""

import re

from streamer.words.masking.chunks import Span, end_of, plain_word
from streamer.words.masking.vocabulary import (
    COPULAS,
    FILLERS,
    LEAD_INS,
    PASSWORD_CUES,
    STOP_WORDS,
    word_set,
)

_LOOKS_LIKE_PASSWORD = re.compile(r"[^\W\d_]{3}[\W_]{0,3}\d|\d[^\W\d_]+\d|\w[#$%&*@!^_+=]\w")
# Chunks between spaces, but "password:secret" is two, and "pass word" is one.
_CHUNK = re.compile(rf"(?:{'|'.join(PASSWORD_CUES)})[:=]|pass word\S*|\S+", re.IGNORECASE)
_CUE_REACH = 5  # words from "password" to "is", as in "password for my account is"
_ANSWER_TURNS, _ANSWER_WORDS = 3, 4
_MOST_WORDS = 40  # of a password that is spelt out
_BEFORE_STATEMENT = LEAD_INS | word_set("um well just i") | {""}
_BEFORE_ANSWER = (_BEFORE_STATEMENT | FILLERS) - word_set("correct the")
_I_THINK = (["think"], ["guess"], ["mean"])
_ARTICLES = word_set("the a my")
_NOT_FIRST = STOP_WORDS - word_set("hello hi may will correct")
_SETTING = word_set("change changed set reset updated")
_BEFORE_COPULA = word_set("for on to of i you we should will would now de para für pour do da")
_REQUESTS = word_set("""
    what what's whats confirm tell give have need provide say read spell get take
    cuál dígame wie nennen qual diga quel
""")
# What is said about a password, as opposed to the password itself.
_REMARKS = word_set("""
    wrong right correct incorrect invalid valid fine good bad weak strong long short same different
    new old blank empty missing lost forgotten forgot forget remember know gone stolen secure safe
    broken useless ridiculous stupid working failing fails failed work works worked keeps stopped
    expired expires locked blocked rejected accepted refused required needed saved stored changed
    reset resets updated compromised hacked sent supposed getting showing saying case-sensitive
    manager recovery change link page field box screen prompt email hint policy rules requirements
    issue issues problem problems error protected protection help log login sign get make access
    need needs want try tried great perfect done joke nightmare mess pain
    incorrecta correcta errónea falsch richtig korrekt abgelaufen ungültig vergessen ändern
    errada incorreta correta inválida expiré oublié
""")
_CLAUSE_OPENERS = word_set("""
    but because if when which i i'm i've it it's can could please thanks thank is that
    pero aber mas mais
""")


class PasswordFinder:
    """Finds the passwords in one conversation's turns, which it must see in order."""

    def __init__(self) -> None:
        self._asker: str | None = None  # whose turns are not the answer
        self._owner: str | None = None  # who alone may add to a password, once it has begun
        self._answer_turns = 0  # in which the password may still come, with no words around it
        self._known: set[str] = set()  # its words, in case they are read back

    def find(self, speaker: str, text: str, on_topic: bool) -> list[Span]:
        """Spans of passwords. `on_topic` is whether one was spoken of in the last few turns."""
        if not on_topic:
            self._known.clear()
            self._answer_turns = 0
        turn = _Turn(text)
        cues = [at for at, word in enumerate(turn.words) if is_password_cue(word)]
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
            self._known = words - STOP_WORDS - PASSWORD_CUES
        chunks = turn.chunks
        return [
            (chunks[at].start(), chunks[at + 1].start() if at + 1 in hidden else end_of(chunks[at]))
            for at in hidden
        ]

    def _expect(self, turns: int, asker: str | None = None, owner: str | None = None) -> None:
        self._answer_turns, self._asker, self._owner = turns, asker, owner


def is_password_cue(word: str) -> bool:
    return (
        word.replace(" ", "").rstrip("=").removesuffix("'s").removeprefix("palavra-")
        in PASSWORD_CUES
    )


class _Turn:
    """One turn's words. Its methods take and give places in `words`."""

    def __init__(self, text: str) -> None:
        self.chunks = list(_CHUNK.finditer(text))
        self.words = [plain_word(chunk) for chunk in self.chunks]

    def is_request(self, cue: int) -> bool:
        before = self.words[max(0, cue - _CUE_REACH) : cue]
        is_prompt = len(self.words) <= _ANSWER_WORDS and FILLERS.issuperset(self.words[cue + 1 :])
        return "my" not in before and (is_prompt or not _REQUESTS.isdisjoint(before))

    def start_after(self, cue: int) -> int | None:
        """Where the password would begin, if the words after the cue introduce one."""
        mark = self.chunks[cue][0]
        if mark.endswith((":", "=", "'s", "\u2019s")):
            return cue + 1
        following = self.words[cue + 1 : cue + 1 + _CUE_REACH]
        if not following or mark[-1] in ".?!":
            return None
        is_set = _SETTING.intersection(self.words[max(0, cue - 3) : cue])
        for at, word in enumerate(following, cue + 1):
            if word in COPULAS or word in ("", "=", "-") or (word == "to" and is_set):
                return self._skip(at + 1, _BEFORE_STATEMENT)
            if following[0] not in _BEFORE_COPULA:
                break
        # With no verb, or a misheard one: "password tulip", "password in tulip 77".
        is_short = len(following) <= 2 and STOP_WORDS.isdisjoint(following)
        if is_short or (following[0] not in STOP_WORDS and following[1].isdecimal()):
            return cue + 1
        return cue + 2 if following[0] in ("in", "as") and following[-1].isdecimal() else None

    def stated_before(self, cue: int) -> range:
        """As in "tulip is my password"."""
        if cue < 3 or self.words[cue - 2] not in COPULAS or self.words[cue - 1] != "my":
            return range(0)
        return range(0) if self.words[cue - 3] in STOP_WORDS else range(cue - 3, cue - 2)

    def answer(self) -> range:
        """The password in a reply: a few words, a spelling, or whatever follows "it's"."""
        start = self._skip(0, _BEFORE_ANSWER)
        stated = self.stated(start)
        if start and self.words[start - 1] in COPULAS:
            return stated
        if not stated or self.words[start] in _ARTICLES:
            return range(0)
        words = [word for word in self.words[start:] if len(word) > 1 and word not in FILLERS]
        return stated if len(words) <= _ANSWER_WORDS else range(0)

    def stated(self, start: int) -> range:
        """The words from `start` to the end of the clause, unless they are only a remark."""
        words, end = self.words, start
        for at in range(start, min(len(words), start + _MOST_WORDS)):
            if at > start and words[at] in _CLAUSE_OPENERS and not _is_spelling(words[at - 1]):
                break
            end = at + 1
            if self.chunks[at][0][-1] in ".?!" and len(words[at]) > 1:
                break
        if end == start or self.chunks[start][0][0] in "\"'\u201c\u2018":
            return range(start, end)
        first, second = words[start], words[start + 1] if end > start + 1 else ""
        if first in _REMARKS and (not second or second in STOP_WORDS or second in _REMARKS):
            return range(0)
        is_spelt = _is_spelling(first) and _is_spelling(second)
        if first == "i" and words[start - 1 : start] == ["is"]:  # "I love you", not "I forget"
            return range(0) if second in _REMARKS or second in STOP_WORDS else range(start, end)
        if first in _ARTICLES and not is_spelt:  # "the same one", but "the quick brown fox"
            rest = words[start + 1 : end]
            if not rest or any(word in _REMARKS or word in STOP_WORDS for word in rest):
                return range(0)
        elif (first in _NOT_FIRST and not is_spelt) or first.startswith("["):
            return range(0)
        while end > start + 1 and words[end - 1] in FILLERS and not _is_spelling(words[end - 1]):
            end -= 1
        return range(start, end)

    def _skip(self, at: int, fillers: frozenset[str]) -> int:
        last = min(len(self.words), at + _MOST_WORDS)
        while at < last and self.words[at] in fillers:
            if len(self.words[at]) == 1 and self.words[at + 1 : at + 2] not in _I_THINK:
                break  # a letter of a spelling
            at += 1
        return at


def _is_spelling(word: str) -> bool:
    return len(word) == 1 or word in ("dot", "dash", "hyphen", "underscore", "capital")
