"""The latest alerts of all calls. They outlast their calls' logs, so a newcomer sees them too."""

import time
from collections.abc import Callable
from typing import cast

import msgspec
from msgspec.structs import replace

from streamer.events import Alert, CallStart, Turn, from_json
from streamer.serve.outlets.call_log import CallLog, Message, run_of, start_time
from streamer.serve.outlets.subscription import CallFilter
from streamer.storage.alerts import ALERT_ACTIONS, ALERT_STATUS, AlertKey, AlertStatus, status_of

FEED_SIZE, FEED_S = 500, 8 * 3600.0  # as in the dashboard's feed.js


class AlertFeed:
    """Each new or changed status goes to `announce`."""

    def __init__(self, announce: Callable[[Message], None]) -> None:
        self.on_action: Callable[[AlertStatus], None] = lambda _: None  # one taken on this node
        self._announce = announce
        self._statuses: dict[AlertKey, AlertStatus] = {}  # oldest first
        self._forgotten: dict[AlertKey, float] = {}  # and when; another node may still send them

    def find(self, key: AlertKey) -> AlertStatus | None:
        return self._statuses.get(key)

    def statuses(self) -> list[AlertStatus]:
        return [*self._statuses.values()]

    def add(self, alert: Alert, log: CallLog) -> None:
        """Take an event that `log` is about to get."""
        started = start_time(log.run)
        if alert.state == "raised":
            start = log.start and cast(CallStart, from_json(log.start.text))
            quoted = [cast(Turn, from_json(each.text)) for each in log.quoted_by(alert)]
            self.merge(status_of(alert, start, quoted, started, time.time()))
        elif (raised := log.raised(alert)) and (
            status := self._statuses.get(AlertKey(alert.call, started, raised.seq or 0))
        ):
            self.merge(replace(status, cleared=alert.time))

    def act(self, status: AlertStatus) -> None:
        """Take a status with a new action of a supervisor's."""
        self.merge(status)
        self.on_action(status)

    def merge(self, status: AlertStatus) -> None:
        """Add what is new in a status, from wherever it comes."""
        if status.key in self._forgotten:
            return
        if known := self._statuses.get(status.key):
            cleared = status.cleared if known.cleared is None else known.cleared
            status = replace(known, cleared=cleared).with_actions(status.actions)
        if status == known:
            return
        self._statuses[status.key] = status
        if len(self._statuses) > FEED_SIZE:
            del self._statuses[next(iter(self._statuses))]
        self._announce(_message(status))
        if status.actions:
            self._announce(_message(status)._replace(type=ALERT_ACTIONS))

    def messages(self, call: str | None) -> list[Message]:
        """Every status, or those of one call id."""
        return [_message(each) for each in self._statuses.values() if call in (None, each.call)]

    def forget(self, matches: CallFilter) -> None:
        for key in [key for key in self._statuses if matches(key.call, run_of(key.started))]:
            del self._statuses[key]
            self._forgotten[key] = time.time()

    def expire(self) -> None:
        oldest = time.time() - FEED_S
        self._statuses = {k: each for k, each in self._statuses.items() if each.changed_at > oldest}
        self._forgotten = {key: at for key, at in self._forgotten.items() if at > oldest}


def _message(status: AlertStatus) -> Message:
    text = msgspec.json.encode(status).decode()
    return Message(status.call, ALERT_STATUS, None, text, run_of(status.started))
