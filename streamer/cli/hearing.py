"""One file through the tracker, as fast as possible."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from streamer.audio.endpointer import BLOCK_S
from streamer.audio.files import AudioFile
from streamer.audio.recording import unless_stopped
from streamer.errors import AudioError, InputError
from streamer.events import Event
from streamer.session.call import Call
from streamer.session.chat import Chat
from streamer.tracker import Tracker

_PIPE_BLOCK_S = 0.1  # a pipe may be live


class Recording(NamedTuple):
    path: Path
    call: str
    started: float | None = None  # Unix time
    metadata: Mapping[str, str] = {}


class Heard(NamedTuple):
    """A file that is cut short has both events and an error."""

    events: list[Event]
    error: str | None


class Hearing(NamedTuple):
    """How files are heard. It can be sent to another process, which a tracker cannot."""

    roles: str
    speakers: int | None
    adds_hindsight: bool  # as an event of its own, for the history file

    def finish(self, conversation: Call | Chat, error: str | None) -> list[Event]:
        events = conversation.end(error)
        if self.adds_hindsight:
            events.insert(-1, conversation.hindsight())  # before `call_end`, as a server does
        return events

    def play(
        self, tracker: Tracker, recording: Recording, stopped: Callable[[], bool]
    ) -> Iterator[tuple[list[Event], float]]:
        """Yield events with the share of the file that is done."""
        with unless_stopped(stopped), AudioFile(recording.path, stopped) as file, _naming(file):
            call = tracker.open_call(
                file.rate,
                file.channels,
                call=recording.call,
                roles=self.roles,
                speakers=self.speakers,
                metadata=recording.metadata,
            )
            try:
                with unless_stopped(stopped):
                    for block in file.blocks(_PIPE_BLOCK_S if file.is_pipe else BLOCK_S):
                        events = call.skip(block) if isinstance(block, float) else call.push(block)
                        yield events, file.share_read
                        if stopped():
                            break
            except AudioError as error:
                if call.seconds:
                    yield self.finish(call, str(error).removeprefix(f"{file.name}: ")), 1
                raise
            yield self.finish(call, "interrupted" if stopped() else None), 1

    def whole(
        self, tracker: Tracker, recording: Recording, stopped: Callable[[], bool]
    ) -> Heard | None:
        """None if it was stopped: half a call would later pass for one that is done."""
        events: list[Event] = []
        try:
            for more, _ in self.play(tracker, recording, stopped):
                events += more
        except AudioError as error:
            return Heard(events, str(error))
        return None if stopped() else Heard(events, None)


@contextmanager
def _naming(file: AudioFile) -> Iterator[None]:
    """Options may be refused as late as the first speech, which shows what the channels carry."""
    try:
        yield
    except InputError as error:
        raise AudioError(f"{file.name}: {error}") from None
