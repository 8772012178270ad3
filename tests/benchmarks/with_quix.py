"""One-minute means of every number, with Quix Streams: with_quix.py SERVERS TOPIC MESSAGES STATE_FOLDER OUTPUT.

It has a Python of its own. It does less than our job: no schema, and it stores no raw point.
"""

import json
import sys
import uuid

from quixstreams import Application
from quixstreams.dataframe.windows import Mean

NAMES = ["running", "motor.rpm", "motor.temp", *(f"motor.amps[{index}]" for index in range(3))]
NAMES += ["flow.inlet", "flow.outlet", "flow.pressure"]


def flat(message):
    motor, flow = message["motor"], message["flow"]
    return dict(
        zip(NAMES, (message["running"], motor["rpm"], motor["temp"], *motor["amps"], *flow.values()), strict=True)
    )


servers, name, count, state, output = sys.argv[1:]
app = Application(
    servers, consumer_group=uuid.uuid4().hex, auto_offset_reset="earliest", state_dir=state, loglevel="WARNING"
)
topic = app.topic(name, key_deserializer="str", timestamp_extractor=lambda value, *_: value["ts"])
left = int(count)


def stop_at_end(_):
    global left
    if not (left := left - 1):
        app.stop()


with open(output, "w") as out:
    windows = app.dataframe(topic).update(stop_at_end).apply(flat).tumbling_window(60_000, grace_ms=10_000)
    means = windows.agg(**{name: Mean(column=name) for name in NAMES}).final()
    means.update(lambda value, key, *_: print(json.dumps({"entity": key, **value}), file=out), metadata=True)
    app.run()
