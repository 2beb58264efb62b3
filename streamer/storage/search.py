"""Which stored calls are wanted, and in what order: the same for lists, exports and trends."""

import math
import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo

from streamer.errors import InputError
from streamer.storage.index import fold, searchable
from streamer.storage.retention import cutoff

FILTERS = ("call", "containing", "from", "to", "tz", "queue", "agent", "alert", "rule", "said")
ORDERS = {"newest": "started", "worst": "severity"}
ALERT_STATES = ("any", "none", "open", "real", "false")
UNTAGGED = "(none)"  # as a queue or an agent, it finds the calls that have none
_MAX_TEXT = 200  # characters


@dataclass(frozen=True)
class Search:
    """Texts match in any letter case, but for `call`. Empty ones match every call."""

    call: str | None = None
    started: float | None = None
    containing: str = ""  # a part of the call's id
    earliest: float = -math.inf  # Unix time
    latest: float = math.inf  # not included
    zone: tzinfo | None = None  # in which days begin; None is this machine's
    queue: str = ""
    agent: str = ""
    alert: str = ""
    rule: str = ""
    said: str = ""  # whole words, in this order
    sort: str = "newest"

    @classmethod
    def parse(cls, given: Mapping[str, str | None], started: float | None = None) -> "Search":
        """`given` may have each of `FILTERS`, and `sort`."""
        texts = {key: (given.get(key) or "").strip() for key in (*FILTERS, "sort")}
        if long := [key for key, text in texts.items() if len(text) > _MAX_TEXT]:
            raise InputError(f"{long[0]} has at most {_MAX_TEXT} characters")
        alert, sort, zone = texts["alert"].lower(), texts["sort"].lower(), _zone(texts["tz"])
        if alert not in ("", *ALERT_STATES):
            raise InputError(f"alert must be one of {', '.join(ALERT_STATES)}")
        if sort not in ("", *ORDERS):
            raise InputError(f"sort must be one of {', '.join(ORDERS)}")
        return cls(
            call=given.get("call"),
            started=started,
            earliest=_moment("from", texts["from"], zone, 0) if texts["from"] else -math.inf,
            latest=_moment("to", texts["to"], zone, 1) if texts["to"] else math.inf,
            zone=zone,
            alert=alert,
            sort=sort or "newest",
            **{key: texts[key] for key in ("containing", "queue", "agent", "rule", "said")},
        )

    def conditions(self, db: sqlite3.Connection) -> tuple[str, dict[str, object]]:
        """SQL on the columns of `calls`, all but the dates, and the values of its parameters.

        Those include `:earliest` and `:latest`. The words are looked up now, once, into a
        temporary table.
        """
        terms = {
            "call = :call": self.call is not None,
            "started = :started": self.started is not None,
            "instr(call_key, :containing)": self.containing,
            "queue_key = :queue": self.queue,
            "agent_key = :agent": self.agent,
            "alerts > 0": self.alert == "any",
            "alerts = 0": self.alert == "none",
            # The plus keeps SQLite on the index of dates.
            "+id IN temp.spoken": self.said,
            f"+id IN (SELECT call_id FROM alerts WHERE {self._alert_condition})": (
                self.rule or self.alert in ("open", "real", "false")
            ),
        }
        if self.said:
            phrase = searchable(self.said).replace('"', " ").replace("\0", " ")
            db.execute("PRAGMA temp_store = MEMORY")
            db.execute("CREATE TEMP TABLE spoken (id INTEGER PRIMARY KEY)")
            db.execute("INSERT INTO spoken SELECT rowid FROM words(?)", [f'"{phrase}"'])
        values: dict[str, object] = {
            "call": self.call,
            "started": self.started,
            "containing": fold(self.containing),
            "earliest": max(self.earliest, cutoff(db)),
            "latest": self.latest,
            "queue": fold(self.queue).removeprefix(UNTAGGED),
            "agent": fold(self.agent).removeprefix(UNTAGGED),
            "rule": fold(self.rule),
            "outcome": None if self.alert == "open" else self.alert,
        }
        return " AND ".join(["1", *(term for term, used in terms.items() if used)]), values

    @property
    def _alert_condition(self) -> str:
        """SQL on the columns of `alerts`."""
        outcome = "outcome IS :outcome" if self.alert in ("open", "real", "false") else "1"
        return f"rule = :rule AND {outcome}" if self.rule else outcome

    def find(self, db: sqlite3.Connection, before: int | None = None, most: int = -1) -> list[int]:
        """The calls' ids. With `before`, those that follow that call in this order."""
        conditions, values = self.conditions(db)
        key = ORDERS[self.sort]
        if before is not None:
            # If that call has been deleted, the nearest one stored before it stands in.
            last = f"SELECT {key}, :before FROM calls WHERE id <= :before ORDER BY id DESC LIMIT 1"
            conditions += f" AND ({key}, id) < ({last})"
        index = "calls_by_start" if self.call is None else "calls_by_name"
        rows = db.execute(
            f"SELECT id FROM calls INDEXED BY {index} "
            f"WHERE started >= :earliest AND started < :latest AND {conditions} "
            f"ORDER BY {key} DESC, id DESC LIMIT :most",
            values | {"before": before, "most": most},
        )
        return [call_id for (call_id,) in rows]


def midnight(day: date, zone: tzinfo | None) -> float:
    """The Unix time at which a day begins."""
    return datetime.combine(day, time(), zone).timestamp()


def _zone(name: str) -> tzinfo | None:
    try:
        return ZoneInfo(name) if name else None
    except (KeyError, ValueError, OSError):
        raise InputError("tz must name a time zone, such as Europe/Paris") from None


def _moment(key: str, text: str, zone: tzinfo | None, days_later: int) -> float:
    """A date stands for a midnight: its own, or one `days_later`."""
    try:
        if len(text) <= len("2027-01-31"):
            return midnight(date.fromisoformat(text) + timedelta(days_later), zone)
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    except (ValueError, OverflowError, OSError):
        raise InputError(f"{key} must be like 2027-01-31 or 2027-01-31T09:30") from None
