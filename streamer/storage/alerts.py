"""A raised alert as one record that stands alone, with what supervisors did about it."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from streamer.events import Alert, CallStart, Turn

ALERT_STATUS = "alert_status"
ALERT_ACTIONS = "alert_actions"  # a status on its way to the history file
QUOTED_TURNS = 3  # the latest of those that caused an alert
_MAX_WORDS = 600  # characters


ActionKind = Literal["take", "release", "note", "real", "false", "reopen"]


class Action(msgspec.Struct, frozen=True, order=True):
    """What one supervisor did, and when. `real` and `false` close the alert."""

    at: float  # Unix time
    id: str
    action: str
    by: str
    text: str = ""


class AlertKey(NamedTuple):
    call: str
    started: float  # Unix time, which tells apart the calls that share an id
    seq: int  # of the event that raised it


class AlertStatus(msgspec.Struct, frozen=True, kw_only=True, tag=ALERT_STATUS, tag_field="type"):
    """`time` and `cleared` are on the call's clock; `started` and `at` are Unix times."""

    v: int = 1
    call: str
    started: float
    seq: int
    at: float
    rule: str
    kind: str
    time: float
    speaker: str | None
    role: str | None
    turns: list[int]
    chat: bool = False
    metadata: dict[str, str] = {}
    words: str | None = None
    cleared: float | None = None
    actions: list[Action] = []  # oldest first; the next two fields follow from them
    taken_by: str | None = None
    outcome: str | None = None

    @property
    def key(self) -> AlertKey:
        return AlertKey(self.call, self.started, self.seq)

    @property
    def changed_at(self) -> float:
        return self.actions[-1].at if self.actions else self.at

    def with_actions(self, more: Iterable[Action]) -> "AlertStatus":
        """Nodes that have the same actions agree, in whatever order they got them."""
        actions, taken_by, outcome = sorted({*self.actions, *more}), None, None
        for each in actions:
            if each.action == "take":
                taken_by = taken_by or each.by
            elif each.action == "release":
                taken_by = None
            elif each.action in ("real", "false", "reopen"):
                outcome = None if each.action == "reopen" else each.action
        return replace(self, actions=actions, taken_by=taken_by, outcome=outcome)


def quoted_turns(alert: Alert) -> list[int]:
    """Nothing that was said explains a silence."""
    return [] if alert.kind == "silence" else alert.turns[-QUOTED_TURNS:]


def status_of(
    alert: Alert, start: CallStart | None, quoted: Iterable[Turn], started: float, at: float
) -> AlertStatus:
    """`start` is None if the call's first event was missed."""
    words = " ".join(turn.text for turn in quoted if turn.text)
    return AlertStatus(
        call=alert.call,
        started=started,
        seq=alert.seq,
        at=at,
        rule=alert.rule,
        kind=alert.kind,
        time=alert.time,
        speaker=alert.speaker,
        role=alert.role,
        turns=alert.turns,
        chat=start is not None and start.rate is None,
        metadata=start.metadata if start else {},
        words=(words if len(words) <= _MAX_WORDS else "…" + words[-_MAX_WORDS:]) or None,
    )
