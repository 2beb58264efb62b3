"""One call's hearing: samples in, utterances out, each once and in the order that they end."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from streamer.audio import echo
from streamer.audio.frames import FRAME_S, Framer
from streamer.audio.segmenter import CLOSING_PAUSE, MAX_SPEECH, Closed, Opened, Segmenter
from streamer.audio.vad import Activity, VadState, detect
from streamer.inference import Floats

BLOCK_S = 2.0  # the most audio that is framed at a time
_TICK = 32  # frames
_LEAD_IN = 2  # frames before the speech that its features also see: the detector starts late
_MARGIN = 7  # frames
_ECHO_REACH = round(echo.MAX_DELAY_S / FRAME_S)
_BLOCK_FRAMES = round(BLOCK_S / FRAME_S) + 16  # the resampler delivers in bursts
_KEPT_FRAMES = MAX_SPEECH + CLOSING_PAUSE + _ECHO_REACH + _BLOCK_FRAMES


@dataclass(frozen=True, slots=True)
class Onset:
    channel: int
    start: float


@dataclass(frozen=True, slots=True, eq=False)
class Utterance:
    channel: int
    start: float
    end: float
    samples: Floats
    rate: int
    before: Floats  # a little of the pauses on each side, where soft sounds of words lie
    after: Floats


@dataclass(frozen=True, slots=True)
class Lost:
    seconds: float


@dataclass(frozen=True, slots=True)
class Quiet:
    """A tick of the clock, about once a second, while nobody speaks."""

    time: float


VadEvent = Onset | Utterance | Lost | Quiet


class Endpointer:
    """`push` does it all. To batch calls, use `framer`, `detect` and `hear` in that order."""

    def __init__(self, rate: int, channels: int, mixed: bool = False) -> None:
        self.rate, self.channels, self._mixed = rate, channels, mixed
        self.block_size = round(BLOCK_S * rate)
        self._begin(0.0)

    def _begin(self, origin_s: float) -> None:
        channels = self.channels
        self.framer = Framer(self.rate, channels)
        self.detector = VadState(self.framer.rate, channels, self._mixed)
        self._origin_s = origin_s
        self._segmenters = [Segmenter() for _ in range(channels)]
        self._kept = np.zeros((_KEPT_FRAMES, channels, self.framer.frame_size), np.float32)
        self._frames = 0
        self._published: deque[tuple[int, Closed]] = deque(maxlen=8 * channels)
        self._announced = [False] * channels

    @property
    def seconds(self) -> float:
        """The call's clock: how much audio there has been."""
        return self._origin_s + self.framer.seconds

    def push(self, samples: np.ndarray) -> list[VadEvent]:
        heard = []
        for first in range(0, len(samples), self.block_size):
            heard += self._hear_alone(self.framer.push(samples[first : first + self.block_size]))
        return heard

    def end(self) -> list[VadEvent]:
        heard = self._hear_alone(self.framer.flush())
        for channel, segmenter in enumerate(self._segmenters):
            if closed := segmenter.close():
                heard += self._close(channel, closed)
        return heard

    def skip(self, seconds: float) -> list[VadEvent]:
        """Finish what is open, and move the clock over audio that was lost."""
        heard = [*self.end(), Lost(seconds)]
        self._begin(self.seconds + seconds)
        return heard

    def hear(self, frames: Floats, activity: Activity) -> list[VadEvent]:
        """Take the frames of at most `block_size` samples, with the detector's verdict."""
        first = self._frames % _KEPT_FRAMES
        fitting = min(len(frames), _KEPT_FRAMES - first)
        self._kept[first : first + fitting] = frames[:fitting]
        if fitting < len(frames):
            self._kept[: len(frames) - fitting] = frames[fitting:]
        heard: list[VadEvent] = []
        for chances, powers in zip(activity.chance.tolist(), activity.power.tolist(), strict=True):
            self._frames += 1
            for channel, segmenter in enumerate(self._segmenters):
                mark = segmenter.step(chances[channel], powers[channel])
                if mark is None:
                    continue
                if isinstance(mark, Opened):
                    heard += self._open(channel, mark)
                else:
                    heard += self._close(channel, mark)
            if not self._frames % _TICK and not any(each.open for each in self._segmenters):
                heard.append(Quiet(self._time(self._frames)))
        return heard

    def ongoing(self, channel: int, at_least_s: float) -> Utterance | None:
        """The utterance so far, if it is that long and its speaker is not pausing."""
        span = self._segmenters[channel].open
        if not span or span.end < self._frames or (span.end - span.start) * FRAME_S < at_least_s:
            return None
        return (
            None if self._is_copy(channel, span, settled=True) else self._utterance(channel, span)
        )

    def _hear_alone(self, frames: Floats) -> list[VadEvent]:
        return self.hear(frames, *detect([(self.detector, frames)])) if len(frames) else []

    def _open(self, channel: int, opened: Opened) -> list[VadEvent]:
        announce = not self._is_copy(channel, Closed(opened.start, self._frames), settled=False)
        self._announced[channel] = announce
        return [Onset(channel, self._time(opened.start))] if announce else []

    def _close(self, channel: int, span: Closed) -> list[VadEvent]:
        announced, self._announced[channel] = self._announced[channel], False
        if self._is_copy(channel, span, settled=True):
            return []
        self._published.append((channel, span))
        utterance = self._utterance(channel, span)
        return [utterance] if announced else [Onset(channel, utterance.start), utterance]

    def _is_copy(self, channel: int, span: Closed, *, settled: bool) -> bool:
        """Whether another channel has published this sound, or has the better right to.

        A settled utterance only gives way to one that is published or still open, so that two
        channels can never both drop it.
        """
        reach = span.start - _ECHO_REACH
        published = {other for other, earlier in self._published if earlier.end > reach}
        for other, segmenter in enumerate(self._segmenters):
            speaking = segmenter.open if settled else segmenter.start is not None
            if other == channel or not (speaking or other in published):
                continue
            match = echo.find_match(
                self._samples(channel, span.start, span.end),
                self._samples(other, reach, min(span.end + 1, self._frames)),
                self.framer.rate,
            )
            taken = other < channel or other in published
            if match is echo.Match.LOUDER or (match is echo.Match.EQUAL and taken):
                return True
        return False

    def _utterance(self, channel: int, span: Closed) -> Utterance:
        samples = self._samples(channel, span.start - _LEAD_IN, span.end)
        start, end = self._time(span.start), self._time(span.end)
        earlier = (other.end for own, other in self._published if own == channel and other != span)
        first = max((span.start - _MARGIN, *earlier))
        before = self._samples(channel, first, span.start - _LEAD_IN)
        last = (
            span.end if self._segmenters[channel].start else min(self._frames, span.end + _MARGIN)
        )
        after = self._samples(channel, span.end, last)
        return Utterance(channel, start, end, samples, self.framer.rate, before, after)

    def _samples(self, channel: int, start: int, end: int) -> Floats:
        return self._kept[np.arange(max(start, 0), end) % _KEPT_FRAMES, channel].reshape(-1)

    def _time(self, frame: int) -> float:
        return round(min(self._origin_s + frame * FRAME_S, self.seconds), 3)
