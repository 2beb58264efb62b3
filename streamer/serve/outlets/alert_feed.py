"""The latest alerts of all calls. They outlast their calls' logs, so a newcomer sees them too."""

import time
from collections.abc import Callable
from typing import cast

import msgspec
from msgspec.structs import replace

from streamer.events import Alert, CallStart, Turn, from_json
from streamer.serve.outlets.call_log import CallLog, Message, run_of, start_time
from streamer.serve.outlets.subscription import CallFilter
from streamer.storage.alerts import ALERT_STATUS, AlertKey, AlertStatus, status_of

FEED_SIZE, FEED_S = 500, 8 * 3600.0  # as in the dashboard's feed.js


class AlertFeed:
    """Each new or changed status goes to `announce`."""

    def __init__(self, announce: Callable[[Message], None]) -> None:
        self._announce = announce
        self._statuses: dict[AlertKey, AlertStatus] = {}  # oldest first

    def add(self, alert: Alert, log: CallLog) -> None:
        """Take an event that `log` is about to get."""
        started = start_time(log.run)
        if alert.state == "raised":
            start = log.start and cast(CallStart, from_json(log.start.text))
            quoted = [cast(Turn, from_json(each.text)) for each in log.quoted_by(alert)]
            self._put(status_of(alert, start, quoted, started, time.time()))
        elif (raised := log.raised(alert)) and (
            status := self._statuses.get(AlertKey(alert.call, started, raised.seq or 0))
        ):
            self._put(replace(status, cleared=alert.time))

    def messages(self, call: str | None) -> list[Message]:
        """Every status, or those of one call id."""
        return [_message(each) for each in self._statuses.values() if call in (None, each.call)]

    def forget(self, matches: CallFilter) -> None:
        for key in [key for key in self._statuses if matches(key.call, run_of(key.started))]:
            del self._statuses[key]

    def expire(self) -> None:
        oldest = time.time() - FEED_S
        self._statuses = {key: each for key, each in self._statuses.items() if each.at > oldest}

    def _put(self, status: AlertStatus) -> None:
        self._statuses[status.key] = status
        if len(self._statuses) > FEED_SIZE:
            del self._statuses[next(iter(self._statuses))]
        self._announce(_message(status))


def _message(status: AlertStatus) -> Message:
    text = msgspec.json.encode(status).decode()
    return Message(status.call, ALERT_STATUS, None, text, run_of(status.started))
