"""The Python entry point: load a model once, then open any number of calls on it."""

import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from streamer.audio.detector import load_network
from streamer.audio.frames import PHONE_RATE, WIDE_RATE
from streamer.audio.listener import Listener
from streamer.bundle import load_bundle
from streamer.call import Call, Roles, parse_roles
from streamer.dialogue.rules import make_rules


class Tracker:
    """Threads may share a tracker, each with calls of its own."""

    def __init__(
        self,
        model: str | Path = "default",
        *,
        score_agents: bool = False,
        alerts: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """`model` is `default`, `open`, or a folder. `alerts` replaces the default rules."""
        self.bundle = load_bundle(model)
        self.score_agents = score_agents
        self.rules = make_rules(alerts, self.bundle.description.labels, score_agents)

    def open_call(
        self,
        rate: int = 16_000,
        channels: int = 1,
        *,
        call: str | None = None,
        roles: str | Roles = (),
    ) -> Call:
        """Each channel is one party. `roles` has `customer`, `agent` or None for each."""
        name = uuid.uuid4().hex[:12] if call is None else call
        listener = Listener(rate, channels)
        return Call(self.bundle, name, listener, parse_roles(roles), self.score_agents, self.rules)

    def warm_up(self) -> None:
        """Do now the loading that the first calls would otherwise wait for."""
        for rate in (PHONE_RATE, WIDE_RATE):
            load_network(rate)
            self.bundle.meter.measure(np.zeros(rate, np.float32), rate)
