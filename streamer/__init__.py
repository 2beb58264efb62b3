"""Live emotion tracking for spoken dialogue: `Tracker().open_call(rate=8000, channels=2)`."""

from streamer.errors import StreamerError
from streamer.events import Event, Turn, to_json
from streamer.session.call import Call
from streamer.session.chat import Chat
from streamer.tracker import Tracker

__all__ = ["Call", "Chat", "Event", "StreamerError", "Tracker", "Turn", "to_json"]
