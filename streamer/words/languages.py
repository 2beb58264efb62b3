"""The languages whose words are scored and masked, by ISO 639-1 code."""

ENGLISH = "en"
SUPPORTED = (ENGLISH, "es", "de", "pt", "fr")


def is_foreign(language: str | None) -> bool:
    """Whether words are known to be in a language that cannot be scored."""
    return language is not None and language not in SUPPORTED
