"""Text as chunks between spaces, which keep an address or a password in one piece."""

import re

from streamer.words.masking.terms import fold

Span = tuple[int, int]

CHUNK = re.compile(r"\S+")
QUOTES = "\"'\u201c\u201d\u201e\u2018\u2019«»"
_PUNCTUATION = QUOTES + "()*,.;:!?¿¡… \u00a0\u202f"


def plain_word(chunk: re.Match[str]) -> str:
    """The chunk, folded and without the punctuation around it."""
    return fold(chunk[0].strip(_PUNCTUATION))


def end_of(chunk: re.Match[str]) -> int:
    """Where a chunk ends, before a comma or a full stop. Any other sign may be part of a secret."""
    return chunk.start() + len(chunk[0].rstrip(",.") or chunk[0])
