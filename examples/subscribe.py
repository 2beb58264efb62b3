"""Print each turn that a running erc-stream publishes.

erc-stream examples/call.flac --realtime     # or --mic, or serve
python examples/subscribe.py [ws://127.0.0.1:8765]
"""

import json
import sys

from websockets.sync.client import connect

server = sys.argv[1] if len(sys.argv) > 1 else "ws://127.0.0.1:8765"
with connect(f"{server}/v1/events?types=turn", proxy=None) as socket:
    for message in socket:
        event = json.loads(message)
        if event["type"] == "gap":
            print("some events were missed", flush=True)
        elif event["emotion"]:
            print(f"{event['speaker']} sounds {event['emotion']} at {event['start']} s", flush=True)
