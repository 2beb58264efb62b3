"""The languages whose words are scored and masked, by ISO 639-1 code."""

ENGLISH = "en"
SUPPORTED = (ENGLISH, "es", "de", "pt", "fr")
