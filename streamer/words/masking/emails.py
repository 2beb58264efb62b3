"""E-mail addresses, typed or spoken."""

import re
from collections.abc import Iterator
from functools import cache

from streamer.words.masking.chunks import CHUNK, Span, plain_word
from streamer.words.masking.lexicon import Lexicon, combined_lexicon
from streamer.words.masking.terms import ACCENTS, any_of, fold
from streamer.words.masking.tokens import Token, tokenise
from streamer.words.masking.vocabulary import Vocabulary

_NAME_SIGN, _LABEL_SIGN = rf"[\w{ACCENTS}.+'-]", rf"[\w{ACCENTS}-]"
_TYPED = re.compile(
    rf"(?<!{_NAME_SIGN}){_NAME_SIGN}++(?:(?:[@\uff20]|%40){_LABEL_SIGN}++(?:\.{_LABEL_SIGN}++)*"
    rf"| @ ?{_LABEL_SIGN}++(?:\.{_LABEL_SIGN}++)+)"
)
_LABEL = rf"{_LABEL_SIGN}{{1,63}}+"
_CUE_CHARACTERS = 40
_NAME_CHARACTERS = 120  # enough for a name that is spelt out


class _Patterns:
    """Regular expressions for spoken addresses. One address may mix languages."""

    def __init__(self) -> None:
        words = combined_lexicon()
        sure_at, sure_dot = any_of(words.at_signs), any_of(words.dots)
        at_word = any_of(words.ambiguous_at_signs, accents=True)
        at = rf"(?:\b(?:{sure_at}|{at_word})\b,?|[(\[]at[)\]]|(?<!\S)@) ?"
        spoken_dot = rf"(?:,? {any_of(words.dots | words.ambiguous_dots)},? | ?[(\[]dot[)\]] ?)"
        dot, provider = rf"(?:\.|{spoken_dot})", any_of(words.mail_providers)
        # Every address has one of these, and they are much quicker to look for.
        self.any_sign = re.compile(
            rf"[@\uff20]|%40|com\b|\b(?:{sure_at}|{at_word})\b", re.IGNORECASE
        )
        self.domain = re.compile(
            rf"{at}(?:(?:{_LABEL} ){{0,12}}?{_LABEL}(?:{dot}{_LABEL}){{0,3}}{dot}"
            rf"{any_of(words.domain_endings)}|{_LABEL}(?:\.| {sure_dot} )[a-z]{{2,63}}"
            rf"|{provider})\b"
            # After "arroba", a domain need have no known ending.
            rf"|\b{sure_at}\b,? {_LABEL}(?:{dot}{_LABEL}){{0,3}}"
            # A transcriber may drop the "at".
            rf"|(?<![\w.])(?P<joined>[\w.]{{1,64}}?)?(?:{provider}|mail)\.?com\b",
            re.IGNORECASE,
        )
        self.without_at = re.compile(
            rf"(?<!\S)(?!www\.)(?:{_LABEL}\.){{1,4}}{any_of(words.domain_endings)}\b(?![/@]|\.\w)",
            re.IGNORECASE,
        )
        self.certain_domain = re.compile(
            rf"{sure_at}|{spoken_dot}|gmail|hotmail|{provider}\.", re.IGNORECASE
        )
        joiner = any_of(words.dots | words.underscores, accents=True)
        self.sign_of_name = re.compile(rf"\w[._]\w|\d|\b{joiner}\b", re.IGNORECASE)
        self.name_alone = re.compile(rf"(?<!\w)\w++(?: {joiner} \w++)+(?: \d+)?", re.IGNORECASE)


_patterns = cache(_Patterns)


def mentions_email(tokens: list[Token], vocabulary: Vocabulary) -> bool:
    return bool(vocabulary.all.email_cues.find([token.word for token in tokens]))


def find_emails(text: str, lexicon: Lexicon, expected: bool) -> Iterator[Span]:
    """Spans of addresses. Unless one is `expected`, "the shop at example.com" is none."""
    patterns, done = _patterns(), 0
    if not (expected or patterns.any_sign.search(text)):
        return
    yield from (match.span() for match in _TYPED.finditer(text))
    for domain in patterns.domain.finditer(text):
        start = _start_of_name(text, lexicon, done, domain.start())
        name = text[start : domain.start()]
        if domain["joined"]:
            yield domain.span()
        elif (name or not start) and (
            expected
            or patterns.sign_of_name.search(name)
            or patterns.certain_domain.search(domain[0])
        ):
            yield start, domain.end()
        done = domain.end()
    if expected:
        for match in patterns.without_at.finditer(text):
            if _is_said_to_be_address(text, match.start()):
                yield match.span()
    if expected and not done:  # the domain may come after a pause
        for match in patterns.name_alone.finditer(text):
            first, *_, last = fold(match[0]).split()
            is_prose = _is_no_name(first, lexicon) and last.isdecimal()
            if not is_prose or match[0].count(" ") > 2:  # "zu Punkt 5"
                yield match.span()


def _is_said_to_be_address(text: str, start: int) -> bool:
    """As after "my e-mail is", where the "at" may have been lost in transcription."""
    words = combined_lexicon()
    *subject, verb = [
        "",
        *(t.word for t in tokenise(text[max(0, start - _CUE_CHARACTERS) : start])),
    ]
    return verb in words.copulas and bool(words.email_cues.find(subject[-2:]))


def _is_no_name(word: str, lexicon: Lexicon) -> bool:
    return word in lexicon.not_names or (
        word in lexicon.stop_words and word not in lexicon.may_be_names
    )


def _start_of_name(text: str, lexicon: Lexicon, earliest: int, end: int) -> int:
    chunks = list(CHUNK.finditer(text, max(earliest, end - _NAME_CHARACTERS), end))
    words = [plain_word(chunk) for chunk in chunks]
    joiners = combined_lexicon().joiners
    start = end
    for at in reversed(range(len(chunks))):
        if words[at] in lexicon.copulas and at and words[at - 1] in lexicon.not_names:
            break  # "e-mail é", though a single letter may be part of a spelling
        is_part = len(words[at]) == 1 or joiners & set(words[max(0, at - 1) : at + 2])
        if not is_part and (_is_no_name(words[at], lexicon) or chunks[at][0][-1] in ".?!:"):
            break
        start = chunks[at].start()
    return start
