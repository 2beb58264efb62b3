"""Staff are never scored by mistake, and whoever is left out for that reason is told."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import END, RATE, dial, hear, of_type, read_all, send_call, turns

from streamer import StreamerError, Tracker
from streamer.speakers.roles import RoleAssigner, role_in_name

ANGRY = "I have asked four times now, and nobody does anything at all about it!"


def scored(events):
    return {turn.speaker for turn in turns(events) if turn.emotion}


def chat_of(tracker, names, **details):
    chat = tracker.open_chat(**details)
    return [event for name in names for event in chat.say(name, ANGRY)] + chat.end()


@pytest.mark.parametrize(
    ("role", "names"),
    [
        (
            "agent",
            ["AGENT", "Agent 1", "agent_02", "supportAgent", "Dana (agent)", "Customer Care"],
        ),
        ("customer", ["Customer", "customer-2", "Sam (Customer)"]),
        (None, ["Magenta", "Dana", "7", "customer of Dana"]),
    ],
)
def test_a_name_may_state_a_role(role, names):
    assert [role_in_name(name) for name in names] == [role] * len(names)


@pytest.mark.parametrize(
    ("roles", "names", "expected"),
    [
        ("agent,customer", ["Dana", "Sam", "Lee"], {"Sam"}),
        ("", ["Agent 1", "Sam", "Lee"], {"Sam"}),
        ("", ["customer", "Dana", "Customer 2"], {"customer", "Customer 2"}),
        ("customer,agent", ["Agent 1", "Sam", "Agent 2"], {"Sam"}),
        ("", ["Dana", "Sam", "Lee"], {"Dana", "Sam", "Lee"}),
        ("none", ["customer", "Sam", "Lee", "agent"], {"customer", "Sam", "Lee"}),
        ("agent,customer,none", ["Dana", "Sam", "Lee"], {"Sam", "Lee"}),
    ],
)
def test_who_is_scored_in_a_chat(tracker, roles, names, expected):
    events = chat_of(tracker, names, roles=roles)
    assert scored(events) == expected
    unexplained = {t.speaker for t in turns(events) if not t.emotion and not t.role}
    assert {event.speaker for event in events if event.type == "notice"} == unexplained


def test_with_score_agents_everyone_is():
    names = ["Dana", "Sam", "Lee"]
    assert scored(chat_of(Tracker(score_agents=True), names, roles="agent,customer")) == {*names}


def test_a_stated_role_wins_over_the_name_the_order_and_the_past(tracker):
    chat = tracker.open_chat(roles="customer,agent")
    events = chat.say("customer", ANGRY, role="AGENT") + chat.say(
        "Agent Smith", ANGRY, role="Customer"
    )
    events += chat.say("customer", ANGRY) + chat.say("Lee", ANGRY, role="none")
    assert [bool(turn.emotion) for turn in turns(events)] == [False, True, False, True]
    assert not turns(chat.say("lee", ANGRY, role="agent") + chat.say("Lee", ANGRY))[-1].emotion
    lee = chat.summary().speakers[-1]
    assert (lee.role, lee.turns, lee.emotions, lee.worst) == ("agent", 3, None, None)
    with pytest.raises(StreamerError, match="agnet"):
        chat.say("Dana", "Hello", role="agnet")


@given(st.lists(st.sampled_from(["customer", "agent", None])), st.integers(1, 3))
def test_beside_a_customer_no_latecomer_without_a_role_is_scored(roles, extra):
    assigner = RoleAssigner.of([*roles, "customer"], False, None)
    for number in range(len(roles) + 1 + extra):
        party, assigner = assigner.next_party(None, str(number))
        assert party.scored == (number <= len(roles) and party.role != "agent")


async def test_a_server_s_roles_go_by_channel_and_never_by_who_speaks_first(serve, example, caplog):
    server, mono = await serve(roles="customer,agent"), example.sum(axis=1).tobytes()

    async def call(more=""):
        events = await send_call(server, mono, f"rate={RATE}&encoding=f32le{more}", size=64_000)
        found = {(t["role"], bool(t["emotion"])) for t in of_type("turn", events)}
        return found, [notice["message"] for notice in of_type("notice", events)]

    for more in ("", "&speakers=1"):
        found, notices = await call(more)
        assert (found, "state this call's roles" in notices[0]) == ({(None, False)}, True)
    assert caplog.text.count("not scored") == 1
    assert await call("&ROLES=Agent,Customer") == ({("agent", False), ("customer", True)}, [])
    assert await call("&roles=none") == ({(None, True)}, [])


async def test_in_a_server_s_chat_only_those_who_state_a_role_are_scored(serve):
    async with dial(await serve(roles="customer,agent"), "/v1/text") as socket:
        for more in ({"speaker": "Dana"}, {"speaker": "Sam", "Role": "Customer"}):
            await socket.send(json.dumps({"type": "text", "text": ANGRY} | more))
        await socket.send(END)
        events = await read_all(socket)
    assert [bool(turn["emotion"]) for turn in of_type("turn", events)] == [False, True]
    assert [notice["speaker"] for notice in of_type("notice", events)] == ["Dana"]


def test_a_restored_chat_goes_on_as_if_it_had_not_moved(tracker):
    lines = [("Dana", "How can I help?"), ("Sam", f"Order 55501234. {ANGRY}"), ("Sam", ANGRY)]
    later = [("Sam", "Hello?"), ("Lee", "Dana has left; I will take over."), ("Dana", "Goodbye")]
    whole, moved = (tracker.open_chat(call="c", roles="agent,customer") for _ in range(2))
    earlier = [event for line in lines for event in whole.say(*line)]
    (gap,) = moved.restore(earlier, 2)
    assert gap.seq == earlier[-1].seq + 1
    assert moved.summary().speakers == whole.summary().speakers
    events = [event for line in later for event in moved.say(*line)]
    assert [(t.turn, t.role, bool(t.emotion)) for t in turns(events)] == [
        (4, "customer", True),
        (5, None, False),
        (6, "agent", False),
    ]


@pytest.mark.parametrize("roles", ["agent,customer", ""])
def test_a_restored_mixed_line_gives_nobody_another_s_name_or_role(tracker, example, roles):
    mono = example.sum(axis=1)
    earlier = hear(tracker, mono[: 12 * RATE], roles=roles)[:-1]
    call = tracker.open_call(RATE, call="c", roles=roles)
    events = call.restore(earlier, 1) + call.push(mono[12 * RATE :]) + call.end()
    assert {(t.speaker, t.role, bool(t.emotion)) for t in turns(events)} == {
        (name, None, not roles) for name in "CD"
    }
    assert sum(event.type == "notice" for event in events) == 2 * bool(roles)
    assert [each.speaker for each in events[-1].summary.speakers] == [*"ABCD"]
