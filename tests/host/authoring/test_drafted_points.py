"""What `new` makes of messages as devices and APIs send them."""

import json
from datetime import UTC, datetime

import pytest

from pointsmith.authoring.drafts import draft_process
from tests.support.scripts import Scripted

T = 1700000000
JOB, ARRIVAL = "job", None


def iso(seconds):
    return datetime.fromtimestamp(T + seconds, UTC).isoformat().replace("+00:00", "Z")


def reverse_keys(value):
    if isinstance(value, dict):
        return {key: reverse_keys(item) for key, item in reversed(value.items())}
    return [reverse_keys(item) for item in value] if isinstance(value, list) else value


# The messages, and then each point's entity, name with any tags, seconds after T, and value.
CASES = {
    "a counter called timestamp": (
        [{"gateway_id": "gw", "timestamp": 2463457000 + n * 60_000_000, "time": iso(n * 60)} for n in range(3)],
        [("gw", "timestamp", n * 60, 2463457000 + n * 60_000_000) for n in range(3)],
    ),
    "a counter that passes for a past time": (
        [{"timestamp": 1463457000, "time": iso(0)}],
        [(JOB, "timestamp", 0, 1463457000)],
    ),
    "a channel number and a stamp of the minute": (
        [{"id": 0, "apower": n + 0.5, "aenergy": {"minute_ts": T}} for n in range(3)],
        [
            (JOB, name, ARRIVAL, value)
            for n in range(3)
            for name, value in [("id", 0), ("apower", n + 0.5), ("aenergy.minute_ts", T)]
        ],
    ),
    "a time that never moves": (
        [{"ts": T, "v": n} for n in range(3)],
        [(JOB, name, ARRIVAL, value) for n in range(3) for name, value in [("ts", T), ("v", n)]],
    ),
    "a time that never moves beside one that does": (
        [{"timestamp": T, "updated": iso(n), "v": n} for n in range(3)],
        [(JOB, name, n, value) for n in range(3) for name, value in [("timestamp", T), ("v", n)]],
    ),
    "keys and values": (
        [[{"key": "VOLTAGE", "value": 230, "ts": T}, {"key": "POWER", "value": 5, "ts": T}]],
        [(JOB, "VOLTAGE", 0, 230), (JOB, "POWER", 0, 5)],
    ),
    "a name and a value": ([{"name": "temperature", "value": 20, "time": iso(0)}], [(JOB, "temperature", 0, 20)]),
    "a type and a value": (
        [{"sensor": "s", "type": kind, "value": 1, "ts": T} for kind in ("humidity", "pressure")],
        [("s", "humidity", 0, 1), ("s", "pressure", 0, 1)],
    ),
    "metrics under one time": (
        [{"timestamp": T, "metrics": [{"name": "a/b", "value": 1}, {"name": "c", "value": None}]}],
        [(JOB, "a/b", 0, 1)],
    ),
    "one feature": (
        [{"generated": T + 99, "features": [{"properties": {"time": T * 1000, "mag": 1}}]}],
        [(JOB, "properties.mag", 0, 1)],
    ),
    "hourly prices": (
        [{"range": {"start": iso(0)}, "prices": [{"start": iso(n * 3600), "price": n} for n in range(2)]}],
        [(JOB, "price", 0, 0), (JOB, "price", 3600, 1)],
    ),
    "readings around a list": (
        [{"device": "d", "ts": T + 9, "kwh": 3, "readings": [{"ts": T + n, "v": n} for n in range(5)]}],
        [("d", "kwh", 9, 3), *[("d", "v", n, n) for n in range(5)]],
    ),
    "a list for each name": (
        [{"rain": [{"ts": T, "value": 1}, {"ts": T + 1, "value": 2}], "wind": [{"ts": T + 2, "value": 3}]}],
        [(JOB, "rain", 0, 1), (JOB, "rain", 1, 2), (JOB, "wind", 2, 3)],
    ),
    "nested lists": (
        [{"ts": T + 9, "devices": [{"id": id, "soc": 3, "log": [{"ts": T, "v": 1}]} for id in "ab"]}],
        [("a", "soc", 9, 3), ("a", "v", 0, 1), ("b", "soc", 9, 3), ("b", "v", 0, 1)],
    ),
    "two gateways that hear one sensor": (
        [{"gateway": gateway, "sensors": [{"mac": "m", "ts": T, "rssi": -n}]} for n, gateway in enumerate("ab")],
        [("m", "rssi gateway=a", 0, 0), ("m", "rssi gateway=b", 0, -1)],
    ),
    "parallel arrays": (
        [{"hourly": {"time": [iso(0), iso(3600)], "rain": [1, None], "wind": [3, 4]}}],
        [(JOB, "rain", 0, 1), (JOB, "wind", 0, 3), (JOB, "wind", 3600, 4)],
    ),
    "pairs": (
        [[{"target": "a.b.c", "datapoints": [[1, T], [2, T + 60]]}]],
        [(JOB, "a.b.c", 0, 1), (JOB, "a.b.c", 60, 2)],
    ),
    "times as keys": (
        [{"watts": {iso(0): 1, iso(60): 2}}],
        [(JOB, "watts", 0, 1), (JOB, "watts", 60, 2)],
    ),
    "a time for each member": (
        [{"device": "d", "rain": {"value": 1, "ts": T}, "wind": {"value": 2, "ts": T + 5}}],
        [("d", "rain", 0, 1), ("d", "wind", 5, 2)],
    ),
    "senml": (
        [[{"bn": "urn:dev:7:", "bt": T, "n": "rain", "u": "mm", "v": 1}, {"n": "open", "t": -5, "vb": True}]],
        [("urn:dev:7", "rain unit=mm", 0, 1), ("urn:dev:7", "open", -5, True)],
    ),
    "an id in meta": ([{"meta": {"id": "A1"}, "ts": T, "v": 1}], [("A1", "v", 0, 1)]),
    "a list of devices": (
        [[{"device": "a", "ts": T, "v": 1}, {"device": "b", "ts": T, "v": 2}]],
        [("a", "v", 0, 1), ("b", "v", 0, 2)],
    ),
    "numbered messages": (
        [{"id": 501 + n, "ts": T + n} for n in range(3)],
        [(JOB, "id", n, 501 + n) for n in range(3)],
    ),
    "phases at one time": (
        [{"device": "d", "phase": phase, "ts": T, "amps": n} for n, phase in enumerate("AB")],
        [("d", "amps phase=A", 0, 0), ("d", "amps phase=B", 0, 1)],
    ),
    "a message that is a text": ([json.dumps({"device": "d", "ts": T, "v": 1})], [("d", "v", 0, 1)]),
    "a field that is a text, twice over": (
        [{"body": json.dumps(json.dumps({"device": "d", "ts": T, "v": 1}))}],
        [("d", "body.v", 0, 1)],
    ),
}


def described(records):
    points = []
    for point in records:
        name = " ".join([point["name"], *(f"{key}={label}" for key, label in point["tags"].items())])
        seconds = datetime.fromisoformat(point["time"]).timestamp() - T
        points.append((point["entity"], name, int(seconds) if abs(seconds) < 10**6 else ARRIVAL, point["value"]))
    return sorted(points, key=repr)


@pytest.mark.parametrize("case", CASES)
def test_new_gives_each_reading_its_own_series_and_time(project, case):
    messages, points = CASES[case]
    file = project.write("m.jsonl", "".join(json.dumps(message) + "\n" for message in messages))
    said = project.cli("new", JOB, "--from", file).stderr
    lines = (project.folder / "samples" / JOB / "m.expected.jsonl").read_text().splitlines()
    assert described(map(json.loads, lines)) == sorted(points, key=repr)
    assert "collide" not in said


@pytest.mark.parametrize("case", CASES)
def test_whole_messages_give_the_same_points_in_any_key_order(tmp_path, case):
    """This is how the playground drafts."""
    messages, points = CASES[case]
    messages = reverse_keys(messages)
    script = Scripted(tmp_path, draft_process(messages).parser)
    assert described(record for message in messages for record in script.records(message)) == sorted(points, key=repr)
