"""A webhook as a message for Slack or Teams. Users' text goes only where no markup is read."""

import html
from typing import Any

from streamer.events import Alert, CallEnd
from streamer.serve.outlets.webhook_body import Context, shorten

_LINK_TEXT = "Open on the dashboard"
_LINE_LENGTH = 590  # escaping can make it five times as long, and Slack takes 3,000


def slack_body(event: Alert | CallEnd, context: Context) -> dict[str, Any]:
    lines = [html.escape(line, quote=False) for line in _lines(event, context)]
    texts: list[dict[str, Any]] = [{"type": "plain_text", "text": line} for line in lines]
    if context.link:
        link = html.escape(context.link, quote=False)
        texts.append({"type": "mrkdwn", "text": f"<{link}|{_LINK_TEXT}>"})
    blocks = [{"type": "section", "text": text} for text in texts]
    return {"text": lines[0], "mrkdwn": False, "unfurl_links": False, "blocks": blocks}


def teams_body(event: Alert | CallEnd, context: Context) -> dict[str, Any]:
    # Unlike a TextBlock, a TextRun is not read as Markdown.
    runs = [{"type": "TextRun", "text": line} for line in _lines(event, context)]
    runs[0]["weight"] = "Bolder"
    link = {"type": "Action.OpenUrl", "title": _LINK_TEXT, "url": context.link}
    card = {
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": [{"type": "RichTextBlock", "inlines": [run]} for run in runs],
        "actions": [link] if context.link else [],
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return {"type": "message", "attachments": [attachment]}


def _lines(event: Alert | CallEnd, context: Context) -> list[str]:
    """A headline, where it happened, and the details."""
    if isinstance(event, Alert):
        about = f", {_who(event.speaker, event.role)}" if event.speaker else ""
        headline, seconds = f"Alert {event.state}: {event.rule}{about}", event.time
        details = [f"{_who(each.speaker, each.role)}: {each.text}" for each in context.words]
    else:
        headline = f"Call ended, after {', '.join(context.alerts)}"
        seconds = event.summary.duration
        details = [
            f"{_who(each.speaker, each.role)}: sentiment {each.opening_sentiment:+z.1f} at first, "
            f"{each.closing_sentiment:+z.1f} at the end"
            for each in event.summary.speakers[:5]
            if each.opening_sentiment is not None and each.closing_sentiment is not None
        ]
        details += [f"It ended too soon: {context.error}"] if context.error else []
    minutes, rest = divmod(int(seconds), 60)
    place = [f"Call {event.call} at {minutes}:{rest:02}"]
    place += [f"{key} {value}" for key, value in context.metadata.items()]
    lines = headline, ", ".join(place), *details
    return [shorten(" ".join(line.split()), _LINE_LENGTH) for line in lines]


def _who(speaker: str, role: str | None) -> str:
    return f"{speaker} ({role})" if role and role != speaker.lower() else speaker
