"""Open a phone platform's call: decide who has which role, and pair its legs."""

import asyncio

from streamer.audio.encodings import ENCODINGS
from streamer.errors import InputError
from streamer.serve.admission import Admission
from streamer.serve.engine.sessions import INBOX_S, LiveCall
from streamer.serve.ingest.actions import FAR, NEAR, Open
from streamer.serve.ingest.legs import Legs
from streamer.speakers.roles import ROLES, Roles, parse_roles


class PhoneCalls:
    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self._legs: dict[str | None, Legs] = {}
        self._pairing = asyncio.Lock()

    async def open(self, opening: Open, inbox_s: float = INBOX_S) -> LiveCall:
        sides, defaults = (NEAR, FAR) if opening.leg else opening.sides, self._admission.defaults
        if sides:
            roles = _roles_by_channel(opening, sides, defaults.roles)
            defaults = defaults._replace(speakers=None)
        else:
            roles = _stated_roles(opening)
            if opening.both_sides and any(defaults.roles or ROLES):  # one of them is staff
                defaults = defaults._replace(roles=ROLES)
        return await self._admission.open_call(
            opening.call,
            opening.rate,
            len(sides) or 1,
            ENCODINGS[opening.encoding],
            roles=roles,
            attributes=opening.attributes,
            separate=True,
            defaults=defaults,
            inbox_s=inbox_s,
        )

    async def pair(self, opening: Open) -> Legs:
        async with self._pairing:
            self._legs = {k: v for k, v in self._legs.items() if not v.live.finished.is_set()}
            if opening.call not in self._legs:
                self._legs[opening.call] = Legs(await self.open(opening), opening)
            legs = self._legs[opening.call]
        await legs.join(opening)
        return legs

    def heard_at(self, call: str | None) -> float:
        """When any leg of this call last sent audio; 0 if it has none."""
        return legs.heard_at if (legs := self._legs.get(call)) else 0.0


def _stated_roles(opening: Open) -> Roles:
    stated = opening.attributes.get("roles")
    if not stated:
        return ()
    return parse_roles([*map(str, stated)] if isinstance(stated, list) else str(stated))


def _roles_by_channel(opening: Open, sides: tuple[int, ...], default: Roles) -> Roles:
    """What the sender states wins; then the call's direction; then the server's `--roles`."""
    attributes, stated = opening.attributes, _stated_roles(opening)
    if len(stated) == len(sides) == 1:
        return stated
    if opening.leg:  # each has stated its own
        by_side: Roles = ROLES
    elif stated:
        by_side = stated
    elif (role := str(attributes.get("role")).lower()) in ROLES:  # of the first channel
        by_side = ROLES if role == ROLES[sides[0]] else ROLES[::-1]
    elif opening.sides_are_roles:
        by_side = ROLES
    elif str(attributes.get("direction")).lower().startswith("outbound") and any(default or ROLES):
        by_side = ROLES[::-1]
    else:
        by_side = default or ROLES
    if any(by_side) and len(by_side) != len(ROLES):
        raise InputError("a phone call takes two roles, such as agent,customer; or none")
    return [by_side[side % len(by_side)] for side in sides]
