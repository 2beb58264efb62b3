"""Events as lines on standard output, and errors on standard error."""

import json
import sys
from typing import TYPE_CHECKING, Any

import click

from streamer.events import (
    Alert,
    CallEnd,
    CallStart,
    Event,
    Gap,
    Notice,
    SpeakerSummary,
    Turn,
    to_json,
)

if TYPE_CHECKING:
    from streamer.storage.overview import Overview

COLOURS = {
    "happy": "green",
    "sad": "blue",
    "angry": "red",
    "fearful": "magenta",
    "disgusted": "yellow",
}
UNSURE_BELOW = 0.5


def printable(text: object) -> str:
    """Names come from users, and must not move the cursor."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def report(error: object) -> None:
    print(f"erc-stream: {printable(error)}", file=sys.stderr, flush=True)


def clock(seconds: float | None) -> str:
    minutes, tenths = divmod(round((seconds or 0) * 10), 600)
    return f"{minutes}:{tenths / 10:04.1f}"


def who(speaker: str, role: str | None) -> str:
    return printable(f"{speaker} ({role})" if role and role != speaker.lower() else speaker)


def verdict(turn: Turn) -> str:
    if turn.emotion is None or turn.confidence is None:
        return "not scored"
    doubt = "may be" if turn.confidence < UNSURE_BELOW else "sounds"
    return f"{doubt} {printable(turn.emotion)} ({turn.confidence:.0%})"


def arousal(turn: Turn) -> str:
    return "" if turn.arousal is None else f"{turn.arousal:+z.1f}"


def alert_line(alert: Alert) -> str:
    about = f", {who(alert.speaker, alert.role)}" if alert.speaker else ""
    return f"alert {alert.state}: {printable(alert.rule)}{about}"


def call_line(overview: "Overview") -> str:
    parts = [clock(overview.summary.duration), f"{len(overview.alerts)} alert(s)"]
    if customer := overview.customer:
        parts.append(f"{customer.opening_sentiment:+z.2f} to {customer.closing_sentiment:+z.2f}")
    return f"{printable(overview.call)}: {', '.join(parts)}"


def print_events(events: list[Event], as_json: bool, *, chat: bool = False) -> None:
    """A `chat` has no clock, so none of its times are shown."""
    if as_json:
        # JSON is UTF-8 whatever the terminal's encoding is.
        sys.stdout.buffer.write("".join(f"{to_json(event)}\n" for event in events).encode())
        sys.stdout.buffer.flush()
        return
    for event in events:
        for line in _describe(event, chat):
            click.echo(line)


def _describe(event: Event, chat: bool) -> list[str]:
    match event:
        case CallStart():
            return [click.style(printable(event.call), bold=True)]
        case Turn():
            span = (
                f"{clock(event.start):>8} - {clock(event.end):<8}"
                if event.end
                else f"{event.turn:>5}"
            )
            sound = click.style(f"{verdict(event):<23}", fg=COLOURS.get(event.emotion or ""))
            words = printable(event.text or "")
            speaker = who(event.speaker, event.role)
            raised = "" if event.arousal is None else f"arousal {arousal(event)}"
            return [f"{span} {speaker:<13} {sound} {raised:<12}  {words}".rstrip()]
        case Gap(lost="audio"):
            return [f"  {event.seconds} s of audio were lost"]
        case Gap():
            return ["  some events were lost"]
        case Notice():
            return [f"  {printable(event.speaker)} is {event.message}"]
        case Alert():
            time = "" if chat else clock(event.time)
            return [click.style(f"{time:>8}   {alert_line(event)}", bold=True)]
        case CallEnd():
            return [f"  {speaker_total(speaker, chat)}" for speaker in event.summary.speakers]
    return []


def speaker_total(speaker: SpeakerSummary, chat: bool = False) -> str:
    shares = sorted((speaker.emotions or {}).items(), key=lambda item: -item[1])
    parts = [f"{share:.0%} {printable(label)}" for label, share in shares if share]
    talk = ("" if chat else f"{speaker.talk_time:.0f} s in ") + f"{speaker.turns} turn(s)"
    return f"{who(speaker.speaker, speaker.role)}: {', '.join([talk, *parts])}"


def print_figures(figures: dict[str, Any], as_json: bool) -> None:
    click.echo(json.dumps(figures) if as_json else "\n".join(_lines(figures)))


def _lines(figures: dict[str, Any], indent: str = "") -> list[str]:
    lines = []
    for key, value in figures.items():
        name = indent + printable(key)
        if not isinstance(value, dict):
            lines.append(f"{name:<22} {'-' if value is None else value}")
        elif any(isinstance(inner, dict) for inner in value.values()):
            lines += [name, *_lines(value, indent + "  ")]
        elif value:
            lines.append(
                f"{name:<22} " + ", ".join(f"{printable(k)} {v}" for k, v in value.items())
            )
    return lines
