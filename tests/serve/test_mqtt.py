"""Against a real Mosquitto, which the tests start, freeze, kill and restart."""

import asyncio
import os
import signal
import subprocess

import pytest
import trustme
from stores import is_finished, scripted_call, until
from support import (
    END,
    EXAMPLE,
    PHONE,
    dial,
    free_port,
    json_lines,
    program,
    read_all,
    read_to,
    run,
    send_call,
    started,
)

from streamer.cli.publishing import publish_all
from streamer.errors import NetworkError
from streamer.events import Hindsight
from streamer.serve.outlets import mqtt, subscription
from streamer.serve.settings import Settings
from streamer.storage.history import History


@pytest.fixture
async def broker(broker):
    await broker.watch()
    return broker


async def test_events_arrive_in_order_and_a_call_id_stays_one_topic_level(
    broker, serve, phone_call
):
    server = await serve(mqtt=broker.url)
    sent = await send_call(server, phone_call.tobytes(), f"call=a%2F%2B%23%20%C3%A9&{PHONE}")
    events, topics = await broker.collect()
    assert events == sent
    assert topics == {f"erc/a%2F%2B%23%20%C3%A9/{event['type']}" for event in sent}


@pytest.mark.parametrize("trouble", ["down at start", "frozen", "killed"])
async def test_audio_never_waits_for_the_broker_and_nothing_is_lost(
    broker, serve, phone_call, trouble
):
    if trouble == "down at start":
        broker.kill()
    server = await serve(mqtt=broker.url)
    async with dial(server, f"/v1/audio?call=c&{PHONE}") as call:
        await call.send(phone_call[: 5 * 8000].tobytes())
        sent = await read_to("turn", call)
        if trouble != "down at start":
            await broker.status_becomes(b"online")
            await asyncio.sleep(0.5)
            broker.process.send_signal(signal.SIGSTOP if trouble == "frozen" else signal.SIGKILL)
        await call.send(phone_call[5 * 8000 :].tobytes())
        await call.send(END)
        sent += await read_all(call)
    if trouble == "frozen":
        await asyncio.sleep(6)  # longer than a publish waits
        broker.process.send_signal(signal.SIGCONT)
    else:
        broker.kill()
        broker.start()
    assert (await broker.collect())[0] == sent


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
async def test_the_status_is_retained_and_goes_offline_however_the_server_ends(broker, ending):
    with started("serve", "--mqtt", broker.url) as server:
        await broker.status_becomes(b"online")
        assert await broker.status_becomes(b"online")
        server.send_signal(ending)
        await broker.status_becomes(b"offline")
    assert await broker.status_becomes(b"offline")


async def test_files_publish_over_tls_with_a_password_that_is_never_shown(broker, tmp_path):
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        tmp_path / "broker.pem"
    )
    subprocess.run(
        [program("mosquitto_passwd"), "-c", "-b", tmp_path / "users", "erc", "pass:word"],
        check=True,
    )
    broker.kill()
    broker.start(
        f"listener {port} 127.0.0.1",
        f"password_file {tmp_path}/users",
        *(f"{key} {tmp_path}/broker.pem" for key in ("certfile", "keyfile")),
    )
    common = EXAMPLE, "--json", "--mqtt-ca", tmp_path / "ca.pem", "--mqtt"
    good = run(
        *common,
        f"mqtts://erc@127.0.0.1:{port}",
        env=os.environ | {"ERC_MQTT_PASSWORD": "pass:word"},
    )
    assert (good.returncode, good.stderr) == (0, "")
    assert (await broker.collect())[0] == json_lines(good.stdout)
    bad = run(*common, f"mqtts://erc:hunter2@127.0.0.1:{port}")
    assert (bad.returncode, bad.stdout) == (1, good.stdout)
    assert "never reached the MQTT broker" in bad.stderr
    assert "hunter2" not in bad.stderr


async def test_a_file_waits_for_the_broker_and_its_hindsight_is_not_published(broker, monkeypatch):
    monkeypatch.setattr(subscription, "QUEUE_SIZE", 20)
    *events, end = scripted_call("c", 200)
    results = iter([[*events, Hindsight(call="c", turns=[]), end]])
    await asyncio.to_thread(publish_all, results, Settings(mqtt=broker.url))
    received, topics = await broker.collect()
    assert [event["seq"] for event in received] == [*range(1, 203)]
    assert topics == {"erc/c/call_start", "erc/c/turn", "erc/c/call_end"}


async def test_a_file_goes_on_without_a_broker_that_is_away_and_reports_the_loss(
    broker, monkeypatch
):
    def results():
        yield scripted_call("c", 48)
        broker.start()
        asyncio.run(broker.collect())  # all that was still queued has now arrived

    monkeypatch.setattr(subscription, "QUEUE_SIZE", 20)
    monkeypatch.setattr(mqtt, "STALL_S", 0.2)
    broker.kill()
    with pytest.raises(NetworkError, match=r"^30 event\(s\) never reached"):
        await asyncio.to_thread(publish_all, results(), Settings(mqtt=broker.url))


async def test_a_deleted_call_s_words_do_not_reach_a_broker_that_comes_back(
    broker, serve, tmp_path
):
    server = await serve(mqtt=broker.url, store=(store := tmp_path / "calls.db"))
    await broker.status_becomes(b"online")
    broker.kill()
    server.hub.publish(scripted_call("c", 3, "private"))
    await until(lambda: is_finished(store, "c"))
    assert await asyncio.to_thread(History(store).delete, "c") == 1
    broker.start()
    assert (await broker.collect())[1] == {"erc/c/call_start", "erc/c/gap", "erc/c/call_end"}
