"""Who may connect. Every server here is on loopback."""

import os
import signal
import socket
import ssl
import time
from urllib.parse import urlsplit

import jwt
import pytest
import trustme
from support import (
    END,
    EXAMPLE,
    PHONE,
    dial,
    fetch,
    json_lines,
    of_type,
    read_all,
    refusal,
    run,
    started,
)

from streamer.serve.auth import sign_token

SEND, WATCH = "s" * 40, "w" * 40
TOKENS = {"send_token": SEND, "watch_token": WATCH}
ENVIRONMENT = {"ERC_SEND_TOKEN": SEND, "ERC_WATCH_TOKEN": WATCH}


async def admitted(server, path, **details):
    async with dial(server, path, **details) as client:
        return client.response.status_code == 101


@pytest.mark.parametrize("path", ["/v1/events", "/v1/audio?rate=8000"])
async def test_pages_of_other_origins_are_kept_out(serve, path):
    server = await serve(allow_origin=("https://Desk.example/",))
    for origin in (
        "https://other.example",
        "https://desk.example.other.example",
        "http://127.0.0.1:1",
        "null",
    ):
        assert (await refusal(server, path, origin=origin))[0] == 403
    for origin in (None, "https://desk.example", server.url.replace("ws", "http")):
        assert await admitted(server, path, origin=origin)


async def test_without_tokens_a_foreign_host_or_a_proxy_is_kept_out(serve):
    server = await serve(allow_host=("desk.example",))
    for host, status in (
        ("rebound.example:80", 403),
        ("localhost:1", 200),
        ("[::1]:1", 200),
        ("desk.example", 200),
    ):
        assert (await fetch(server, "/metrics", headers={"Host": host}))[0] == status
    assert (await fetch(server, "/metrics", headers={"X-Forwarded-For": "unknown"}))[0] == 403


async def test_sending_and_watching_are_separate_rights(serve):
    server, audio = await serve(**TOKENS), "/v1/audio?rate=8000&"
    for path, right, wrong in (("/v1/events?", WATCH, SEND), (audio, SEND, WATCH)):
        assert (await refusal(server, path))[0] == 401
        for token in (wrong, right[:-1], "%C3%A9%FF"):
            assert (await refusal(server, f"{path}token={token}"))[0] == 403
        assert await admitted(server, f"{path}token={right}")
        assert await admitted(server, path, additional_headers={"Authorization": f"Bearer {right}"})
    assert [
        (await fetch(server, path))[0]
        for path in ("/metrics", f"/metrics?token={WATCH}", "/healthz")
    ] == [401, 200, 200]
    watch_only = await serve(watch_token=WATCH)
    assert (await refusal(watch_only, f"{audio}token={WATCH}"))[0] == 403


async def test_a_signed_token_is_good_for_one_call_one_right_and_a_short_time(serve):
    server = await serve(**TOKENS)
    token = run("token", "--call", "c7", env=os.environ | ENVIRONMENT).stdout.strip()
    assert await admitted(server, f"/v1/events?call=c7&token={token}")
    for path in ("/v1/events?call=c8&", "/v1/events?", "/v1/audio?rate=8000&call=c7&"):
        assert (await refusal(server, f"{path}token={token}"))[0] == 403
    assert (await refusal(server, f"/v1/events?call=c7&call=c8&token={token}"))[0] == 400
    claims = {"call": "c7", "exp": int(time.time()) + 60}
    for bad in (
        sign_token(WATCH, "c7", -1),
        sign_token(WATCH, "c7", 10**7),
        jwt.encode({"call": "c7"}, jwt.Key.from_secret(WATCH, "HS256"), "HS256"),
        jwt.encode(claims, None, "none"),
    ):
        assert (await refusal(server, f"/v1/events?call=c7&token={bad}"))[0] == 403


async def test_two_channels_need_roles_once_the_server_is_open_to_others(serve):
    server = await serve(**TOKENS)
    path = f"/v1/audio?{PHONE}&token={SEND}"
    assert "roles=none" in (await refusal(server, path))[1]
    assert await admitted(server, f"{path}&roles=none")


async def test_tls_works_and_no_secret_reaches_the_log(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        tmp_path / "server.pem"
    )
    trusting = ssl.create_default_context(cafile=tmp_path / "ca.pem")
    with started("serve", "--tls-cert", tmp_path / "server.pem", env=ENVIRONMENT) as server:
        send = "send", EXAMPLE, server.url, "--json", "--roles", "none", "--token", SEND
        assert of_type("turn", json_lines(run(*send, "--ca", tmp_path / "ca.pem").stdout))
        assert "certificate" in run(*send).stderr
        async with dial(server, f"/v1/audio?rate=8000&token={SEND}", ssl=trusting) as call:
            await call.send(END)
            await read_all(call)
        await refusal(server, f"/v1/events?token={SEND}", ssl=trusting)
        plain = socket.create_connection(("127.0.0.1", urlsplit(server.url).port))
        with trusting.wrap_socket(plain, server_hostname="127.0.0.1") as raw:
            raw.sendall(f"GET /v1/events?token={WATCH} NONSENSE\r\n\r\n".encode())
            assert b" 400 " in raw.recv(100)
        server.send_signal(signal.SIGINT)
        assert server.communicate(timeout=20) == ("", "")
