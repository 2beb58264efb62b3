"""Roles, and who is scored. Staff are not, nor is anyone who may be staff."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from streamer.errors import InputError
from streamer.events import Party

ROLES = ("customer", "agent")
LATECOMER = (
    "they have no role and the call already has its customer, so they may be staff; "
    "give them a role, or use --score-agents"
)
NO_CHANNELS = (
    "roles are known by channel, and this call has no channel for each party, so they may be "
    "staff; state this call's roles (`none` if nobody is staff), or use --score-agents"
)
MOVED = "the call has moved to another node, where their voice cannot be told from the staff's"

_WORD = re.compile(r"[^\W\d_]+")
_CAMEL_CASE_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])")
_STAFF_NAME = re.compile(r"\b(?:agent|customer (?:service|support|care|success))s?\b")

Roles = Sequence[str | None]


def parse_roles(roles: str | Roles) -> list[str | None]:
    """Read `customer,agent`. Unknown names are refused: a misspelt agent would be scored."""
    names = [
        (role or "").strip().lower()
        for role in (roles.split(",") if isinstance(roles, str) else roles)
    ]
    for name in names:
        if name not in (*ROLES, "none", ""):
            raise InputError(f"the role {name[:40]!r} is not one of {', '.join(ROLES)} or none")
    return [name if name in ROLES else None for name in names]


def role_in_name(name: str) -> str | None:
    """The role that a name such as `Agent 1`, `supportAgent` or `Sam (customer)` states."""
    words = " ".join(_WORD.findall(_CAMEL_CASE_JOINT.sub(" ", name))).lower()
    if _STAFF_NAME.search(words):
        return "agent"
    return "customer" if words.split()[-1:] == ["customer"] else None


def make_party(channel: int | None, name: str, role: str | None, score_agents: bool) -> Party:
    """A party whose role was stated; None states that they have none."""
    return Party(channel, name, role, score_agents or role != "agent")


class RoleAssigner(NamedTuple):
    """Gives roles to parties in the order that they join. Immutable: each step gives the next."""

    waiting: tuple[str | None, ...]  # roles that are still to be given out
    score_agents: bool
    nobody_is_staff: bool  # unless their own role says so
    unknown_because: str | None  # why a party with no stated role is never scored, if so
    has_roles: bool = False
    has_customer: bool = False  # or a scored party who stands in that place

    @classmethod
    def of(cls, roles: Roles, score_agents: bool, unknown_because: str | None) -> "RoleAssigner":
        nobody_is_staff = bool(roles) and not any(roles)
        waiting = () if nobody_is_staff else tuple(roles)
        return cls(waiting, score_agents, nobody_is_staff, unknown_because)

    @property
    def why_unscored(self) -> str:
        return self.unknown_because or LATECOMER

    def next_party(
        self, channel: int | None, name: str, role: str | None = None
    ) -> tuple[Party, "RoleAssigner"]:
        """The party who joins now. A `role` of their own wins over the order of joining."""
        if role or self.waiting:
            party = make_party(channel, name, role or self.waiting[0], self.score_agents)
        else:
            may_be_staff = self.unknown_because or (self.has_roles and self.has_customer)
            scored = self.score_agents or self.nobody_is_staff or not may_be_staff
            party = Party(channel, name, None, scored)
        return party, self.after(party)

    def after(self, party: Party) -> "RoleAssigner":
        waiting = [*self.waiting]
        if party.role in waiting:
            waiting.remove(party.role)
        return self._replace(
            waiting=tuple(waiting),
            has_roles=self.has_roles or party.role is not None,
            has_customer=self.has_customer or (party.scored and party.role != "agent"),
        )
