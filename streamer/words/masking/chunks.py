"""Text as chunks between spaces, which keep an address or a password in one piece."""

import re

Span = tuple[int, int]

CHUNK = re.compile(r"\S+")
_PUNCTUATION = "\"'\u201c\u201d\u2018\u2019()*,.;:!?¿¡…"


def plain_word(chunk: re.Match[str]) -> str:
    """The chunk, case-folded and without the punctuation around it."""
    return chunk[0].strip(_PUNCTUATION).casefold().replace("\u2019", "'")


def end_of(chunk: re.Match[str]) -> int:
    """Where a chunk ends, before a comma or a full stop. Any other sign may be part of a secret."""
    return chunk.start() + len(chunk[0].rstrip(",.") or chunk[0])
