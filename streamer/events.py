"""The events of a call. Times are seconds of audio since the call began."""

from typing import Any, ClassVar, Literal, get_args

import msgspec


class _Event(msgspec.Struct, frozen=True, kw_only=True, tag_field="type"):
    v: Literal[1] = 1
    call: str

    @property
    def type(self) -> str:
        """Each class declares its own, so that type checkers narrow on it."""
        return str(self.__struct_config__.tag)


class _Numbered(_Event, frozen=True, kw_only=True):
    seq: int


class Party(msgspec.Struct, frozen=True):
    channel: int | None
    speaker: str
    role: str | None
    scored: bool


class Prosody(msgspec.Struct, frozen=True):
    """The median pitch (null if nothing was voiced) and the mean perceived loudness."""

    pitch_hz: float | None
    loudness: float


class Attended(msgspec.Struct, frozen=True):
    """An earlier turn, and its share of DialogueRNN's attention."""

    turn: int
    weight: float


class Moment(msgspec.Struct, frozen=True):
    turn: int
    start: float
    emotion: str
    sentiment: float


class SpeakerSummary(msgspec.Struct, frozen=True):
    """`emotions` has each label's share of the talk time. The scores are null if there are none."""

    speaker: str
    role: str | None
    turns: int
    talk_time: float
    interruptions: int
    emotions: dict[str, float] | None
    opening_sentiment: float | None
    closing_sentiment: float | None
    worst: Moment | None


class Summary(msgspec.Struct, frozen=True):
    """`silence` is the seconds in which nobody spoke."""

    duration: float
    silence: float
    speakers: list[SpeakerSummary]


class CallStart(_Numbered, frozen=True, kw_only=True, tag="call_start"):
    """A call's first event. On a `mixed` line, further parties join with their first turn."""

    type: ClassVar[Literal["call_start"]]
    rate: int | None  # null for a chat
    parties: list[Party]
    model: str
    labels: list[str]
    mixed: bool = False
    metadata: dict[str, str] = {}


class SpeechStart(_Numbered, frozen=True, kw_only=True, tag="speech_start"):
    """Someone has begun to speak. No turn follows if the sound proves not to be their speech."""

    type: ClassVar[Literal["speech_start"]]
    channel: int
    speaker: str | None  # not yet known on a mixed line
    start: float


class _Utterance(_Event, frozen=True, kw_only=True):
    turn: int
    channel: int | None  # null, like the times, if the turn came as text
    speaker: str
    role: str | None
    start: float | None
    end: float | None
    inputs: list[Literal["voice", "words"]] = []
    emotion: str | None = None
    confidence: float | None = None
    shift: bool | None = None
    sentiment: float | None = None
    arousal: float | None = None
    text: str | None = None
    language: str | None = None  # ISO 639-1, where words were heard or read
    probabilities: dict[str, float] | None = None
    prosody: Prosody | None = None
    attended: list[Attended] | None = None

    @property
    def seconds(self) -> float:
        """0 if the turn came as text."""
        return (self.end or 0) - (self.start or 0)


class Turn(_Utterance, frozen=True, kw_only=True, tag="turn"):
    """One utterance, and how it sounds. The scores are null if the party is not scored."""

    type: ClassVar[Literal["turn"]]
    seq: int


class Partial(_Utterance, frozen=True, kw_only=True, tag="partial"):
    """An utterance that is still going on. It changes no state, and its turn may differ."""

    type: ClassVar[Literal["partial"]]


class Alert(_Numbered, frozen=True, kw_only=True, tag="alert"):
    """A rule has begun or ceased to hold. `turns` caused that; `speaker` is null for the call."""

    type: ClassVar[Literal["alert"]]
    rule: str
    kind: Literal["emotion", "silence", "overlap", "phrase"]
    state: Literal["raised", "cleared"]
    time: float
    speaker: str | None
    role: str | None
    turns: list[int]


class SummarySoFar(_Event, frozen=True, kw_only=True, tag="summary"):
    """A live call's summary, up to its latest turn."""

    type: ClassVar[Literal["summary"]]
    summary: Summary


class Revision(msgspec.Struct, frozen=True):
    turn: int
    emotion: str
    confidence: float
    shift: bool
    sentiment: float
    probabilities: dict[str, float]


class Hindsight(_Event, frozen=True, kw_only=True, tag="hindsight"):
    """A finished call's scored turns, as they seem with all of it known."""

    type: ClassVar[Literal["hindsight"]]
    turns: list[Revision]


class Gap(_Event, frozen=True, kw_only=True, tag="gap"):
    """Lost audio (`seconds` of it); or, with no `seq`, missed events or a whole call's node."""

    type: ClassVar[Literal["gap"]]
    seq: int | None
    lost: Literal["audio", "events", "call"]
    seconds: float | None = None
    events: int | None = None


class Error(_Numbered, frozen=True, kw_only=True, tag="error"):
    """Why a call is ending too soon."""

    type: ClassVar[Literal["error"]]
    message: str


class Notice(_Numbered, frozen=True, kw_only=True, tag="notice"):
    """Why a party who is not known to be an agent is not scored, or why their words are not."""

    type: ClassVar[Literal["notice"]]
    speaker: str
    message: str
    reason: Literal["role", "language"] = "role"


class CallEnd(_Numbered, frozen=True, kw_only=True, tag="call_end"):
    """A call's last event."""

    type: ClassVar[Literal["call_end"]]
    summary: Summary


Event = (
    CallStart
    | SpeechStart
    | Turn
    | Partial
    | Alert
    | SummarySoFar
    | Hindsight
    | Gap
    | Error
    | Notice
    | CallEnd
)
TYPES: tuple[str, ...] = tuple(kind.__struct_config__.tag for kind in get_args(Event))

_encoder = msgspec.json.Encoder()
_decoder = msgspec.json.Decoder(Event)


def to_json(event: Event) -> str:
    return _encoder.encode(event).decode()


def from_json(text: str | bytes) -> Event:
    event: Event = _decoder.decode(text)
    return event


def json_schema() -> dict[str, Any]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dialect | {"title": "erc-stream event"} | msgspec.json.schema(Event)
