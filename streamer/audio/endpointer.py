"""The endpointer: a call's samples in, utterances out, each once and in the order that they end."""

from collections import deque
from typing import Literal

import numpy as np

from streamer.audio import echo
from streamer.audio.copies import Downmix, compare_channels
from streamer.audio.frames import FRAME_S, Framer
from streamer.audio.segmenter import CLOSING_PAUSE, MAX_SPEECH, Closed, Opened, Segmenter
from streamer.audio.vad import Activity, Job, VadState, detect
from streamer.audio.vad_events import Layout, Lost, Onset, Paused, Quiet, Utterance, VadEvent
from streamer.inference import Floats

BLOCK_S = 2.0  # the most audio that is framed at a time
# These count frames.
_TICK = 32
_LEAD_IN = 2  # before the speech, that its features also see: the VAD starts late
_MARGIN = 7  # before the speech, for its words
_TAIL = 6  # after it. That is less than the closing pause, so its words can be begun sooner
_ECHO_REACH = round(echo.MAX_DELAY_S / FRAME_S)
_BLOCK_FRAMES = round(BLOCK_S / FRAME_S) + 16  # the resampler delivers in bursts
_REPLAY_FRAMES = MAX_SPEECH + CLOSING_PAUSE + _ECHO_REACH
_KEPT_FRAMES = _REPLAY_FRAMES + _BLOCK_FRAMES
# Correlations between channels. In between, the first moment of speech is too little to go by.
_SURELY_APART, _ALIKE, _SURELY_ALIKE = 0.3, 0.7, 0.95

# What is done about channels that carry one signal: they stay apart, and each utterance counts
# once; they are mixed down; or they are mixed down until somebody speaks on some channels only.
Copies = Literal["apart", "mix", "mix while alike"]


class Endpointer:
    """`push` does it all. To batch the VAD over calls, use `prepare`, `detect` and `accept`."""

    def __init__(
        self, rate: int, channels: int, mixed: bool = False, copies: Copies = "apart"
    ) -> None:
        """`mixed` says that one signal may hold several speakers."""
        self.rate, self.channels, self._mixed, self._copies = rate, channels, mixed, copies
        self.block_size = round(BLOCK_S * rate)
        self._layout_known = channels == 1 or copies == "apart"
        self._downmix: Downmix | None = None
        self._paused_samples: int | None = None
        self._begin(0.0)

    @property
    def seconds(self) -> float:
        """The call's clock: how much audio there has been."""
        return self._origin_s + self._framer.seconds + (self._paused_samples or 0) / self.rate

    @property
    def horizon_s(self) -> float:
        """How much more audio cannot yet complete the pause that closes an utterance."""
        pauses = (self._frame - each.end for each in self._segmenters if each.start is not None)
        return (CLOSING_PAUSE - 1 - max(pauses, default=0)) * FRAME_S

    def push(self, samples: np.ndarray) -> list[VadEvent]:
        events = []
        for first in range(0, len(samples), self.block_size):
            events += self.accept(*detect([self.prepare(samples[first : first + self.block_size])]))
        return events

    def prepare(self, samples: np.ndarray) -> Job:
        """Take at most `block_size` samples, and give the VAD's work on them."""
        if self._paused_samples is not None:
            self._paused_samples += len(samples)
            samples = samples[:0]
        return self._keep(self._framer.push(samples))

    def accept(self, activity: Activity) -> list[VadEvent]:
        """Take the VAD's result for the last job."""
        events: list[VadEvent] = []
        for probabilities, powers in zip(activity[0].tolist(), activity[1].tolist(), strict=True):
            self._frame += 1
            for channel, segmenter in enumerate(self._segmenters):
                if mark := segmenter.step(probabilities[channel], powers[channel]):
                    events += self._take_mark(channel, mark)
                    if self._frame == self._replay_from:
                        return events + self._replay()
            if not self._frame % _TICK and not any(each.open for each in self._segmenters):
                events.append(Quiet(self._time(self._frame)))
        return events

    def end(self) -> list[VadEvent]:
        """Finish the open utterances."""
        if self._paused_samples is not None:
            return self.resume()
        events = self.accept(*detect([self._keep(self._framer.flush())]))
        while (channel := self._first_open_channel()) is not None:
            closed = self._segmenters[channel].close()
            assert closed
            events += self._take_mark(channel, closed)
            if self._frame == self._replay_from:
                events += self._replay()
        return events

    def skip(self, seconds: float) -> list[VadEvent]:
        """Finish what is open, and move the clock over audio that was lost."""
        paused, events = self._paused_samples is not None, [*self.end(), Lost(seconds)]
        self._begin(self.seconds + seconds)
        self._paused_samples = 0 if paused else None
        return events

    def flush(self) -> list[VadEvent]:
        """Finish what is open, and go on."""
        if self._paused_samples is not None:
            return []
        events = self.end()
        self._begin(self.seconds)
        return events

    def pause(self) -> list[VadEvent]:
        """Finish what is open. Until `resume`, samples only move the clock."""
        if self._paused_samples is not None:
            return []
        events, self._paused_samples = self.flush(), 0
        return [*events, Paused()]

    def resume(self) -> list[VadEvent]:
        if self._paused_samples is None:
            return []
        seconds = self._paused_samples / self.rate
        self._origin_s, self._paused_samples = self.seconds, None
        return [Lost(seconds)] if seconds else []

    def ongoing(self, channel: int, at_least_s: float) -> Utterance | None:
        """The utterance so far, if it is that long and its speaker is not pausing."""
        if not self._layout_known or channel >= len(self._segmenters):
            return None
        span = self._segmenters[channel].open
        if not span or span.end < self._frame or (span.end - span.start) * FRAME_S < at_least_s:
            return None
        if self._has_split(span) or self._is_echo(channel, span, settled=True):
            return None
        return self._utterance(channel, span)

    def closing(self, channel: int) -> Utterance | None:
        """Once in each pause: the utterance exactly as it will be, if the pause goes on."""
        if not self._layout_known or channel >= len(self._segmenters):
            return None
        span = self._segmenters[channel].open
        if not span or self._frame < span.end + _TAIL or self._foreseen[channel] == span:
            return None
        self._foreseen[channel] = span
        return self._utterance(channel, span)

    def _begin(self, origin_s: float) -> None:
        self._framer, self._origin_s = Framer(self.rate, self.channels), origin_s
        self._kept = np.zeros((_KEPT_FRAMES, self.channels, self._framer.frame_size), np.float32)
        self._received = 0  # frames
        self._segment_from(0)

    def _segment_from(self, frame: int) -> None:
        signals = 1 if self._downmix else self.channels
        self._vad = VadState(self._framer.rate, signals, self._mixed and signals == 1)
        self._segmenters = [Segmenter(frame) for _ in range(signals)]
        self._published: deque[tuple[int, Closed]] = deque(maxlen=8 * signals)
        self._announced = [False] * signals
        self._foreseen: list[Closed | None] = [None] * signals
        self._frame = frame
        self._replay_from: int | None = None

    def _keep(self, frames: Floats) -> Job:
        first = self._received % _KEPT_FRAMES
        fitting = min(len(frames), _KEPT_FRAMES - first)
        self._kept[first : first + fitting] = frames[:fitting]
        if fitting < len(frames):
            self._kept[: len(frames) - fitting] = frames[fitting:]
        self._received += len(frames)
        return self._job(frames)

    def _job(self, frames: Floats) -> Job:
        return self._vad, self._downmix.apply(frames) if self._downmix else frames

    def _first_open_channel(self) -> int | None:
        return next((n for n, segmenter in enumerate(self._segmenters) if segmenter.open), None)

    def _take_mark(self, channel: int, mark: Opened | Closed) -> list[VadEvent]:
        closed = isinstance(mark, Closed)
        span = mark if isinstance(mark, Closed) else Closed(mark.start, self._frame)
        events: list[VadEvent] = []
        if not self._layout_known:
            likeness, downmix = compare_channels(self._frames(*span), self._framer.rate)
            if not closed and _SURELY_APART < likeness < _SURELY_ALIKE:
                return []
            self._layout_known = True
            if likeness >= _ALIKE:
                return self._change_layout(downmix)
            events.append(Layout(one_signal=False))
        elif closed and self._has_split(span):
            return self._change_layout(None)
        return events + (self._close(channel, span) if closed else self._open(channel, span))

    def _has_split(self, span: Closed) -> bool:
        """Whether channels that were copies have ceased to be, as after a recorded greeting."""
        if not self._downmix or self._copies != "mix while alike":
            return False
        return not self._downmix.holds_for(self._frames(*span))

    def _change_layout(self, downmix: Downmix | None) -> list[VadEvent]:
        """Go back to the end of the last utterance, to segment the audio again."""
        ends = (span.end for _, span in self._published)
        first = max(0, self._frame - _REPLAY_FRAMES, *ends)
        self._downmix = downmix
        self._segment_from(first)
        self._replay_from = first
        return [Layout(one_signal=bool(downmix))]

    def _replay(self) -> list[VadEvent]:
        self._replay_from = None
        return self.accept(*detect([self._job(self._frames(self._frame, self._received))]))

    def _open(self, channel: int, span: Closed) -> list[VadEvent]:
        announce = self._announced[channel] = not self._is_echo(channel, span, settled=False)
        return [Onset(channel, self._time(span.start))] if announce else []

    def _close(self, channel: int, span: Closed) -> list[VadEvent]:
        announced, self._announced[channel] = self._announced[channel], False
        if self._is_echo(channel, span, settled=True):
            return []
        self._published.append((channel, span))
        utterance = self._utterance(channel, span)
        return [utterance] if announced else [Onset(channel, utterance.start), utterance]

    def _is_echo(self, channel: int, span: Closed, *, settled: bool) -> bool:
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
                self._samples(other, reach, min(span.end + 1, self._frame)),
                self._framer.rate,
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
        cut = self._segmenters[channel].start == span.end  # the next utterance has what follows
        after = self._samples(channel, span.end, min(self._frame, span.end + _TAIL * (not cut)))
        return Utterance(channel, start, end, samples, self._framer.rate, before, after)

    def _frames(self, start: int, end: int, channel: int | slice = slice(None)) -> Floats:
        return self._kept[np.arange(max(start, 0), end) % _KEPT_FRAMES, channel]

    def _samples(self, channel: int, start: int, end: int) -> Floats:
        if self._downmix:
            return self._downmix.apply(self._frames(start, end)).reshape(-1)
        return self._frames(start, end, channel).reshape(-1)

    def _time(self, frame: int) -> float:
        return round(min(self._origin_s + frame * FRAME_S, self.seconds), 3)
