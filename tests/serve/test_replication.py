"""What nodes ask of each other, and what a node with a history file makes of their calls."""

import asyncio
import json
import time
from contextlib import asynccontextmanager

import aiomqtt
import msgspec
import pytest
from stores import accounted_for, is_finished, scripted_call, stored, until

from streamer.events import Gap, to_json
from streamer.serve.outlets import call_log, cluster, peers
from streamer.serve.outlets.envelope import Envelope, HeldCall
from streamer.serve.outlets.hub import Hub
from streamer.serve.outlets.startup import outlets
from streamer.serve.settings import Settings
from streamer.storage.history import History

SUMMARY, HINDSIGHT = frozenset({"summary"}), frozenset({"hindsight"})


@pytest.fixture
def store(tmp_path):
    return tmp_path / "calls.db"


@pytest.fixture
def node(broker):
    @asynccontextmanager
    async def start(**settings):
        async with outlets(hub := Hub(), Settings(mqtt=broker.url, cluster="test", **settings)):
            yield hub

    return start


def has_reached(hub, call, seq):
    return lambda: hub.find(call) and hub.find(call).seq == seq


def test_the_envelope_s_bytes_are_those_of_release_0_2_with_a_version():
    envelope = Envelope("n", [(7, "{}")], True, {"c": 3}, [HeldCall("c", 7, 4, None)])
    old = b'"node":"n","events":[[7,"{}"]],"again":true,"wanted":{"c":3},"roll":[["c",7,4,null]]}'
    assert msgspec.json.encode(envelope) == b'{"v":1,' + old
    assert msgspec.json.decode(b"{" + old, type=Envelope) == envelope


async def test_a_later_release_s_additions_cost_only_themselves(node, broker, store):
    start, *rest = [json.loads(to_json(event)) for event in scripted_call("c", 3)]
    rest[0] = {"v": 1, "type": "novelty", "call": "c", "seq": 2}
    events = [start | {"more": 1}, {"v": 1, "type": "rumour", "call": "c"}, *rest]
    run = time.time_ns()
    envelope = {"v": 1, "node": "new", "more": 1, "events": [(run, json.dumps(e)) for e in events]}
    async with node(store=store), aiomqtt.Client("127.0.0.1", broker.port) as later:
        await later.publish("erc-cluster/test/all", json.dumps(envelope), retain=True)
        await until(lambda: is_finished(store, "c"))
    kept = stored(store)["c"]
    assert [event["seq"] for event in kept] == [1, 2, 3, 4, 5]
    assert (kept[1]["lost"], kept[1]["events"], kept[2:]) == ("events", 1, rest[1:])


async def test_a_node_of_another_version_is_named_once_and_ignored(node, broker, caplog):
    def envelope(version, call):
        events = [(time.time_ns(), to_json(scripted_call(call, 1)[0]))]
        return json.dumps({"v": version, "node": f"n{version}", "events": events})

    async with node() as hub, aiomqtt.Client("127.0.0.1", broker.port) as other:
        await other.publish("erc-cluster/test/all", envelope(2, "foreign"), retain=True)
        await until(lambda: caplog.messages)
        for text in (envelope(2, "foreign"), envelope(1, "known")):
            await other.publish("erc-cluster/test/all", text)
        await until(lambda: hub.find("known"))
        assert hub.find("foreign") is None
    assert ["version 2" in message for message in caplog.messages] == [True]


async def test_a_type_is_wanted_only_while_a_subscriber_on_some_node_asks(node, store):
    async with node() as one, node() as two:
        one.publish(scripted_call("c", 1)[:-1])
        await until(has_reached(two, "c", 2))
        assert not any(one.wants(kind, "c") for kind in ("summary", "hindsight", "partial"))
        with two.subscribe("c", HINDSIGHT):
            await until(lambda: one.wants("hindsight", "c"))
            assert (one.wants("hindsight", "d"), one.wants("summary", "c")) == (False, False)
        await until(lambda: not one.wants("hindsight", "c"))
        async with node(store=store):
            await until(lambda: one.wants("hindsight", "d"))
        await until(lambda: not one.wants("hindsight", "d"))


async def test_a_node_that_does_not_say_what_it_wants_gets_everything(node, broker):
    async with node() as hub, aiomqtt.Client("127.0.0.1", broker.port) as older:
        await older.publish("erc-cluster/test/all", '{"node":"old","roll":[]}', retain=True)
        await until(lambda: hub.wants("summary", "c") and hub.wants("hindsight", "c"))


async def test_a_node_that_meets_a_long_call_in_its_middle(node, store, monkeypatch):
    monkeypatch.setattr(call_log, "REPLAY_SIZE", 10)
    *events, end = scripted_call("c", 50)
    async with node() as one:
        one.publish(events)
        async with node(store=store) as late:
            await until(has_reached(late, "c", 51))
            assert late.find("c").present()[0].type == "call_start"
            with late.subscribe("c", SUMMARY) as subscription:
                summary = json.loads((await subscription.take())[0].text)["summary"]
            assert summary["speakers"][0]["turns"] == 50
            one.publish([end])
            await until(lambda: is_finished(store, "c"))
    kept = stored(store)["c"]
    assert ([event["seq"] for event in kept[:3]], accounted_for(kept)) == ([1, None, 42], 52)


async def test_a_storing_node_that_restarts_goes_on_with_its_rows(node, store):
    events = scripted_call("long", 9)
    async with node() as one:
        async with node(store=store) as storing:
            one.publish(scripted_call("before", 2) + events[:4])
            await until(has_reached(storing, "long", 4))
        one.publish(scripted_call("between", 2) + events[4:7])
        async with node(store=store) as storing:
            await until(has_reached(storing, "long", 7))
            one.publish(events[7:])
            await until(lambda: is_finished(store, "long") and is_finished(store, "between"))
    assert {call: [e["seq"] for e in kept] for call, kept in stored(store).items()} == {
        "before": [1, 2, 3, 4],
        "between": [1, 2, 3, 4],
        "long": [*range(1, 12)],
    }


async def test_a_call_that_is_resumed_on_another_node_stays_one_stored_call(node, store):
    events = scripted_call("c", 6)
    async with node(store=store) as storing, node() as second:
        async with node() as first:
            first.publish(events[:3])
            await until(has_reached(second, "c", 3))
            await until(has_reached(storing, "c", 3))
            first.find("c").node = "gone"  # so that its last heartbeat does not list the call
        await until(lambda: second.find("c").lost and storing.find("c").lost)
        second.publish([Gap(call="c", seq=4, lost="audio", seconds=2), *events[4:]])
        await until(lambda: is_finished(store, "c"))
    kept = stored(store)["c"]
    assert ([e.get("lost") for e in kept[3:5]], accounted_for(kept)) == (["call", "audio"], 8)


async def test_calls_that_end_while_the_broker_is_long_away_are_stored(
    node, broker, store, monkeypatch
):
    monkeypatch.setattr(peers, "LEASE_S", 2)
    monkeypatch.setattr(cluster, "_LISTED_AFTER_END_S", 0)
    async with node() as one, node(store=store) as storing:
        storing.publish(scripted_call("other", 1)[:-1])
        await until(has_reached(one, "other", 2))
        broker.kill()
        await until(lambda: one.find("other").lost)
        assert one.wants("hindsight", "c")
        one.publish(scripted_call("c", 3))
        broker.start()
        await until(lambda: is_finished(store, "c"))


async def test_a_deletion_reaches_the_other_nodes(node, store):
    async with node() as one, node(store=store):
        one.publish(scripted_call("c", 3) + scripted_call("other", 3))
        await until(lambda: is_finished(store, "c"))
        assert await asyncio.to_thread(History(store).delete, "c") == 1
        await until(lambda: one.find("c") is None)
        assert one.find("other")
