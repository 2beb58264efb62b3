"""Find the bounds of one channel's utterances. Every length here is in frames of 32 ms."""

from collections import deque
from typing import NamedTuple

ENTER_PROBABILITY = 0.4
LEAVE_PROBABILITY = 0.25
SURE_PROBABILITY = 0.55  # speech reaches this somewhere; most clatter and music do not
MIN_SPEECH = 4  # less is a click or a breath
CLOSING_PAUSE = 8  # 256 ms
LONG_SPEECH = 188  # from 6 s on, a dip is enough to end an utterance
MAX_SPEECH = 312  # at 10 s it ends at the quietest recent frame
DIP = 3  # longer than the closure of a stop consonant
DIP_POWER = 0.01  # of the utterance's mean: 20 dB down
FORCED_CUT_REACH = 24


class Opened(NamedTuple):
    """Speech has gone on long enough to become an utterance."""

    start: int


class Closed(NamedTuple):
    """An utterance, from its first frame of speech to just after its last."""

    start: int
    end: int


class Segmenter:
    """A state machine that takes one frame at a time and never looks ahead."""

    def __init__(self, first_frame: int = 0) -> None:
        self.start: int | None = None
        self.end = 0
        self._frame = first_frame
        self._speech_frames = 0
        self._sure = self._opened = False
        self._total_power = 0.0
        self._dip = 0
        self._recent_power: deque[float] = deque(maxlen=FORCED_CUT_REACH)

    @property
    def open(self) -> Closed | None:
        """The utterance under way, as it would be if no more speech came."""
        if self.start is None or not self._opened:
            return None
        return Closed(self.start, self.end)

    def step(self, probability: float, power: float) -> Opened | Closed | None:
        self._frame += 1
        if self.start is None:
            if probability < ENTER_PROBABILITY:
                return None
            self.start = self._frame - 1
        self._total_power += power
        self._recent_power.append(power)
        length = self._frame - self.start
        quiet = probability < LEAVE_PROBABILITY or power * length < DIP_POWER * self._total_power
        self._dip = self._dip + 1 if quiet else 0

        if probability >= LEAVE_PROBABILITY:
            self.end = self._frame
            self._speech_frames += 1
            self._sure |= probability >= SURE_PROBABILITY
            if not self._opened and self._sure and self._speech_frames >= MIN_SPEECH:
                self._opened = True
                return Opened(self.start)
        if self._frame - self.end >= CLOSING_PAUSE:
            return self.close()
        if length >= LONG_SPEECH and self._dip >= DIP:
            self.end = min(self.end, self._frame - DIP)
            return self.close()
        if length >= MAX_SPEECH:
            return self._cut_at_quietest()
        return None

    def close(self) -> Closed | None:
        """End the utterance under way, if there is one."""
        closed = self.open
        self.start = None
        self._speech_frames = self._dip = 0
        self._sure = self._opened = False
        self._total_power = 0.0
        return closed

    def _cut_at_quietest(self) -> Closed | None:
        powers = list(self._recent_power)
        after = powers[powers.index(min(powers)) + 1 :]
        last_speech, cut = self.end, self._frame - len(after)
        self.end = min(cut, last_speech)
        closed = self.close()
        if cut < last_speech:
            self.start, self.end = cut, last_speech
            self._speech_frames, self._sure = last_speech - cut, True
            self._opened = self._speech_frames >= MIN_SPEECH
            self._total_power = sum(after)
        return closed
