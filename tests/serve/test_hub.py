"""Whatever happens, a subscriber gets each event or a gap that counts it."""

import asyncio
import json
from unittest import mock

from browsers import WATCH, Script
from hypothesis import given
from hypothesis import strategies as st
from stores import scripted_call, until
from support import refusal

from streamer.events import CallEnd, CallStart, SpeechStart, Summary, Turn
from streamer.serve.auth import sign_token
from streamer.serve.outlets import call_log, hub
from streamer.serve.outlets import subscription as queues
from streamer.serve.outlets.call_log import Origin
from streamer.serve.outlets.hub import Hub
from streamer.serve.outlets.startup import outlets
from streamer.serve.settings import Settings


def events_of(call, count):
    speech = {"call": call, "channel": 0, "speaker": "A", "start": 0}
    return [
        CallStart(call=call, seq=1, rate=8000, parties=[], model="m", labels=[]),
        *(
            Turn(seq=seq, turn=seq // 2, role=None, end=1, **speech)
            if seq % 2
            else SpeechStart(seq=seq, **speech)
            for seq in range(2, count)
        ),
        CallEnd(call=call, seq=count, summary=Summary(0, 0, [])),
    ]


def drain(subscription):
    messages = asyncio.run(subscription.take(10_000)) if subscription.backlog else []
    return [json.loads(message.text) for message in messages]


@given(st.lists(st.tuples(st.integers(0, 25), st.integers(0, 25)), min_size=1, max_size=12))
def test_a_subscriber_that_stalls_and_reconnects_can_account_for_every_event(spells):
    with (
        mock.patch.object(queues, "QUEUE_SIZE", 14),
        mock.patch.object(call_log, "REPLAY_SIZE", 12),
    ):
        events, centre, position = iter(events_of("c", 1000)), Hub(), 0
        for away, stalled in spells:
            centre.publish(next(events) for _ in range(away))
            with centre.subscribe("c", since=position) as subscription:
                centre.publish(next(events) for _ in range(stalled))
                for event in drain(subscription):
                    position += event["events"] if event["type"] == "gap" else 1
                    assert event["seq"] in (None, position)
        assert position == sum(map(sum, spells))


def test_the_present_is_each_live_call_s_start_last_turn_and_open_speech():
    centre = Hub()
    centre.publish([*events_of("over", 9), *events_of("live", 9)[:-1]])
    with centre.subscribe() as subscription:
        assert [(e["call"], e["seq"]) for e in drain(subscription)] == [
            ("live", n) for n in (1, 7, 8)
        ]


def test_since_from_a_forgotten_or_earlier_call_is_answered_with_a_gap():
    centre = Hub()
    with centre.subscribe("unknown", since=5) as subscription:
        assert [(e["type"], e["events"]) for e in drain(subscription)] == [("gap", None)]
    centre.publish([*events_of("c", 9), *events_of("c", 7)])
    with centre.subscribe("c", since=5) as subscription:
        assert [event["seq"] for event in drain(subscription)] == [None, 6, 7]


def test_a_type_is_wanted_only_while_someone_asks_for_it():
    centre = Hub()
    with centre.subscribe(), centre.subscribe("c", frozenset({"summary"})):
        assert [centre.wants("summary", call) for call in "cd"] == [True, False]
        assert not centre.wants("hindsight", "c")
    assert not centre.wants("summary", "c")


def test_a_newcomer_gets_the_present_summary_though_none_was_published():
    centre, events = Hub(), scripted_call("c", 1500)
    for turns, since in ((1200, None), (1500, 1490)):
        centre.publish(events[centre.find("c").seq if centre.find("c") else 0 : turns + 1])
        with centre.subscribe("c", frozenset({"summary"}), since) as subscription:
            (event,) = drain(subscription)
        assert event["summary"]["speakers"][0]["turns"] == turns
    assert centre.find("c").present()[0].type == "call_start"


def test_no_summary_is_made_up_from_a_part_of_another_node_s_call():
    centre, events = Hub(), scripted_call("c", 9)
    centre.publish([events[0], *events[5:-1]], Origin("other", 1))
    assert [message.type for message in centre.find("c").present()] == ["call_start", "turn"]


async def test_an_idle_server_forgets_its_ended_calls(monkeypatch):
    centre = Hub()
    async with outlets(centre, Settings()):
        centre.publish(scripted_call("c", 1))
        assert centre.find("c")
        monkeypatch.setattr(hub, "ENDED_CALL_S", 0)
        await until(lambda: centre.find("c") is None)


def test_a_deleted_call_leaves_the_feed_the_recap_and_the_queues():
    centre = Hub()
    with centre.subscribe(types=frozenset({"alert_status"})) as subscription:
        Script(centre, "c").say("angry", "a secret").alert()
        assert "a secret" in centre.alerts.messages(None)[0].text
        centre.forget(lambda call, _: call == "c")
        assert drain(subscription) == centre.alerts.messages(None) == []
    assert [m.type for m in centre.recap("c", 9, queues.DEFAULT_TYPES)] == ["call_start"]


async def test_the_feed_is_not_for_the_holder_of_one_call_s_token(serve):
    server = await serve(watch_token=WATCH)
    path = f"/v1/events?call=c&token={sign_token(WATCH, 'c', 60)}"
    assert (await refusal(server, f"{path}&feed=1"))[0] == 403
    for bad in ("since=0&recent=1", "started=nan", "heartbeat=maybe"):
        assert (await refusal(server, f"{path}&{bad}"))[0] == 400
