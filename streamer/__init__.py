"""Live emotion tracking for spoken dialogue: `Tracker().open_call(rate=8000, channels=2)`."""

from streamer.errors import StreamerError
from streamer.events import (
    Alert,
    Attended,
    CallEnd,
    CallStart,
    Error,
    Event,
    Gap,
    Hindsight,
    Moment,
    Notice,
    Partial,
    Party,
    Prosody,
    Revision,
    SpeakerSummary,
    SpeechStart,
    Summary,
    SummarySoFar,
    Turn,
    from_json,
    to_json,
)
from streamer.session.call import Call
from streamer.session.chat import Chat
from streamer.stream import Stream
from streamer.tracker import Tracker

__all__ = [
    "Alert",
    "Attended",
    "Call",
    "CallEnd",
    "CallStart",
    "Chat",
    "Error",
    "Event",
    "Gap",
    "Hindsight",
    "Moment",
    "Notice",
    "Partial",
    "Party",
    "Prosody",
    "Revision",
    "SpeakerSummary",
    "SpeechStart",
    "Stream",
    "StreamerError",
    "Summary",
    "SummarySoFar",
    "Tracker",
    "Turn",
    "from_json",
    "to_json",
]
