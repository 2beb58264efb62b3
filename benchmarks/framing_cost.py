"""The server's CPU time for the same live calls, as `/v1/audio` and as Twilio frames them.

    python benchmarks/framing_cost.py RECORDING --calls 150

The recording has two channels at 8 kHz. The server has one core to itself and the sender another,
so the sender's cost is set apart. Linux only.
"""

import argparse
import base64
import json
import os
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import psutil

from streamer.audio.encodings import ENCODINGS
from streamer.audio.files import read_audio

FRAME_MS, FRAME_SIZE = 20, 160
WARM_UP_MS = 2000
TEXT, BINARY = 0x81, 0x82
TRACKS = ("inbound", "outbound")
HANDSHAKE = (
    "GET {} HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)
MEDIA = (
    b'{"event":"media","sequenceNumber":"%d","media":{"track":"%s","chunk":"%d","timestamp":"%d",'
    b'"payload":"%s"},"streamSid":"MZ00000000000000000000000000000000"}'
)


def frame(kind: int, payload: bytes) -> bytes:
    """A client's websocket frame, of 126 bytes or more, with a mask that changes nothing."""
    return struct.pack(">BBHI", kind, 0xFE, len(payload), 0) + payload


def dial(port: int, name: str, twilio: bool) -> socket.socket:
    line = socket.create_connection(("127.0.0.1", port))
    line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    native = f"/v1/audio?call={name}&rate=8000&channels=2&roles=customer,agent&types=error"
    line.sendall(HANDSHAKE.format("/v1/twilio" if twilio else native).encode())
    if b" 101 " not in (answer := line.recv(1000)):
        sys.exit(answer.decode())
    if twilio:
        start = {"event": "start", "start": {"callSid": name, "tracks": TRACKS}}
        line.sendall(frame(TEXT, json.dumps(start).ljust(126).encode()))
    return line


@contextmanager
def serving(calls: int) -> Iterator[tuple[psutil.Process, int]]:
    """A server on a core of its own, and its port."""
    own, theirs, *_ = every = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {theirs})
    options = "--port", "0", "--model", "open", "--no-words", "--max-calls", str(calls)
    command = [sys.executable, "-m", "streamer", "serve", "--no-words", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        os.sched_setaffinity(0, {own})
        try:
            address = next(line for line in server.stderr if "ws://" in line)
            yield psutil.Process(server.pid), int(address.rpartition(":")[2])
        finally:
            server.kill()
            os.sched_setaffinity(0, every)


def cores(args: argparse.Namespace, codes: np.ndarray, twilio: bool) -> float:
    """Play the calls, spread over each 20 ms. Every message is a packet of its own."""
    linear = [frame(BINARY, each.tobytes()) for each in ENCODINGS["mulaw"].table[codes]]
    payloads = [[base64.b64encode(track.tobytes()) for track in each.T] for each in codes]
    with serving(args.calls) as (server, port), ExitStack() as stack:
        lines = [stack.enter_context(dial(port, str(n), twilio)) for n in range(args.calls)]
        began = time.monotonic()
        for ms in range(WARM_UP_MS + round(1000 * args.seconds)):
            if ms == WARM_UP_MS:
                before = sum(server.cpu_times()[:2])
            time.sleep(max(0, began + ms / 1000 - time.monotonic()))
            for side, track in enumerate(TRACKS[: 1 + twilio]):
                count, phase = divmod(ms + side * args.track_offset_ms, FRAME_MS)
                for n in range(phase, args.calls, FRAME_MS):
                    at = (n * len(codes) // args.calls + count) % len(codes)
                    fields = 2 * count + side, track.encode(), count, count * FRAME_MS
                    lines[n].sendall(
                        frame(TEXT, MEDIA % (*fields, payloads[at][side])) if twilio else linear[at]
                    )
        # A server that has fallen behind has not yet spent all that this audio costs.
        while server.cpu_percent(0.3) > 5:
            pass
        return (sum(server.cpu_times()[:2]) - before) / args.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--calls", type=int, default=150)
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--track-offset-ms", type=int, default=10, help="between Twilio's tracks")
    args = parser.parse_args()
    audio, table = read_audio(args.recording)[0], ENCODINGS["mulaw"].table
    order, whole = table.argsort(), audio[: len(audio) // FRAME_SIZE * FRAME_SIZE] * 32767
    codes = order[np.searchsorted(table[order], whole).clip(max=255)].astype("u1")
    codes = codes.reshape(-1, FRAME_SIZE, 2)
    rounds = [[cores(args, codes, each) for each in (False, True)] for _ in range(args.rounds)]
    for name, (native, twilio) in (*enumerate(rounds, 1), ("mean", np.mean(rounds, axis=0))):
        print(f"{name}: /v1/audio {native:.3f} cores, Twilio {twilio:.3f}, {native / twilio:.0%}")


if __name__ == "__main__":
    main()
