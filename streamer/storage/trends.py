"""Totals of the stored calls by day and by queue, and each rule's precision. None is by agent."""

import json
import sqlite3
from collections import defaultdict
from datetime import datetime, timedelta
from itertools import pairwise

import msgspec

from streamer.storage.database import Database
from streamer.storage.retention import cutoff
from streamer.storage.search import UNTAGGED, Search, midnight

_MAX_CHOICES = 1000


class Point(msgspec.Struct):
    """`opening` and `closing` are the customers' mean sentiment, over the calls that have one."""

    name: str  # a date, or a queue
    calls: int
    alerted: int  # calls with an alert
    opening: float | None
    closing: float | None


class RulePrecision(msgspec.Struct):
    """`precision` is the real alerts' share of those that were closed."""

    rule: str
    alerts: int
    real: int
    false: int
    precision: float | None


class Trends(msgspec.Struct):
    days: list[Point]  # those with calls, oldest first
    queues: list[Point]  # the busiest first
    rules: list[RulePrecision]


def trends(database: Database, search: Search) -> Trends:
    with database.connect() as db:
        conditions, values = search.conditions(db)
        names, bounds = _days(db, search, values)
        rows = db.execute(
            "SELECT day.key, queue_key, min(queue), count(*), sum(alerts > 0), count(closing), "
            "total(opening), total(closing) "
            "FROM json_each(:days) AS day CROSS JOIN ("
            "  SELECT * FROM calls INDEXED BY calls_by_start "
            f" WHERE {conditions}"
            ") WHERE started >= max(:earliest, json_extract(day.value, '$[0]')) "
            "AND started < min(:latest, json_extract(day.value, '$[1]')) "
            "GROUP BY day.key, queue_key",
            values | {"days": json.dumps(bounds)},
        ).fetchall()
        rules = _rules(db, conditions, values)
    by_day, by_queue, spellings = defaultdict(list), defaultdict(list), {}
    for day, key, queue, *totals in rows:
        by_day[names[day]].append(totals)
        by_queue[key].append(totals)
        spellings[key] = queue or UNTAGGED
    queues = [_point(spellings[key], parts) for key, parts in by_queue.items()]
    return Trends(
        [_point(name, parts) for name, parts in sorted(by_day.items())],
        sorted(queues, key=lambda point: (-point.calls, point.name)),
        rules,
    )


def choices(database: Database) -> dict[str, list[str]]:
    """The queues, agents and rules that a filter can name, in alphabetical order."""
    with database.connect() as db:
        queries = {
            name: f"SELECT DISTINCT {name} FROM calls INDEXED BY calls_by_start "
            f"WHERE started >= ? AND {name} != ''"
            for name in ("queue", "agent")
        }
        queries["rule"] = (
            "SELECT DISTINCT rule FROM alerts "
            "WHERE +call_id IN (SELECT id FROM calls WHERE started >= ?)"
        )
        return {
            name: sorted(text for (text,) in db.execute(query, [cutoff(db)]))[:_MAX_CHOICES]
            for name, query in queries.items()
        }


def _days(
    db: sqlite3.Connection, search: Search, values: dict[str, object]
) -> tuple[list[str], list[tuple[float, float]]]:
    """The dates that may have calls, and each one's bounds. Not every day has 24 hours."""
    within = "FROM calls WHERE started >= :earliest AND started < :latest"
    query = f"SELECT (SELECT min(started) {within}), (SELECT max(started) {within})"
    if None in (ends := db.execute(query, values).fetchone()):
        return [], []
    first, last = (datetime.fromtimestamp(end, search.zone).date() for end in ends)
    days = [first + timedelta(n) for n in range((last - first).days + 2)]
    return [*map(str, days)], [*pairwise(midnight(day, search.zone) for day in days)]


def _rules(
    db: sqlite3.Connection, conditions: str, values: dict[str, object]
) -> list[RulePrecision]:
    rows = db.execute(
        "SELECT rule, count(*), sum(outcome IS 'real'), sum(outcome IS 'false') FROM alerts "
        "WHERE +call_id IN (SELECT id FROM calls INDEXED BY calls_by_start "
        f"WHERE started >= :earliest AND started < :latest AND alerts > 0 AND {conditions}) "
        "GROUP BY rule",
        values,
    )
    return [
        RulePrecision(rule, count, real, false, _mean(real, real + false))
        for rule, count, real, false in rows
    ]


def _point(name: str, parts: list[list[float]]) -> Point:
    calls, alerted, scored, opening, closing = map(sum, zip(*parts, strict=True))
    return Point(name, int(calls), int(alerted), _mean(opening, scored), _mean(closing, scored))


def _mean(total: float, count: float) -> float | None:
    return round(total / count, 4) if count else None
