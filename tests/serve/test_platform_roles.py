"""The roles, id and metadata that a phone platform's call gets."""

import framing
import pytest
from platforms import SHORT, pour, watch
from support import of_type


async def test_roles_can_be_swapped_and_only_chosen_metadata_passes(serve, codes):
    server = await serve(metadata=("queue", "Agent", "account"))
    parameters = {
        "Roles": "Agent,customer",
        "Queue": "20045678",
        "agent": 10023456,
        "account": "+1 555 010 0123",
        "x": "y",
    }
    start, *_ = await watch(server, pour(server, "/v1/twilio", framing.twilio(codes, **parameters)))
    assert start["call"] == "CA1"
    assert start["metadata"] == {"queue": "20045678", "Agent": "10023456", "account": "[number]"}
    assert [party["role"] for party in start["parties"]] == ["agent", "customer"]
    server = await serve(roles="agent,customer")
    alone = framing.twilio(codes, tracks=("inbound",))
    start, *_ = await watch(server, pour(server, "/v1/twilio", alone))
    assert [(party["role"], party["scored"]) for party in start["parties"]] == [("agent", False)]


AGENT_FIRST, CUSTOMER_FIRST = ["agent", "customer"], ["customer", "agent"]


@pytest.mark.parametrize(
    ("default", "platform", "attributes", "expected"),
    [
        ("", "twilio", {"Direction": "outbound-api"}, AGENT_FIRST),
        ("", "twilio", {"direction": "inbound"}, CUSTOMER_FIRST),
        ("", "twilio", {"Role": "Agent"}, AGENT_FIRST),
        ("", "twilio", {"role": "agent", "tracks": ("outbound",)}, ["agent"]),
        ("", "twilio", {"roles": "customer", "tracks": ("outbound",)}, ["customer"]),
        ("agent,customer", "twilio", {"ROLES": "customer,agent"}, CUSTOMER_FIRST),
        ("agent,customer", "jambonz", {"direction": "outbound"}, AGENT_FIRST),
        ("customer,agent", "jambonz", {"direction": "outbound"}, AGENT_FIRST),
        ("", "jambonz", {"direction": "outbound", "parentCallSid": "CA0"}, CUSTOMER_FIRST),
        ("", "jambonz", {"direction": "outbound", "Roles": CUSTOMER_FIRST}, CUSTOMER_FIRST),
        ("agent,customer", "audiohook", {}, CUSTOMER_FIRST),
    ],
)
async def test_what_the_sender_states_wins(serve, default, platform, attributes, expected):
    server = await serve(roles=default)
    messages = getattr(framing, platform)(SHORT, **attributes)
    start, *_ = await watch(server, pour(server, f"/v1/{platform}", messages))
    assert [party["role"] for party in start["parties"]] == expected


@pytest.mark.parametrize("default", ["agent,customer", "none"])
async def test_an_asterisk_leg_has_the_role_that_it_states(serve, codes, default):
    server, path = await serve(roles=default), "/v1/asterisk?call=c&Role=AGENT"
    events = await watch(server, pour(server, path, framing.asterisk(codes, 1)))
    assert {(t["role"], t["emotion"]) for t in of_type("turn", events)} == {("agent", None)}


@pytest.mark.parametrize(("roles", "scored"), [("", False), ("none", True)])
async def test_a_mix_of_both_sides_has_staff_in_it(serve, codes, roles, scored):
    server, messages = await serve(), framing.jambonz(codes[:, 1], mixType="mixed", roles=roles)
    events = await watch(server, pour(server, "/v1/jambonz", messages))
    assert {bool(turn["emotion"]) for turn in of_type("turn", events)} == {scored}
    assert bool(of_type("notice", events)) != scored


@pytest.mark.parametrize(
    ("more", "call"),
    [({}, "CA1"), ({"parentCallSid": "CA0"}, "CA0"), ({"parentCallSid": "CA0", "call": "c"}, "c")],
)
async def test_inside_dial_the_call_is_the_parent(serve, more, call):
    server = await serve()
    start, *_ = await watch(server, pour(server, "/v1/jambonz", framing.jambonz(SHORT, **more)))
    assert start["call"] == call
