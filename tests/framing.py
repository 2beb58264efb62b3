"""What each phone platform would send for a call of (samples, 2) mu-law codes at 8 kHz."""

import base64
import hmac
import json
import struct
import uuid

import numpy as np

from streamer.audio.encodings import ENCODINGS

SESSION, ORGANISATION = str(uuid.UUID(int=2)), str(uuid.UUID(int=1))
KEY, SECRET = "key", base64.b64encode(b"a secret").decode()


def to_mulaw(samples):
    table = ENCODINGS["mulaw"].table
    order = table.argsort()
    return order[np.searchsorted(table[order], samples).clip(max=255)].astype("u1")


def linear(codes):
    return ENCODINGS["mulaw"].table[codes].astype("<i2")


def cut(sequence, sizes=(160,)):
    """(offset, piece), with the sizes in turn."""
    at, pieces = 0, []
    while at < len(sequence):
        pieces.append((at, sequence[at : (at := at + sizes[len(pieces) % len(sizes)])]))
    return pieces


def twilio(codes, sizes=(160,), tracks=("inbound", "outbound"), **parameters):
    start = {"callSid": "CA1", "tracks": tracks[::-1], "customParameters": parameters}
    media = [
        {
            "track": track,
            "timestamp": str(140 + at // 8),
            "payload": base64.b64encode(piece[:, channel].tobytes()).decode(),
        }
        for at, piece in cut(codes, sizes)
        for channel, track in enumerate(tracks)
    ]
    messages = [
        {"event": "connected"},
        {"event": "start", "start": start},
        {"event": "dtmf", "dtmf": {"digit": "7"}},
        *({"event": "media", "media": each} for each in media),
        {"event": "stop"},
    ]
    return list(map(json.dumps, messages))


def genesys(kind, seq, **parameters):
    fields = {"version": "2", "id": SESSION, "type": kind, "seq": seq, "serverseq": 0}
    return json.dumps(fields | {"position": "PT0S", "parameters": parameters})


def offer(*channels):
    return {"type": "audio", "format": "PCMU", "channels": [*channels], "rate": 8000}


def genesys_open(conversation="CA1", order=("external", "internal")):
    return genesys(
        "open",
        1,
        organizationId=ORGANISATION,
        conversationId=conversation,
        participant={"id": conversation, "ani": "+15550100123"},
        media=[offer("internal"), offer(*order), offer("external")],
        customConfig={"queue": "billing"},
    )


def audiohook(codes, sizes=(3200,), order=("external", "internal")):
    data = (codes if order[0] == "external" else codes[:, ::-1]).tobytes()
    frames = [piece for _, piece in cut(data, sizes)]
    return [genesys_open(order=order), *frames, genesys("close", 2, reason="end")]


def genesys_headers(host, created, nonce="n" * 24, secret=SECRET):
    parts = {
        "@request-target": "/v1/audiohook",
        "@authority": host,
        "audiohook-organization-id": ORGANISATION,
        "audiohook-session-id": SESSION,
        "audiohook-correlation-id": SESSION,
        "x-api-key": KEY,
    }
    listed = " ".join(f'"{name}"' for name in parts)
    described = f'({listed});keyid="{KEY}";nonce="{nonce}";created={created:.0f}'
    lines = [f'"{name}": {value}' for name, value in parts.items()]
    text = "\n".join([*lines, f'"@signature-params": {described}'])
    signature = base64.b64encode(hmac.digest(base64.b64decode(secret), text.encode(), "sha256"))
    signed = {"Signature-Input": f"s={described}", "Signature": f"s=:{signature.decode()}:"}
    return {name: value for name, value in parts.items() if name[0] != "@"} | signed


def jambonz(codes, sizes=(640,), **more):
    first = {"sampleRate": 8000, "mixType": "stereo", "callSid": "CA1", "from": "+15550100123"}
    frames = [piece for _, piece in cut(linear(codes).tobytes(), sizes)]
    return [json.dumps(first | more), '{"event":"dtmf","dtmf":"7"}', *frames]


def asterisk(codes, side, sizes=(160,)):
    """The customer's leg speaks JSON, and the agent's plain text."""
    start = '{"event":"MEDIA_START","format":"ulaw"}', "MEDIA_START channel_id:x format:ulaw"
    frames = [piece for _, piece in cut(codes[:, side].tobytes(), sizes)]
    return [start[side], "DTMF_END digit:7", *frames]


def audiosocket(codes, side, sizes=(320,)):
    def packet(kind, payload):
        return struct.pack(">BH", kind, len(payload)) + payload

    name = bytes(14) + (b"\xcc\xcc", b"\xaa\xaa")[side]
    frames = [packet(0x10, piece) for _, piece in cut(linear(codes[:, side]).tobytes(), sizes)]
    return b"".join([packet(1, name), packet(3, b"7"), *frames])
