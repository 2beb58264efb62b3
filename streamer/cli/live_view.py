"""The terminal's picture of a live call."""

import math
from collections import defaultdict, deque
from dataclasses import dataclass, field

import numpy as np
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from streamer.cli.display import (
    COLOURS,
    alert_line,
    arousal,
    clock,
    printable,
    speaker_total,
    verdict,
    who,
)
from streamer.events import (
    Alert,
    CallEnd,
    CallStart,
    Event,
    Gap,
    Notice,
    Party,
    SpeechStart,
    Summary,
    Turn,
)

_METER_CELLS, _METER_FLOOR_DB = 12, -60
_TREND = "▁▂▃▄▅▆▇█"  # sentiment, from -1 to 1
_SPEAKING_WITHIN_DB = 30  # of the speaker's peak; `speech_start` is not always followed by a turn


@dataclass
class _Channel:
    level_db: float = _METER_FLOOR_DB
    peak_db: float = _METER_FLOOR_DB
    speaking: bool = False


@dataclass
class _Row:
    party: Party | Turn
    turns: deque[Turn] = field(default_factory=lambda: deque(maxlen=14))


class LiveView:
    def __init__(self, source: str, url: str, dashboard: str) -> None:
        self._source, self._url, self._dashboard = source, url, dashboard
        self._alerts: dict[tuple[str, str | None], Alert] = {}
        self._rows: dict[str, _Row] = {}
        self._channels: dict[int | None, _Channel] = defaultdict(_Channel)
        self._recent: deque[Turn] = deque(maxlen=10)
        self._lost_s, self._notice = 0.0, ""
        self._summary: Summary | None = None  # once the call has ended

    def hear(self, block: np.ndarray) -> None:
        for number, spread in enumerate(block.std(axis=0)):
            channel = self._channels[number]
            level_db = 20 * math.log10(spread) if 0 < spread < math.inf else _METER_FLOOR_DB
            channel.level_db = max(level_db, channel.level_db - 1)  # it falls slowly, like a needle
            channel.peak_db = max(channel.peak_db - 0.01, level_db)

    def show(self, events: list[Event]) -> None:
        for event in events:
            if isinstance(event, CallStart):
                self._rows = {party.speaker: _Row(party) for party in event.parties}
            elif isinstance(event, SpeechStart):
                self._channels[event.channel].speaking = True
            elif isinstance(event, Turn):
                self._channels[event.channel].speaking = False
                row = self._rows.setdefault(event.speaker, _Row(event))
                row.party = event  # channels may have proved to be copies, or ceased to be
                row.turns.append(event)
                self._recent.append(event)
            elif isinstance(event, Alert):
                self._alerts = self._alerts | {(event.rule, event.speaker): event}
            elif isinstance(event, Notice):
                self._notice = f"{printable(event.speaker)} is {event.message}"
            elif isinstance(event, Gap):
                self._lost_s += event.seconds or 0
            elif isinstance(event, CallEnd):
                self._summary = event.summary

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        """The oldest turns give way, since a terminal would cut off the newest."""
        head, foot = self._head(), self._foot()
        turns = [_turn(turn) for turn in [*self._recent]]
        heights = [len(console.render_lines(part, options)) for part in (head, foot, *turns)]
        while len(turns) > 1 and sum(heights) >= console.height:
            del turns[0], heights[2]
        yield head
        yield from turns or ([] if self._summary else [Text("Waiting for speech…", "dim")])
        yield foot

    def _foot(self) -> RenderableType:
        if not self._summary:
            return Group()
        totals = (Text(speaker_total(speaker)) for speaker in self._summary.speakers)
        return Group(Text(f"\nSummary of {clock(self._summary.duration)}", "bold"), *totals)

    def _head(self) -> RenderableType:
        speakers = _table("Speaker", "Level", "Now", "Emotion", "Trend")
        metered = set()
        for row in [*self._rows.values()]:
            turns, channel = [*row.turns], self._channels[row.party.channel]
            if row.party.channel in metered:  # a shared channel has one meter
                channel = _Channel()
            metered.add(row.party.channel)
            speaking = channel.speaking and channel.level_db > channel.peak_db - _SPEAKING_WITHIN_DB
            speakers.add_row(
                Text(who(row.party.speaker, row.party.role)),
                _meter(channel.level_db),
                "speaking" if speaking else " " * len("speaking"),
                _verdict(turns[-1]) if turns else "",
                Text.assemble(*(_bar(turn) for turn in turns)),
            )
        return Group(
            Text(f"Listening to {printable(self._source)}", "bold"),
            Text(f"Dashboard: {self._dashboard}\nEvents: {self._url}\nCtrl-C to finish\n", "dim"),
            speakers,
            *(
                Text(alert_line(a), "bold red")
                for a in self._alerts.values()
                if a.state == "raised"
            ),
            *([Text(self._notice, "yellow")] if self._notice else []),
            Text(f"{self._lost_s:.1f} s of audio were lost" if self._lost_s else "", "red"),
        )


def _turn(turn: Turn) -> RenderableType:
    """Its words go below it, where they have the terminal's whole width."""
    pitch = turn.prosody and turn.prosody.pitch_hz
    facts = [turn.arousal is not None and f"arousal {arousal(turn)}", pitch and f"{pitch:.0f} Hz"]
    line = Text(f"{clock(turn.start):>7}  {who(turn.speaker, turn.role):<13} ")
    line.append(_verdict(turn)).append("".join(f"  {fact}" for fact in facts if fact), "dim")
    return Group(line, Padding.indent(Text(printable(turn.text)), 9)) if turn.text else line


def _table(*columns: str) -> Table:
    return Table(*columns, box=None, pad_edge=False, header_style="dim")


def _meter(level_db: float) -> Text:
    lit = round(_METER_CELLS * min(1, max(0, 1 - level_db / _METER_FLOOR_DB)))
    return Text.assemble(("█" * lit, "cyan"), ("·" * (_METER_CELLS - lit), "dim"))


def _verdict(turn: Turn) -> Text:
    return Text(verdict(turn), COLOURS.get(turn.emotion or "", ""))


def _bar(turn: Turn) -> tuple[str, str]:
    if turn.sentiment is None:
        return "", ""
    height = round((turn.sentiment + 1) / 2 * (len(_TREND) - 1))
    return _TREND[height], COLOURS.get(turn.emotion or "", "")
