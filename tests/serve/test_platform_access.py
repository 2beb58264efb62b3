"""How a phone platform proves itself."""

import asyncio
import base64
import hmac
import time
from contextlib import suppress
from itertools import product

import framing
import numpy as np
import pytest
from framing import KEY, SECRET, genesys_headers
from platforms import TOKEN, pour
from support import dial, free_port, refusal


@pytest.mark.parametrize("port", ["", ":443", ":8443"])
async def test_twilio_s_signature_is_checked(serve, port):
    address = f"wss://erc.example.com{port}/v1/twilio"
    server = await serve(twilio_token="auth", twilio_url=address, watch_token=TOKEN)

    def signed(token, url):
        signature = base64.b64encode(hmac.digest(token, url.encode(), "sha1")).decode()
        return {"additional_headers": {"X-Twilio-Signature": signature}}

    for signed_port, end in product(("", port or ":443"), ("", "/")):
        url = f"wss://erc.example.com{signed_port}/v1/twilio{end}"
        await pour(server, "/v1/twilio", [], **signed(b"auth", url))
    others = address + "2", "wss://erc.example.com:9/v1/twilio"
    for wrong in ({}, signed(b"other", address), *(signed(b"auth", url) for url in others)):
        assert (await refusal(server, "/v1/twilio", **wrong))[0] == 403


async def test_wrong_stale_and_replayed_genesys_signatures_are_refused(serve):
    server = await serve(genesys_key=KEY, genesys_secret=SECRET)
    host, now = server.url.removeprefix("ws://"), time.time()
    good = genesys_headers(host, now)
    await pour(
        server, "/v1/audiohook", framing.audiohook(np.zeros((1, 2), "u1")), additional_headers=good
    )
    for headers, cause in (
        (good, "used before"),
        (genesys_headers(host, now - 60, "o" * 24), "too old"),
        (genesys_headers(host, now, "p" * 24, "b3RoZXI="), "wrong"),
        (genesys_headers(host, now, "q" * 24) | {"audiohook-session-id": "other"}, "wrong"),
        ({}, "not signed"),
    ):
        status, text = await refusal(server, "/v1/audiohook", additional_headers=headers)
        assert (status, cause in text) == (401, True)


@pytest.mark.parametrize("path", ["/v1/twilio", "/v1/audiohook", "/v1/jambonz", "/v1/asterisk"])
async def test_through_a_proxy_or_with_tokens_a_platform_must_prove_itself(serve, path):
    relayed = {"X-Forwarded-For": "192.0.2.1"}
    assert (await refusal(await serve(), path, additional_headers=relayed))[0] == 403
    server = await serve(send_token=TOKEN)
    assert (await refusal(server, path))[0] in (401, 403)
    if path in ("/v1/jambonz", "/v1/asterisk"):
        basic = "Basic " + base64.b64encode(f"pbx:{TOKEN}".encode()).decode()
        await pour(server, path, [], additional_headers={"Authorization": basic})


async def test_audiosocket_takes_only_the_allowed_addresses(serve, codes):
    server = await serve(
        audiosocket_port=(port := free_port()), audiosocket_allow=("192.0.2.0/24",)
    )
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(framing.audiosocket(codes[:800], 0))
    with suppress(ConnectionError):
        assert await reader.read() == b""
    writer.close()
    assert server.hub.logs() == []


@pytest.mark.parametrize("origin", ["ws://127.0.0.1:8765", "wss://erc.example.com:443"])
async def test_freeswitch_s_modules_connect_with_no_warning(serve, origin, caplog):
    server, path = await serve(send_token=TOKEN), "/v1/jambonz"
    details = {"origin": origin, "subprotocols": ["audio.drachtio.org"]}
    async with dial(server, f"{path}?token={TOKEN}", **details) as socket:
        assert socket.subprotocol == "audio.drachtio.org"
    assert (await refusal(server, path, **details))[0] == 401
    assert caplog.messages == []
