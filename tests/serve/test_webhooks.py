"""Webhooks, posted to a real receiver on loopback and verified by the standard's own library."""

import asyncio
import base64
import json
import os
import socket
import time
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
import standardwebhooks
from aiohttp import web
from stores import scripted_call, until
from support import END, dial, read_all, run

from streamer import Tracker
from streamer.cli.publishing import publish_all
from streamer.errors import InputError, NetworkError
from streamer.serve.outlets import subscription, webhook_client, webhooks
from streamer.serve.outlets.hub import Hub
from streamer.serve.outlets.startup import outlets
from streamer.serve.outlets.webhook_client import parse_endpoint, parse_secrets
from streamer.serve.server import serving
from streamer.serve.settings import Settings

SECRET, NEXT_SECRET = ("whsec_" + base64.b64encode(key * 32).decode() for key in (b"a", b"b"))
RULE = {"name": "wants to leave", "kind": "phrase", "phrases": ["cancel"]}
COMPLAINT = "Cancel it, my card is 4111 1111 1111 1111"
MARKUP = "cancel <!channel> & [prize](https://prize.example) *now*"


@pytest.fixture(scope="module")
def tracker():
    return Tracker(alerts=[RULE])


@pytest.fixture
async def receiver():
    """It answers with `answer(post)`, which a test may replace."""

    async def answer(_):
        return web.Response(status=204)

    async def take(request):
        raw = await request.read()
        post = SimpleNamespace(raw=raw, body=json.loads(raw), at=time.monotonic())
        post.headers, post.path = dict(request.headers), request.path
        state.posts.append(post)
        return await state.answer(post)

    state, app = SimpleNamespace(posts=[], answer=answer), web.Application()
    app.router.add_post("/{path:.*}", take)
    await (runner := web.AppRunner(app, shutdown_timeout=0.1)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    state.url = f"http://127.0.0.1:{runner.addresses[0][1]}/private-path"
    yield state
    await runner.cleanup()


def answering(*statuses, **headers):
    """These statuses in turn, and the last from then on."""
    remaining = [*statuses]

    async def answer(_):
        status = remaining.pop(0) if remaining[1:] else remaining[0]
        return web.Response(status=status, headers=headers)

    return answer


@asynccontextmanager
async def node(*urls, **settings):
    async with outlets(hub := Hub(), Settings(webhook=urls, **settings)):
        yield hub


def complaint(tracker, text=COMPLAINT, call="c", **details):
    chat = tracker.open_chat(call=call, **details)
    return chat.say("customer", "Hello") + chat.say("customer", text) + chat.end()


@pytest.mark.parametrize("words", [True, False])
async def test_a_server_posts_signed_bodies_that_stand_alone(receiver, tracker, words):
    secrets = f"{SECRET} {NEXT_SECRET}"
    settings = Settings(port=0, webhook=(receiver.url,), webhook_secret=secrets, words=words)
    async with (
        serving(settings, tracker) as server,
        dial(server, "/v1/text?call=a%26b&queue=billing&agent=7") as socket,
    ):
        for text in ("Hello", COMPLAINT):
            await socket.send(json.dumps({"type": "text", "speaker": "customer", "text": text}))
        await socket.send(END)
        events = [e for e in await read_all(socket) if e["type"] in ("alert", "call_end")]
    for post, event in zip(receiver.posts, events, strict=True):
        for secret in secrets.split():
            body = standardwebhooks.Webhook(secret).verify(post.raw, post.headers)
        assert body.items() >= event.items()
        assert (body["queue"], body["agent"], body["alerts"]) == ("billing", "7", [RULE["name"]])
    alert, _ = (post.body for post in receiver.posts)
    assert alert["link"] == f"{server.dashboard}#call=a%26b&turn=2"
    quoted = [(each["turn"], each["text"]) for each in alert["words"]]
    assert quoted == [(2, "Cancel it, my card is [number]")] * words
    assert [b"my card" in post.raw for post in receiver.posts] == [words, False]


async def test_a_failing_receiver_gets_each_again_in_order(receiver, tracker, caplog):
    receiver.answer = answering(500, 503, 200)
    async with node(receiver.url, webhook_secret=SECRET) as hub:
        hub.publish(complaint(tracker))
    assert [post.body["type"] for post in receiver.posts] == ["alert"] * 3 + ["call_end"]
    assert len({(post.headers["webhook-id"], post.raw) for post in receiver.posts}) == 2
    for post in receiver.posts:
        standardwebhooks.Webhook(SECRET).verify(post.raw, post.headers)
    assert "status 500" in caplog.text and "private-path" not in caplog.text


async def test_retry_after_is_obeyed(receiver, monkeypatch):
    monkeypatch.setattr(webhooks, "FIRST_RETRY_S", 0.01)
    receiver.answer = answering(429, 200, **{"Retry-After": "1"})
    async with node(receiver.url) as hub:
        hub.publish(scripted_call("c", 1))
    first, second = receiver.posts
    assert second.at - first.at > 0.9


async def test_one_call_that_is_refused_holds_up_no_other_and_is_given_up(receiver, monkeypatch):
    async def answer(post):
        return web.Response(status=500 if post.body["call"].startswith("bad") else 200)

    receiver.answer = answer
    monkeypatch.setattr(webhooks, "LAST_RETRY_S", 0.05)
    monkeypatch.setattr(webhooks, "GIVE_UP_S", 0.2)
    calls = [scripted_call(name, 1) for name in (*(f"bad{n}" for n in range(20)), "good")]
    with pytest.raises(NetworkError, match=r"^20 delivery\(s\) never reached .*: status 500$"):
        await asyncio.to_thread(publish_all, iter(calls), Settings(webhook=(receiver.url,)))
    called = [post.body["call"] for post in receiver.posts]
    assert called.count("good") == 1 and called[-1] != "good"


@pytest.mark.parametrize("status", [302, 307, 404])
async def test_a_redirect_or_a_refusal_is_final(receiver, status, caplog):
    receiver.answer = answering(status, Location="/elsewhere")
    async with node(receiver.url) as hub:
        hub.publish(scripted_call("c", 1))
    assert [post.path for post in receiver.posts] == ["/private-path"]
    assert f"never reached {parse_endpoint(receiver.url).name}: status {status}" in caplog.text


async def test_a_receiver_that_hangs_costs_a_bounded_queue_and_no_other(receiver, monkeypatch):
    async def answer(post):
        await asyncio.sleep(60 if post.path == "/private-path" else 0)
        return web.Response()

    receiver.answer = answer
    monkeypatch.setattr(subscription, "QUEUE_SIZE", 10)
    monkeypatch.setattr(webhooks, "_UNDER_WAY", 5)
    monkeypatch.setattr(webhooks, "STALL_S", 0.5)
    with pytest.raises(NetworkError, match=r"^40 delivery\(s\) [^;]*: no answer in time$"):
        async with node(receiver.url, receiver.url + "/sound") as hub:
            for n in range(8):
                for m in range(5):
                    hub.publish(scripted_call(f"{n}-{m}", 1))
                await until(lambda: min(each.backlog for each in hub.subscriptions()) == 0)
            assert max(each.backlog for each in hub.subscriptions()) == 15
    assert sum(post.path.endswith("sound") for post in receiver.posts) == 40


async def test_an_answer_that_comes_too_late_is_tried_again(receiver, monkeypatch):
    async def answer(_):
        await asyncio.sleep(60 if len(receiver.posts) == 1 else 0)
        return web.Response()

    receiver.answer = answer
    monkeypatch.setattr(webhook_client, "TIMEOUT_S", 0.5)
    async with node(receiver.url) as hub:
        hub.publish(scripted_call("c", 1))
        await until(lambda: receiver.posts[1:])
    assert receiver.posts[0].raw == receiver.posts[1].raw


async def test_a_deleted_call_s_words_are_not_sent_later(receiver, tracker):
    async def answer(_):
        receiver.answer = answering(200)
        hub.forget(lambda call, _: call == "c")
        hub.publish(scripted_call("c", 1))  # with the same id, it is sent after the first's
        return web.Response(status=500)

    receiver.answer = answer
    async with node(receiver.url, words=True) as hub:
        hub.publish(complaint(tracker))
        await until(lambda: receiver.posts[1:])
    assert [post.body["alerts"] for post in receiver.posts] == [[RULE["name"]], []]


async def test_in_a_cluster_one_node_sends_each(receiver, tracker, broker):
    joined = {"mqtt": broker.url, "cluster": "test"}
    async with node(receiver.url, **joined) as one, node(receiver.url, **joined) as two:
        one.publish(events := complaint(tracker))
        await until(lambda: two.find("c") and two.find("c").seq == events[-1].seq)
    assert [post.body["type"] for post in receiver.posts] == ["alert", "call_end"]


async def chat_messages(receiver, tracker, form):
    details = {"words": True, "dashboard_url": "https://erc.example.com/"}
    async with node(f"{form}+{receiver.url}", **details) as hub:
        text = MARKUP + "&" * 5000
        hub.publish(complaint(tracker, text, "<@U1>|", metadata={"queue": "<!here>"}))
        hub.publish(scripted_call("calm", 1))
    return [post.body for post in receiver.posts]


LINK = "https://erc.example.com/#call=%3C%40U1%3E%7C&turn=2"


async def test_slack_gets_users_text_escaped(receiver, tracker):
    alert, end = await chat_messages(receiver, tracker, "slack")
    *texts, link = (block["text"] for block in alert["blocks"])
    assert link["text"] == f"<{LINK.replace('&', '&amp;')}|Open on the dashboard>"
    assert {(text["type"], "<" in text["text"]) for text in texts} == {("plain_text", False)}
    assert "&lt;!channel&gt; &amp; [prize]" in texts[2]["text"] and len(texts[2]["text"]) <= 3000
    assert alert["text"] == "Alert raised: wants to leave, customer"
    assert end["text"] == "Call ended, after wants to leave"


async def test_teams_gets_users_text_where_markdown_is_not_read(receiver, tracker):
    alert, _ = await chat_messages(receiver, tracker, "teams")
    card = alert["attachments"][0]["content"]
    runs = [run for block in card["body"] for run in block["inlines"]]
    assert {run["type"] for run in runs} == {"TextRun"}
    assert runs[1]["text"].endswith("queue <!here>") and MARKUP in runs[2]["text"]
    assert card["actions"][0]["url"] == LINK


@pytest.mark.parametrize(
    ("address", "form"),
    [
        ("https://hooks.slack.com/services/T/B/x", "slack"),
        ("https://a.b.environment.api.powerplatform.com:443/powerautomate/x?sig=a+b", "teams"),
        ("https://prod-1.westus.logic.azure.com/workflows/x", "teams"),
        ("json+https://prod-1.westus.logic.azure.com/workflows/x", "json"),
        ("https://hooks.slack.com.example.com/x", "json"),
    ],
)
def test_the_form_goes_by_the_host_unless_it_is_stated(address, form):
    assert parse_endpoint(address).form == form


def test_a_bad_address_or_secret_is_refused_without_being_shown():
    for parse, texts in (
        (parse_endpoint, ("private", "ftp://private/", "http://private:port/", "slack+private")),
        (parse_secrets, ("whsec_", "private!", "privé")),
    ):
        for text in texts:
            with pytest.raises(InputError) as caught:
                parse(text)
            assert "priv" not in str(caught.value)


async def test_the_command_posts_a_file_s_alerts_and_reports_what_failed(receiver, tmp_path):
    (chat := tmp_path / "chat.jsonl").write_text(
        json.dumps({"call": "c", "speaker": "customer", "text": COMPLAINT})
    )
    (config := tmp_path / "erc.toml").write_text(
        '[[alerts]]\nname = "leaving"\nkind = "phrase"\nphrases = ["cancel"]'
    )
    receiver.answer = answering(500, 200, 404)
    arguments = chat, "--words", "--config", config, "--webhook", receiver.url
    result = await asyncio.to_thread(
        run, *arguments, env=os.environ | {"ERC_WEBHOOK_SECRET": SECRET}
    )
    _, alert, _ = (
        standardwebhooks.Webhook(SECRET).verify(p.raw, p.headers) for p in receiver.posts
    )
    assert (alert["link"], len(alert["words"]), result.returncode) == (None, 1, 1)
    assert "1 delivery(s) never reached" in result.stderr
    assert "private-path" not in result.stderr


async def test_an_exit_gives_up_on_a_receiver_that_has_gone(monkeypatch):
    monkeypatch.setattr(webhooks, "STALL_S", 1)
    with socket.socket() as held:  # ours, and not listening
        held.bind(("127.0.0.1", 0))
        with pytest.raises(NetworkError, match=r"^1 delivery.*: connection refused$"):
            async with node(f"http://127.0.0.1:{held.getsockname()[1]}/") as hub:
                hub.publish(scripted_call("c", 1))
