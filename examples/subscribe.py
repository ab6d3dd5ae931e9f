"""Print what a station hears: python examples/subscribe.py [ws://HOST:PORT]"""

import json
import sys

from websockets.sync.client import connect

station = sys.argv[1] if len(sys.argv) > 1 else "ws://127.0.0.1:8000"
with connect(f"{station}/v1/stream?after=0") as stream:
    for message in map(json.loads, stream):
        if message["type"] in ("detection", "update"):
            print("{type} {id}: {label} at {start_s:.2f} s".format_map(message))
        elif message["type"] == "end":
            break
