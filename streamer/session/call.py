"""One call: audio in, events out."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Literal

import numpy as np
from msgspec.structs import replace

from streamer.audio.endpointer import Copies, Endpointer
from streamer.audio.frames import SampleReader, Samples
from streamer.audio.vad import Activity, Job, detect
from streamer.audio.vad_events import Layout, Lost, Onset, Paused, Quiet, Utterance, VadEvent
from streamer.errors import InputError
from streamer.events import Event, Hindsight, Party, SpeechStart, Summary, Turn
from streamer.session.conversation import Conversation
from streamer.session.scorer import TurnInput
from streamer.speakers.assignment import ByVoice, Segment, SpeakerAssignment
from streamer.speakers.spec import PartySpec
from streamer.words.transcriber import Transcriber, WordsPolicy, WordsRequest
from streamer.words.whisper import Speech

Control = Lost | Literal["flush", "pause", "resume", "end"]
Step = Event | WordsRequest
_PARTIAL_AFTER_S = 1.0
_RISING_AROUSAL, _FALLING_SENTIMENT = 0.3, -0.3


def check_skip(seconds: float) -> None:
    if not 0 < seconds < math.inf:
        raise InputError(f"cannot skip {seconds} seconds")


class Call:
    """Made by `Tracker.open_call`. Use it from one thread at a time.

    `push` is three steps, which a server takes apart to batch the VAD over its calls:
    `prepare_vad`, then `vad.detect` and `endpoint`, then `score`. With `steps` in place of that, it
    batches their words too. What finds speech, with `control`, `ongoing` and `closing`, may run
    on another thread than `score`, `steps`, `preview` and `anticipate`.
    """

    def __init__(
        self,
        conversation: Conversation,
        spec: PartySpec,
        rate: int,
        words: WordsPolicy | None,
        separate: bool,
    ) -> None:
        """With `separate`, several channels are never taken for copies of one signal."""
        self.id, self.rate, self.channels = conversation.timeline.call, rate, spec.channels
        self._conversation, self._spec, self._words = conversation, spec, words
        self._transcriber = Transcriber()
        copies: Copies = "apart" if separate else "mix while alike" if spec.fits_channels else "mix"
        self._endpointer = Endpointer(rate, spec.channels, spec.diarizes, copies)
        self._reader = SampleReader(spec.channels)
        self._earlier_parties: list[Party] = []  # those of a node that was lost
        self._unreported_gap_s = 0.0  # a gap waits for `call_start`
        self._one_signal = spec.channels == 1
        self._assignment = self._assign() if self._one_signal or separate else None

    @property
    def seconds(self) -> float:
        """The call's clock: how much audio there has been."""
        return self._endpointer.seconds

    @property
    def horizon_s(self) -> float:
        """How much audio may be held back before a `push`, with no turn the later for it."""
        return self._endpointer.horizon_s

    def start(self) -> list[Event]:
        """Give `call_start` now. Several channels are then listed as a party each."""
        return self._conversation.release(self._start())

    def push(self, samples: Samples) -> list[Event]:
        """Take (frames, channels) int16 or floats in ±1, flat for one channel; or 16-bit bytes."""
        self._conversation.check_open()
        array, size = self._reader.read(samples), self._endpointer.block_size
        events = self.score([])
        for first in range(0, len(array), size):
            _, frames = job = self.prepare_vad(array[first : first + size])
            if len(frames) and (found := self.endpoint(*detect([job]))):
                events += self.score(found)
        return self._conversation.release(events)

    def skip(self, seconds: float) -> list[Event]:
        """Report lost audio. Open turns are finished, and later times stay right."""
        check_skip(seconds)
        return self._apply(Lost(seconds))

    def flush(self) -> list[Event]:
        """Finish the open turns now, with no gap, as when you know that the speaker is done."""
        return self._apply("flush")

    def pause(self) -> list[Event]:
        """Finish the open turns. Until `resume`, audio moves the clock and is not heard."""
        return self._apply("pause")

    def resume(self) -> list[Event]:
        """Hear again. The audio that was pushed meanwhile is reported as a gap."""
        return self._apply("resume")

    def end(self, error: str | None = None) -> list[Event]:
        """Finish the open turns and the call; `error` says why, if it ends too soon."""
        if self._conversation.ended:
            return []
        return self._conversation.release(self.score(self.control("end")) + self.close(error))

    def summary(self) -> Summary:
        """The call so far, up to its latest turn."""
        return self._conversation.timeline.totals.summary()

    def describe(self, who: str | None = None) -> str:
        """One line on how a speaker or a role sounds, and how that is changing; or everyone."""
        return self._conversation.timeline.moods.describe(who)

    def hindsight(self) -> Hindsight:
        """The turns so far, rescored with all of them known."""
        return self._conversation.hindsight()

    def prepare_vad(self, samples: np.ndarray) -> Job:
        """Take (time, channels) samples, of two seconds at most; give the VAD's work on them."""
        return self._endpointer.prepare(samples)

    def endpoint(self, activity: Activity) -> list[VadEvent]:
        """Take the VAD's result for the last job."""
        return self._endpointer.accept(activity)

    def control(self, control: Control) -> list[VadEvent]:
        match control:
            case Lost(seconds):
                return self._endpointer.skip(seconds)
            case "flush":
                return self._endpointer.flush()
            case "pause":
                return self._endpointer.pause()
            case "resume":
                return self._endpointer.resume()
            case "end":
                return self._endpointer.end()

    def ongoing(self) -> list[Utterance]:
        """The scored utterances that have gone on long enough for a `preview`."""
        channels = self._channels_of(lambda party: party.scored)
        found = (self._endpointer.ongoing(channel, _PARTIAL_AFTER_S) for channel in channels)
        return [utterance for utterance in found if utterance]

    def closing(self) -> list[Utterance]:
        """The utterances that have newly reached a pause, in which `anticipate` may be asked."""
        channels = self._channels_of(self._words.wants) if self._words else []
        return [utterance for utterance in map(self._endpointer.closing, channels) if utterance]

    def score(self, found: Sequence[VadEvent]) -> list[Event]:
        """Turn what the endpointer found into events. It must come in the endpointer's order."""
        events = []
        for step in self.steps(found):
            if not isinstance(step, WordsRequest):
                events.append(step)
            elif self._words:
                (step.transcript,) = self._words.whisper.transcribe([step.speech])
        return events

    def steps(self, found: Sequence[VadEvent]) -> Iterator[Step]:
        """As `score`, but the reader answers each request for words before it reads on."""
        yield from self._start() if self._assignment else []
        for item in found:
            if isinstance(item, Layout | Lost | Paused):
                self._transcriber.forget_speech()
            if isinstance(item, Layout):
                yield from self._set_layout(item.one_signal)
            elif isinstance(item, Quiet):
                yield from self._conversation.timeline.add_quiet(item.time)
            elif isinstance(item, Lost):
                self._unreported_gap_s += item.seconds
                yield from self._report_gap()
            elif self._assignment and not isinstance(item, Paused):
                # With no assignment, the options were refused and the call can only end.
                yield from self._take_speech(item, self._assignment)

    def anticipate(self, utterance: Utterance) -> Speech | None:
        """What `steps` will ask the words of, if the utterance closes as it is."""
        assert self._assignment and self._words
        party, first_part, *_ = next(self._assignment.assign(utterance))
        wanted = self._words.wants(party)
        return self._transcriber.prepare(party.speaker, first_part) if wanted else None

    def preview(self, utterance: Utterance) -> list[Event]:
        """Score the voice of an utterance that is still going on."""
        assert self._assignment
        *_, segment = self._assignment.assign(utterance)
        turn = self._measure(segment) if segment.party.scored else None
        return [self._conversation.preview(turn)] if turn else []

    def close(self, error: str | None = None) -> list[Event]:
        """Give the last events without touching the audio, which may be what failed."""
        return self._start() + self._conversation.close(error, self.seconds)

    def restore(self, earlier: Sequence[Event], away_s: float) -> list[Event]:
        """Go on from the events of a node that was lost, after a gap."""
        self._endpointer.skip(self._conversation.restore(earlier) + away_s)
        self._earlier_parties = [*self._conversation.timeline.parties.values()]
        self._assignment = self._assignment and self._assign()
        return [self._conversation.add_gap(away_s)]

    def _apply(self, control: Control) -> list[Event]:
        self._conversation.check_open()
        return self._conversation.release(self.score(self.control(control)))

    def _assign(self) -> SpeakerAssignment:
        spec = self._spec
        return spec.on_one_signal(self._earlier_parties) if self._one_signal else spec.by_channel()

    def _start(self) -> list[Event]:
        conversation, spec = self._conversation, self._spec
        if conversation.started:
            return []
        assignment = self._assignment or (spec.by_channel() if spec.fits_channels else None)
        parties, mixed = assignment.parties if assignment else [], isinstance(assignment, ByVoice)
        events = conversation.start(self.rate, parties, mixed)
        return events + self._join_all(assignment) + self._report_gap()

    def _set_layout(self, one_signal: bool) -> list[Event]:
        self._one_signal = one_signal
        self._assignment = self._assign()
        return self._start() + self._join_all(self._assignment)

    def _join_all(self, assignment: SpeakerAssignment | None) -> list[Event]:
        if assignment is None:
            return []
        join, why = self._conversation.join, assignment.why_unscored
        return [event for party in assignment.parties for event in join(party, why)]

    def _report_gap(self) -> list[Event]:
        if not (self._conversation.started and self._unreported_gap_s):
            return []
        seconds, self._unreported_gap_s = self._unreported_gap_s, 0.0
        return [self._conversation.add_gap(seconds)]

    def _channels_of(self, chosen: Callable[[Party], bool]) -> list[int]:
        """On a mixed line, anybody may be speaking."""
        if isinstance(assignment := self._assignment, ByVoice):
            return [0]
        parties = assignment.parties if assignment else []
        return [party.channel or 0 for party in parties if chosen(party)]

    def _take_speech(
        self, speech: Onset | Utterance, assignment: SpeakerAssignment
    ) -> Iterator[Step]:
        conversation, words = self._conversation, self._words
        if isinstance(speech, Onset):
            mixed = isinstance(assignment, ByVoice)
            speaker = None if mixed else assignment.parties[speech.channel].speaker
            fields = {"channel": speech.channel, "speaker": speaker, "start": speech.start}
            yield conversation.timeline.next_event(SpeechStart, **fields)
            return
        for segment in assignment.assign(speech):
            if not (turn := self._measure(segment)):
                continue
            segment.accept()
            if words and words.wants(turn.party):
                turn = yield from self._add_words(turn, segment.utterance)
            yield from conversation.join(turn.party, assignment.why_unscored)
            for event in conversation.add_turn(turn):
                private = words and not words.published and isinstance(event, Turn)
                yield replace(event, text=None) if private else event

    def _add_words(
        self, turn: TurnInput, utterance: Utterance
    ) -> Generator[WordsRequest, None, TurnInput]:
        conversation, speaker = self._conversation, turn.party.speaker
        speech = self._transcriber.prepare(speaker, utterance)
        yield (request := WordsRequest(speech, turn.party.scored, self._is_rising(turn)))
        if request.transcript is None:
            conversation.note_missed_words()
            return turn
        self._transcriber.accept(speaker, request.transcript)
        text, language, _ = request.transcript
        if text and language:
            text = conversation.mask(speaker, text, language)
        elif language:
            conversation.note_missed_words()
        return turn._replace(text=text, language=language)

    def _is_rising(self, turn: TurnInput) -> bool:
        if not turn.voice:
            return False
        by_voice = self._conversation.preview(turn)
        arousal, sentiment = by_voice.arousal or 0, by_voice.sentiment or 0
        return arousal > _RISING_AROUSAL or sentiment < _FALLING_SENTIMENT

    def _measure(self, segment: Segment) -> TurnInput | None:
        """None if it is not speech. The voice of a party who is not scored is never measured."""
        party, utterance, encode, _ = segment
        bundle = self._conversation.policy.bundle
        turn = TurnInput(party, utterance.start, utterance.end)
        if not party.scored:
            return turn
        voice = bundle.extractor.measure(utterance.samples, utterance.rate, encode)
        is_speech = bundle.speech_gate.passes(voice, turn.end - turn.start)
        return turn._replace(voice=voice) if is_speech else None
