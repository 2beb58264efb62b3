"""What a node knows of the cluster's other nodes, and what it does with their envelopes. No I/O."""

import time
from typing import NamedTuple

from streamer.serve.outlets.call_log import Origin
from streamer.serve.outlets.envelope import Envelope, HeldCall, unpack
from streamer.serve.outlets.hub import ENDED_CALL_S, Hub, Interest
from streamer.serve.outlets.store import forget_deleted

LEASE_S = 7.0  # a node that is silent for longer has lost its calls
_ASK_EVERY_S = 1.0  # for one call's missing events
_EVERYTHING: frozenset[Interest] = frozenset({("summary", None), ("hindsight", None)})


class _Interests(NamedTuple):
    wanted: frozenset[Interest]
    until: float


class Peers:
    """With `fetch_ended`, calls that ended before this node started are fetched too."""

    def __init__(self, hub: Hub, fetch_ended: bool = False) -> None:
        self._hub, self._fetch_ended = hub, fetch_ended
        self._started_at = time.monotonic()
        self._heard_at: dict[str, float] = {}
        self._asked_at: dict[str, float] = {}
        self._interests: dict[str, _Interests] = {}
        self._finished: dict[tuple[str, int], float] = {}  # the hub may forget them sooner

    def is_alive(self, node: str) -> bool:
        return node in self._heard_at

    def receive(self, envelope: Envelope) -> dict[str, int]:
        """Publish what is new. Give the calls to ask the sender for, each with its last seq."""
        now = self._heard_at[envelope.node] = time.monotonic()
        missing = self._publish_events(envelope)
        if envelope.heartbeat is not None:
            missing |= self._check_heartbeat(envelope.node, envelope.heartbeat)
        for status in envelope.alerts:
            self._hub.alerts.merge(status)
        if envelope.deletions:
            forget_deleted(self._hub, envelope.deletions)
        missing = {call: seq for call, seq in missing.items() if call not in self._asked_at}
        self._asked_at |= dict.fromkeys(missing, now)
        return missing

    def note_interests(self, envelope: Envelope) -> frozenset[Interest]:
        """Tell the hub what the sender's subscribers want. Give what is new of that."""
        now, known = time.monotonic(), self._interests.get(envelope.node)
        if envelope.interests is not None:
            # They outlast the lease, since a node that is cut off fetches what it missed.
            latest = _Interests(frozenset(envelope.interests), now + ENDED_CALL_S)
        elif envelope.heartbeat is not None and (not known or known.wanted is _EVERYTHING):
            latest = _Interests(_EVERYTHING, now + LEASE_S)  # a release that does not say
        else:
            return frozenset()
        self._interests[envelope.node] = latest
        if known and known.wanted == latest.wanted:
            return frozenset()
        self._update_hub()
        return latest.wanted - known.wanted if known else latest.wanted

    def expire(self) -> None:
        """Mark silent nodes' calls as lost, and forget what is out of date."""
        now = time.monotonic()
        for node in [node for node, at in self._heard_at.items() if now - at > LEASE_S]:
            del self._heard_at[node]
            self._check_heartbeat(node, [])
        self._asked_at = {k: at for k, at in self._asked_at.items() if now - at < _ASK_EVERY_S}
        if any(each.until < now for each in self._interests.values()):
            self._interests = {k: each for k, each in self._interests.items() if each.until >= now}
            self._update_hub()
        # By then their own node lists them no more.
        while self._finished and now - next(iter(self._finished.values())) > ENDED_CALL_S + LEASE_S:
            del self._finished[next(iter(self._finished))]

    def _update_hub(self) -> None:
        wanted = (each.wanted for each in self._interests.values())
        self._hub.remote_interests = frozenset().union(*wanted)

    def _publish_events(self, envelope: Envelope) -> dict[str, int]:
        missing = {}
        for run, text in envelope.events:
            if not (event := unpack(text)):
                continue
            origin = Origin(envelope.node, run)
            seq, last_seq = getattr(event, "seq", None), self._last_seq(event.call, origin)
            if last_seq is None or (last_seq == 0 if seq is None else seq <= last_seq):
                continue
            if seq is not None and seq > last_seq + 1 and not envelope.resent:
                missing[event.call] = last_seq
                continue
            self._hub.publish([event], origin)
            if event.type == "call_end":
                self._finished[event.call, run] = time.monotonic()
        return missing

    def _check_heartbeat(self, node: str, heartbeat: list[HeldCall]) -> dict[str, int]:
        listed, missing = {(held.call, held.run) for held in heartbeat}, {}
        for log in self._hub.logs(node):
            if log.live and (log.call, log.run) not in listed:
                self._hub.lose(log.call)
        for held in heartbeat:
            last_seq = self._last_seq(held.call, origin := Origin(node, held.run))
            ended_before_start = (held.ended_ago_s or 0) > time.monotonic() - self._started_at
            if last_seq is None or (ended_before_start and not self._fetch_ended):
                continue
            if last_seq < held.seq:
                missing[held.call] = last_seq
            elif held.ended_ago_s is None:
                self._hub.revive(held.call, origin)
        return missing

    def _last_seq(self, call: str, origin: Origin) -> int | None:
        """The last seq seen of this run; None if it is over, or another holds the call's id."""
        if (call, origin.run) in self._finished:
            return None
        if (log := self._hub.find(call)) is None:
            return 0
        if log.run != origin.run:
            return None if log.live or log.run > origin.run else 0
        return log.seq if log.lost or log.node == origin.node else None
