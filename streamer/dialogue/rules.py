"""Alert rules, as the settings file gives them. docs/alerts.md explains each key."""

from collections.abc import Container, Mapping, Sequence
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from streamer.errors import RuleError

MAX_RULES = 100
Seconds = Annotated[float, Meta(gt=0, le=3600)]


class _Switch(msgspec.Struct):
    """The keys of a table that say whether it is a rule, or only turns a default one off."""

    name: str
    kind: str | None = None
    enabled: bool = True


class _Rule(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="kind"
):
    name: Annotated[str, Meta(min_length=1, max_length=100)]
    seconds: Seconds
    cooldown: Annotated[float, Meta(ge=0, le=86_400)] = 20
    enabled: bool = True


class _SpeakerRule(_Rule, frozen=True, kw_only=True):
    role: Literal["customer", "agent"] | None = None
    window: Seconds = 12
    recovery: Seconds = 6


class EmotionRule(_SpeakerRule, frozen=True, kw_only=True, tag="emotion"):
    emotions: Annotated[tuple[str, ...], Meta(min_length=1)]
    threshold: Annotated[float, Meta(gt=0, le=1)] = 0.5
    evidence: Annotated[float, Meta(gt=0, le=1000)] | None = None  # in log odds, summed over turns


class SentimentRule(_SpeakerRule, frozen=True, kw_only=True, tag="sentiment"):
    threshold: Annotated[float, Meta(ge=-1, le=1)]


class FallRule(_SpeakerRule, frozen=True, kw_only=True, tag="fall"):
    threshold: Annotated[float, Meta(gt=0, le=2)]


class SilenceRule(_Rule, frozen=True, kw_only=True, tag="silence"):
    pass


class OverlapRule(_Rule, frozen=True, kw_only=True, tag="overlap"):
    window: Seconds = 30


class PhraseRule(_Rule, frozen=True, kw_only=True, tag="phrase"):
    phrases: Annotated[
        tuple[Annotated[str, Meta(pattern=r"[^\W_]", max_length=200)], ...],
        Meta(min_length=1, max_length=1000),
    ]
    role: Literal["customer", "agent"] | None = None
    seconds: Seconds = 30
    cooldown: Annotated[float, Meta(ge=0, le=86_400)] = 0


SpeakerRule = EmotionRule | SentimentRule | FallRule
Rule = SpeakerRule | SilenceRule | OverlapRule | PhraseRule

DEFAULT_RULES: tuple[Rule, ...] = (
    EmotionRule(name="sustained anger", emotions=("angry",), seconds=4, evidence=1.5),
    FallRule(name="sharp fall in sentiment", threshold=0.7, seconds=5, window=20),
    SilenceRule(name="long silence", seconds=30),
    OverlapRule(name="talking over each other", seconds=6),
)


def make_rules(
    tables: Sequence[Mapping[str, Any]] | None, labels: Sequence[str], score_agents: bool
) -> list[Rule]:
    """The default rules that the model has the labels for, and those of `tables`.

    A table replaces the default of its name, or turns it off. An empty list turns all off.
    """
    defaults = {r.name: r for r in DEFAULT_RULES if not _problem(r, labels, score_agents)}
    if tables is None:
        return [*defaults.values()]
    if not isinstance(tables, list | tuple) or len(tables) > MAX_RULES:
        raise RuleError(
            f"alerts must be a list of at most {MAX_RULES} rules, each under [[alerts]]"
        )
    own: dict[str, Rule | None] = {}
    for index, table in enumerate(tables):
        try:
            switch = msgspec.convert(table, _Switch)
            rule = msgspec.convert(table, Rule) if switch.enabled or switch.kind else None
        except msgspec.ValidationError as error:
            message, _, place = str(error).partition(" - at `$")
            raise RuleError(f"alerts[{index}]{place.rstrip('`')}: {message}") from None
        if problem := (rule and _problem(rule, labels, score_agents)) or _name_problem(switch, own):
            raise RuleError(f"alerts[{index}].{problem}")
        own[switch.name] = rule if switch.enabled else None
    return [rule for rule in (defaults | own).values() if rule] if own else []


def _name_problem(table: _Switch, taken: Container[str]) -> str | None:
    if table.name in taken:
        return f"name: another rule is called {table.name!r}"
    names = [rule.name for rule in DEFAULT_RULES]
    if not (table.enabled or table.kind or table.name in names):
        return f"name: no default rule is called {table.name!r}, only {', '.join(map(repr, names))}"
    return None


def _problem(rule: Rule, labels: Sequence[str], score_agents: bool) -> str | None:
    """Why the rule could never be raised, by key."""
    if isinstance(rule, EmotionRule) and (unknown := set(rule.emotions) - set(labels)):
        return f"emotions: the model has no {min(unknown)!r}, only {', '.join(labels)}"
    if isinstance(rule, _SpeakerRule) and rule.role == "agent" and not score_agents:
        return "role: agents are not scored without --score-agents"
    if not isinstance(rule, SilenceRule | PhraseRule) and rule.seconds > rule.window:
        return f"seconds: {rule.seconds:g} cannot fit in a window of {rule.window:g}"
    return None
