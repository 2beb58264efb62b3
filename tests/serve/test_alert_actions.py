"""Taking, annotating and closing an alert: on one node, over a cluster, and after a restart."""

import json

from browsers import WATCH, Script
from hypothesis import given
from hypothesis import strategies as st
from stores import is_finished, sql, until
from support import fetch

from streamer.serve.outlets import alert_feed
from streamer.serve.outlets.hub import Hub
from streamer.serve.server import serving
from streamer.serve.settings import Settings
from streamer.storage.alerts import Action


async def act(server, status, action, by="desk 1", **more):
    body = status.key._asdict() | {"action": action, "by": by} | more
    return await fetch(server, "/v1/alerts", "POST", json=body)


def only_alert(hub):
    return next(iter(hub.alerts.statuses()), None)


@given(st.lists(st.sampled_from(["take", "release", "real", "false", "reopen"])), st.randoms())
def test_nodes_agree_in_whatever_order_actions_arrive(kinds, chance):
    Script(first := Hub(), "c").say("angry").alert()
    actions = [Action(n // 2, str(n), kind, f"desk {n}") for n, kind in enumerate(kinds)]
    (second := Hub()).alerts.merge(status := only_alert(first))
    for hub in (first, second):
        for action in chance.sample(2 * actions, 2 * len(actions)):
            hub.alerts.merge(status.with_actions([action]))
    assert only_alert(first) == only_alert(second) == status.with_actions(actions)


def test_another_node_cannot_bring_back_a_deleted_call_s_alert():
    Script(hub := Hub(), "c").say("angry").alert()
    status = only_alert(hub)
    hub.forget(lambda *_: True)
    hub.alerts.merge(status)
    assert only_alert(hub) is None


async def test_bad_actions_are_refused_with_their_cause(serve):
    server, guarded = await serve(), await serve(watch_token=WATCH)
    Script(server.hub, "c").say("angry").alert()
    assert (await act(server, status := only_alert(server.hub), "take"))[0] == 200
    assert await act(server, status, "take", "desk 2") == (409, "desk 1 has taken it already")
    assert (await act(server, status, "take", seq=99))[0] == 404
    for action, more in (("shout", {}), ("note", {}), ("note", {"text": "x" * 501})):
        assert (await act(server, status, action, **more))[0] == 400
    assert (await act(server, status, "real", " "))[0] == 400
    assert (await act(guarded, status, "take"))[0] == 401
    assert len(only_alert(server.hub).actions) == 1


async def test_actions_survive_a_restart_and_give_each_rule_s_precision(
    tracker, tmp_path, monkeypatch
):
    settings = Settings(port=0, store=tmp_path / "calls.db")
    async with serving(settings, tracker) as server:
        call = Script(server.hub, "c", queue="billing")
        for _ in range(4):
            call.say("angry", "No.").alert().alert("cleared")
        call.end()
        *closed, last = server.hub.alerts.statuses()
        for status, outcome in zip(closed, ("real", "false", "real"), strict=True):
            await act(server, status, outcome)
        await act(server, last, "note", text="Calling back.")
        before = [(s.key, s.words, s.cleared, s.actions) for s in server.hub.alerts.statuses()]
    async with serving(settings, tracker) as server:
        after = [(s.key, s.words, s.cleared, s.actions) for s in server.hub.alerts.statuses()]
        assert sorted(after) == before
        monkeypatch.setattr(alert_feed, "FEED_S", 0)
        server.hub.expire()  # so that it must come from history
        assert len(json.loads((await act(server, last, "real"))[1])["actions"]) == 2
    async with serving(settings, tracker) as server:
        (rule,) = json.loads((await fetch(server, "/v1/history/trends"))[1])["rules"]
    assert (rule["alerts"], rule["real"], rule["false"], rule["precision"]) == (4, 3, 1, 0.75)


async def test_an_action_reaches_every_node_and_one_that_joins_later(broker, serve, tmp_path):
    cluster = {"mqtt": broker.url, "cluster": "test"}
    holder, other = await serve(**cluster, store=tmp_path / "calls.db"), await serve(**cluster)
    Script(holder.hub, "c").say("angry", "No.").alert().end()
    await until(lambda: only_alert(other.hub) and is_finished(tmp_path / "calls.db", "c"))
    await act(other, only_alert(other.hub), "take")
    await until(lambda: only_alert(holder.hub).taken_by == "desk 1")
    late = await serve(**cluster)
    await until(lambda: only_alert(late.hub))
    assert (only_alert(late.hub).taken_by, only_alert(late.hub).words) == ("desk 1", "No.")
    await act(late, only_alert(late.hub), "false")
    await until(lambda: sql(tmp_path / "calls.db", "SELECT outcome FROM alerts") == [("false",)])
