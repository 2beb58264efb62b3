"""Asterisk calls, whose two legs come on a connection each."""

import asyncio

import framing
import numpy as np
from platforms import LEGS, as_a_file, comparable, pour, watch
from support import dial, free_port, of_type


async def test_a_leg_whose_partner_never_comes_is_still_heard(serve, tracker, codes):
    server, alone = await serve(), codes.copy()
    alone[:, 1] = 0xFF
    events = await watch(server, pour(server, LEGS[0], framing.asterisk(codes, 0)))
    assert comparable(events) == as_a_file(tracker, alone)


async def test_a_leg_on_hold_does_not_end_the_call(serve, codes):
    async def talk():
        async with dial(server, LEGS[1]) as held, dial(server, LEGS[0]) as speaking:
            await held.send(framing.asterisk(codes, 1)[0])
            for message in framing.asterisk(codes[:3200], 0):
                await speaking.send(message)
                await asyncio.sleep(0.1)

    server = await serve(idle_seconds=1)
    events = await watch(server, talk())
    assert (of_type("error", events), events[-1]["summary"]["duration"]) == ([], 0.4)


async def test_legs_that_are_held_up_or_have_not_begun_are_not_idle(serve, codes):
    server = await serve(idle_seconds=0.3, audiosocket_port=(port := free_port()))
    long_call = np.tile(codes, (2, 1))

    async def talk():
        (_, customer), (held, agent) = [
            await asyncio.open_connection("127.0.0.1", port) for _ in range(2)
        ]
        async with server.engine.load.background:  # scoring stands still
            customer.write(framing.audiosocket(long_call, 0))
            agent.write(framing.audiosocket(long_call[:0], 1))
            await asyncio.sleep(3)  # past the wait for the other leg, and on into back-pressure
            assert not held.at_eof()
        for writer in (customer, agent):
            writer.close()

    events = await watch(server, talk())
    assert (of_type("error", events), events[-1]["summary"]["duration"]) == ([], 24)


async def test_a_call_whose_legs_are_both_silent_ends(serve, codes):
    server = await serve(idle_seconds=0.2)
    async with dial(server, LEGS[0]) as one, dial(server, LEGS[1]) as other:
        starts = [leg.send(framing.asterisk(codes, 0)[0]) for leg in (one, other)]
        events = await watch(server, *starts)
    assert "no audio" in of_type("error", events)[0]["message"]
