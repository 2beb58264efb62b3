"""The sentence so far: a spoken turn ends at a pause, which is often in mid-sentence."""

import re

_SAME_SENTENCE_S = 2.0  # the longest pause within one
_MAX_WORDS = 24  # that are carried over
_SENTENCE_END = re.compile(r"(?<!\.\.)[.!?](?!\.)(?:\s+|$)")


class Sentences:
    """One call's unfinished sentences, by speaker."""

    def __init__(self) -> None:
        self._unfinished: dict[str, str] = {}

    def extend(self, speaker: str, text: str | None, pause_s: float) -> str | None:
        """`text`, after the words that began its sentence. Call it for each turn, in order."""
        earlier = self._unfinished.pop(speaker, "")
        if text is None:
            return None
        if earlier and pause_s <= _SAME_SENTENCE_S:
            text = f"{earlier} {text}"
        words = _SENTENCE_END.split(text)[-1].removesuffix("...").split()
        self._unfinished[speaker] = " ".join(words[-_MAX_WORDS:])
        return text
