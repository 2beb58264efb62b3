"""The language of a chat's typed turns, from each speaker's turns so far."""

import io
import lzma
import re
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from streamer.words.languages import ENGLISH, SUPPORTED

if TYPE_CHECKING:
    from py3langid.langid import LanguageIdentifier

# Prior probabilities. The unsupported languages share what is left.
_ENGLISH_PRIOR, _SUPPORTED_PRIOR = 0.66, 0.08
_SWITCH = 0.005  # the chance that a speaker's language is drawn anew at a turn
_NEWCOMER_SWITCH = 0.3  # and that a new speaker's is not the last speaker's
_EVIDENCE_SCALE = 0.5  # naive Bayes counts overlapping n-grams as if they were independent
# In log odds. Of a hundred unsupported languages, one often leads a short text this far by chance.
_CHANCE_LEAD = 3.5
_MAX_CHARACTERS = 400  # more tell nothing new
_WORD = re.compile(r"\S*[\d@/_\[]\S*|(\S+)")  # the group leaves out codes, links and addresses


@cache
def load_identifier() -> "LanguageIdentifier":
    """Unpacked in memory: the library's own loader needs a large temporary file."""
    from py3langid.langid import MODEL_DIR, MODEL_FILE, LanguageIdentifier

    model = np.load(io.BytesIO(lzma.decompress((MODEL_DIR / MODEL_FILE).read_bytes())))
    identifier = LanguageIdentifier(
        model["ptc"],
        model["pc"],
        model["classes"].tolist(),
        memoryview(model["nextmove"].ravel()),
        model["out_feat"].tolist(),
        tk_row=model["nextmove_row"].tolist(),
    )
    identifier.set_languages([code for code in identifier.labels if len(code) == 2])
    return identifier


@cache
def _prior() -> np.ndarray:
    """In the order of the identifier's labels."""
    codes = load_identifier().labels
    known = dict.fromkeys(SUPPORTED, _SUPPORTED_PRIOR) | {ENGLISH: _ENGLISH_PRIOR}
    other = (1 - sum(known.values())) / (len(codes) - len(known))
    return np.array([known.get(code, other) for code in codes])


class TypedLanguages:
    """A hidden Markov model for each speaker, so that "ok" or a name keeps their language.

    Making one loads nothing, since a server opens chats on its event loop.
    """

    def __init__(self) -> None:
        self._beliefs: dict[str, np.ndarray] = {}
        self._last_speaker = ""

    def identify(self, speaker: str, text: str) -> str:
        """Call it once for each turn, in order."""
        identifier, prior = load_identifier(), _prior()
        codes, latest = identifier.labels, self._beliefs.get(self._last_speaker, prior)
        switch = _SWITCH if speaker in self._beliefs else _NEWCOMER_SWITCH
        belief = (1 - switch) * self._beliefs.get(speaker, latest) + switch * prior
        words = " ".join(_WORD.findall(text[:_MAX_CHARACTERS].lower()))
        scores = dict(identifier.rank(f" {words} "))
        evidence = _EVIDENCE_SCALE * np.array([scores[code] for code in codes])
        evidence -= _EVIDENCE_SCALE * max(scores[code] for code in SUPPORTED)
        evidence -= evidence.clip(0, _CHANCE_LEAD)
        belief *= np.exp(evidence - evidence.max())
        self._beliefs[speaker], self._last_speaker = belief / belief.sum(), speaker
        return codes[belief.argmax()]
