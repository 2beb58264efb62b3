"""E-mail addresses, typed or spoken."""

import re
from collections.abc import Iterator

from streamer.words.masking.chunks import CHUNK, Span, plain_word
from streamer.words.masking.vocabulary import STOP_WORDS, word_set

_TYPED = re.compile(
    r"(?<![\w.+'-])[\w.+'-]++(?:(?:[@\uff20]|%40)[\w-]++(?:\.[\w-]++)*| @ ?[\w-]++(?:\.[\w-]++)+)"
)
_AT = r"(?:\b(?:at|arroba|arobase|ät)\b,?|[(\[]at[)\]]|(?<!\S)@) ?"
_DOT = r"(?:,? (?:dot|punto|punkt|ponto|point),? | ?[(\[]dot[)\]] ?)"
_LABEL = r"[\w-]{1,63}+"
_ENDINGS = "com|org|net|edu|gov|info|io|co|uk|de|es|fr|pt|br|ca|au|ch|mx|eu"
_PROVIDERS = "g ?mail|hotmail|yahoo|outlook|icloud|aol|gmx|protonmail"
_SPOKEN_DOMAIN = re.compile(
    rf"{_AT}(?:(?:{_LABEL} ){{0,12}}?{_LABEL}(?:(?:\.|{_DOT}){_LABEL}){{0,3}}(?:\.|{_DOT})"
    rf"(?:{_ENDINGS})|{_LABEL}(?:\.| dot )[a-z]{{2,63}}|{_PROVIDERS})\b"
    # A transcriber may drop the "at".
    rf"|(?<![\w.])(?P<joined>[\w.]{{1,64}}?)?(?:{_PROVIDERS}|mail)\.?com\b",
    re.IGNORECASE,
)
_CERTAIN_DOMAIN = re.compile(rf"{_DOT}|gmail|hotmail|(?:{_PROVIDERS})\.", re.IGNORECASE)
_CUE = re.compile(r"\b(?:e-?mail\w*|mail|correo|courriel)\b(?!\])", re.IGNORECASE)
_SIGN_OF_NAME = re.compile(r"\w[._]\w|\d|\b(?:dot|underscore)\b", re.IGNORECASE)
_NAME_ALONE = re.compile(r"(?<!\w)\w++(?: (?:dot|underscore) \w++)+(?: \d+)?", re.IGNORECASE)
_JOINERS = word_set("dot dash hyphen underscore punto punkt ponto point")
_NOT_NAMES = (STOP_WORDS - word_set("one oh will may")) | word_set("""
    email e-mail mail address addresses correo adresse endereço online available website site
    account look write reach contact found bought ordered use
""")
_NAME_CHARACTERS = 120  # enough for a name that is spelt out


def mentions_email(text: str) -> bool:
    return bool(_CUE.search(text))


def find_emails(text: str, expected: bool) -> Iterator[Span]:
    """Spans of addresses. Unless one is `expected`, "the shop at example.com" is none."""
    yield from (match.span() for match in _TYPED.finditer(text))
    done = 0
    for domain in _SPOKEN_DOMAIN.finditer(text):
        start = _start_of_name(text, done, domain.start())
        name = text[start : domain.start()]
        if domain["joined"]:
            yield domain.span()
        elif (name or not start) and (
            expected or _SIGN_OF_NAME.search(name) or _CERTAIN_DOMAIN.search(domain[0])
        ):
            yield start, domain.end()
        done = domain.end()
    if expected and not done:  # the domain may come after a pause
        yield from (match.span() for match in _NAME_ALONE.finditer(text))


def _start_of_name(text: str, earliest: int, end: int) -> int:
    chunks = list(CHUNK.finditer(text, max(earliest, end - _NAME_CHARACTERS), end))
    words = [plain_word(chunk) for chunk in chunks]
    start = end
    for at in reversed(range(len(chunks))):
        is_part = len(words[at]) == 1 or _JOINERS & set(words[max(0, at - 1) : at + 2])
        if not is_part and (words[at] in _NOT_NAMES or chunks[at][0][-1] in ".?!:"):
            break
        start = chunks[at].start()
    return start
