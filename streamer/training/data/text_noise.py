"""What happens to a sentence on its way to the text encoder: cuts, mishearing and masking."""

import bisect
import re
from collections.abc import Sequence

import numpy as np

from streamer.words.masking import mask_numbers

# Shares of sentences.
_JOINED = 0.15  # to parts of others, since a turn is whatever lies between two pauses
_MISHEARD = 0.3
_UNPUNCTUATED = 0.15  # as some recognisers give them, and as many people type
_MASKED = 0.7
_MOST_ERRORS = 0.25  # of a misheard sentence's words
_FRAGMENT_WORDS, _MOST_FRAGMENT_ERRORS = 10, 0.5
_DELETIONS, _INSERTIONS = 0.35, 0.15  # of the errors; the rest are substitutions
_NEIGHBOURS = 4  # each way in the dictionary: words that begin alike stand in for like sounds
_WORD = re.compile(r"[^\W\d_]+(?:'[^\W\d_]+)?")


class TextNoise:
    def __init__(self, texts: Sequence[str]) -> None:
        """`texts` show no emotion. Misheard words and fragments are drawn from them."""
        self._texts = texts
        self._spoken = [word for text in texts for word in _WORD.findall(text.lower())]
        self._dictionary = sorted(set(self._spoken))

    def apply(self, text: str, rng: np.random.Generator) -> str:
        if rng.random() < _JOINED:
            before, after = (self._draw(rng) for _ in range(2))
            text = " ".join([*before[rng.integers(len(before) + 1) :], text])
            text = " ".join([text, *after[: rng.integers(len(after) + 1) * rng.integers(2)]])
        if rng.random() < _MISHEARD:
            text = self._mishear(text, rng.uniform(0, _MOST_ERRORS), rng)
        if rng.random() < _MASKED:
            text = mask_numbers(text)
        if rng.random() < _UNPUNCTUATED:
            text = re.sub(r"[.,!?¡¿]", "", text.lower()) or text
        return " ".join(text.split())

    def fragment(self, rng: np.random.Generator) -> str:
        """A stretch of calm speech that is cut anywhere, and badly heard. It tells nothing."""
        words = [word for _ in range(4) for word in self._draw(rng)]
        start, count = rng.integers(len(words) // 3 + 1), 1 + int(rng.exponential(_FRAGMENT_WORDS))
        text = " ".join(words[start : start + count])
        return " ".join(self._mishear(text, rng.uniform(0, _MOST_FRAGMENT_ERRORS), rng).split())

    def _draw(self, rng: np.random.Generator) -> list[str]:
        return self._texts[int(rng.integers(len(self._texts)))].split()

    def _mishear(self, text: str, rate: float, rng: np.random.Generator) -> str:
        misheard = _WORD.sub(lambda word: self._mishear_word(word[0], rate, rng), text)
        return misheard if _WORD.search(misheard) else text

    def _mishear_word(self, word: str, rate: float, rng: np.random.Generator) -> str:
        if rng.random() >= rate:
            return word
        if (kind := rng.random()) < _DELETIONS:
            return ""
        if kind < _DELETIONS + _INSERTIONS:
            return f"{word} {self._spoken[rng.integers(len(self._spoken))]}"
        place = bisect.bisect(self._dictionary, word.lower())
        place += int(rng.integers(-_NEIGHBOURS - 1, _NEIGHBOURS))
        return self._dictionary[place % len(self._dictionary)]
