"""What the endpointer finds in a call's audio. Times are seconds since the call began."""

from dataclasses import dataclass

from streamer.inference import Floats


@dataclass(frozen=True, slots=True)
class Layout:
    """Whether the channels carry one signal. If so, later events are all on channel 0."""

    one_signal: bool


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
class Paused:
    """Nothing that was heard so far may bear on what is heard later."""


@dataclass(frozen=True, slots=True)
class Quiet:
    """A tick of the clock, about once a second, while nobody speaks."""

    time: float


VadEvent = Layout | Onset | Utterance | Lost | Paused | Quiet
