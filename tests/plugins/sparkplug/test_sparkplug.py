"""payloads.json is from Eclipse Tahu's encoder, by make_payloads.js. The sequences of messages are built here."""

import json
import random
import struct
import zlib
from base64 import b64decode
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from paho.mqtt.client import CallbackAPIVersion, Client

import pointsmith
from pointsmith import Message, Reject
from pointsmith.testing.contracts import DecoderContract, DecoderRig
from pointsmith_plugins.sparkplug.payload import Payload
from tests.support.listeners import Listener
from tests.support.mqtt import mqtt as mqtt
from tests.support.servers import wait_for

TAHU = {
    name: b64decode(text) for name, text in json.loads(Path(__file__).with_name("payloads.json").read_text()).items()
}
T = 1741939200000
INT16 = 2


def topic(kind, device=""):
    return f"spBv1.0/plant/{kind}/edge" + (device and f"/{device}")


def payload(seq, *metrics, timestamp=T):
    return Payload(timestamp=timestamp, seq=seq, metrics=metrics).SerializeToString()


def birth(seq, *names, bd_seq=1):
    declared = [{"name": name, "alias": alias, "datatype": INT16, "int_value": 0} for alias, name in enumerate(names)]
    return payload(seq, *declared, {"name": "bdSeq", "datatype": 4, "long_value": bd_seq})


def data(seq, value=0xFFFF, alias=0):
    return payload(seq, {"alias": alias, "int_value": value}, timestamp=T + 1000 + seq)


def death(bd_seq):
    return Payload(metrics=[{"name": "bdSeq", "datatype": 4, "long_value": bd_seq}]).SerializeToString()


class Host(DecoderRig):
    def __init__(self, **settings):
        super().__init__({"type": "sparkplug", **settings}, limits={"message_size": 100_000})

    def metrics(self, kind, payload, device="", seconds=0):
        decoded = self.decode(Message(payload=payload, topic=topic(kind, device), time=seconds * 10**6))
        return decoded and decoded["metrics"]

    def values(self, *message, **more):
        return [(each["name"], each["value"]) for each in self.metrics(*message, **more) if each["name"] != "bdSeq"]


@pytest.fixture
def host():
    host = Host(rebirth=True)
    host.metrics("NBIRTH", birth(0, "temp"))
    return host


class TestContract(DecoderContract):
    @pytest.fixture
    def decode(self):
        return "sparkplug"

    @pytest.fixture
    def messages(self):
        kinds = {"birth": "NBIRTH", "data": "NDATA", "death": "NDEATH", "gzip": "NBIRTH"}
        return [Message(payload=TAHU[name], topic=topic(kind)) for name, kind in kinds.items()]


@pytest.mark.parametrize("name", ["birth", "deflate", "gzip"])
def test_tahus_payloads(name):
    host = Host()
    assert dict(host.values("NBIRTH", TAHU[name])) == {
        "Node Control/Rebirth": False,
        "i8": -23,
        "i16": -30000,
        "i32": -(2**31),
        "i64": -(2**53) - 1,
        "u8": 255,
        "u32": 2**32 - 1,
        "u64": 2**64 - 1,
        "level": 21.3,
        "ratio": 0.1,
        "word": "süd",
        "since": "2025-03-14T08:00:00.005Z",
        "raw": "/wA=",
        "nothing": None,
        "passing": 1,
        "earlier": 2,
        "table": [{"id": "a", "v": -1}],
        "m1/rpm": -5,
    }
    assert host.values("NDATA", TAHU["data"]) == [("i8", -1), ("m1/rpm", -6)]


def test_the_processor_stores_each_metric_with_its_time_and_quality(project):
    result = pointsmith.process({"process": {"type": "sparkplug"}}, TAHU["birth"], topic=topic("NBIRTH"))
    points = {record.name: record for record in result.records}
    assert {record.entity for record in result.records} == {"plant/edge"}
    assert not {"bdSeq", "passing", "nothing", "Motor/rpm"} & points.keys()
    assert (points["table[0].v"].value, points["ratio"].quality, points["level"].quality) == (-1, 68, 192)
    assert points["earlier"].time < points["level"].time


@pytest.mark.parametrize(
    ("datatype", "packed", "values"),
    [
        (22, b"\xe9\x7b", [-23, 123]),
        (29, struct.pack("<Q", 2**64 - 1), [2**64 - 1]),
        (30, struct.pack("<2f", 1.23, -4), [1.23, -4]),
        (32, b"\x0c\0\0\0\x34\xd0", [bit == "1" for bit in "001101001101"]),
        (33, b"ab\0\0", ["ab", ""]),
        (34, struct.pack("<q", T), ["2025-03-14T08:00:00Z"]),
    ],
)
def test_arrays(host, datatype, packed, values):
    assert host.values("NDATA", payload(1, {"name": "a", "datatype": datatype, "bytes_value": packed})) == [
        ("a", values)
    ]


def test_names_and_signs_outlast_a_restart_and_the_sequence_goes_round(host):
    for number in range(1, 300):
        assert host.values("NDATA", data(number % 256)) == [("temp", -1)]
        if number % 100 == 1:
            host.restart()
    assert not host.replies


def test_after_a_gap_aliases_wait_for_a_birth_which_is_asked_for_once(host):
    for seq in range(40, 45):
        with pytest.raises(Reject, match="may be stale"):
            host.metrics("NDATA", data(seq))
    assert host.values("NDATA", payload(45, {"name": "temp", "int_value": 5})) == [("temp", 5)]
    assert host.replies == [topic("NCMD")]
    host.metrics("NBIRTH", birth(0, "flow"))
    assert host.values("NDATA", data(1)) == [("flow", -1)]


def test_fixed_aliases_outlast_a_gap_and_by_default_nothing_is_asked():
    host = Host(fixed_aliases=True)
    host.metrics("NBIRTH", birth(0, "temp"))
    assert (host.values("NDATA", data(9)), host.replies) == ([("temp", -1)], [])


def test_a_message_that_is_a_little_late_closes_the_gap(host):
    with pytest.raises(Reject, match="stored with it"):
        host.metrics("NDATA", data(2, 20))
    host.restart()
    assert host.values("NDATA", data(1, 10)) == [("temp", 10), ("temp", 20)]
    assert host.values("NDATA", data(3, 30)) == [("temp", 30)]
    assert host.values("NDATA", data(3, 30)) == []
    with pytest.raises(Reject):
        host.metrics("NDATA", data(5))
    with pytest.raises(Reject, match="stale"):
        host.metrics("NDATA", data(4), seconds=3)


@pytest.mark.parametrize(
    ("bad", "said"),
    [
        (data(1)[:-1], "cut short"),
        (data(1)[:-2], "no `seq`"),
        (b'{"v": 1}', "not Sparkplug"),
        (data(1, alias=9), "alias 9 is unknown"),
        (payload(1, {"alias": 0, "string_value": "a"}), "datatype is Int16"),
        (Payload(uuid="SPBV1.0_COMPRESSED", body=zlib.compress(bytes(10**6))).SerializeToString(), "message_size"),
    ],
)
def test_a_bad_message_costs_itself_alone(host, bad, said):
    with pytest.raises(Reject, match=said):
        host.metrics("NDATA", bad)
    assert host.values("NDATA", data(2)) == [("temp", -1)]


def test_a_damaged_birth_ends_the_old_aliases(host):
    with pytest.raises(Reject):
        host.metrics("NBIRTH", birth(0, "flow")[:-1])
    with pytest.raises(Reject, match="no birth"):
        host.metrics("NDATA", data(1))


def test_deaths(host):
    def stale(*message):
        return [
            (each["entity"], each["name"], each["quality"], each["timestamp"])
            for each in host.metrics(*message)
            if each["name"] != "bdSeq"
        ]

    host.metrics("DBIRTH", birth(1, "rpm"), "a")
    host.metrics("DBIRTH", birth(2, "amps"), "b")
    assert stale("DDEATH", payload(3, timestamp=T + 5), "a") == [("plant/edge/a", "rpm", 8, T + 5)]
    assert stale("NDEATH", death(0)) == []
    assert stale("NDEATH", death(1)) == [("plant/edge", "temp", 8, None), ("plant/edge/b", "amps", 8, None)]


def test_no_loss_or_reordering_puts_a_value_under_a_stale_name():
    """Each birth gives the alias to a new name, and each value says which birth it follows."""
    chance, host, stored = random.Random(1), Host(), 0
    for _ in range(60):
        sent, current = [], {}
        for seq in range(1, 40):
            device = chance.choice("ab")
            if device not in current or chance.random() < 0.2:
                current[device] = seq
                sent.append(("DBIRTH", birth(seq, f"of {seq}"), device))
            else:
                sent.append(("DDATA", data(seq, current[device]), device))
        came = sorted(enumerate(sent), key=lambda each: each[0] + 3 * (chance.random() < 0.1))
        host.metrics("NBIRTH", birth(0))
        for _, message in came:
            with suppress(Reject):
                for name, value in host.values(*message) if chance.random() > 0.05 else ():
                    assert not value or name == f"of {value}"
                    stored += bool(value)
    assert stored > 500


@contextmanager
def watching(mqtt, topic):
    """A broker keeps no message of QoS 0 for a reader that is away."""
    client, heard, granted = Client(CallbackAPIVersion.VERSION2), [], []
    client.on_message = lambda _client, _data, message: heard.append(message.payload)
    client.on_subscribe = lambda *_: granted.append(True)
    client.connect("127.0.0.1", mqtt.port)
    client.subscribe(topic)
    client.loop_start()
    try:
        wait_for(lambda: granted, "the subscription", 60)
        yield heard
    finally:
        client.disconnect()
        client.loop_stop()


def test_on_a_broker_through_a_kill_as_a_primary_host(project, mqtt):
    states = mqtt.reader("spBv1.0/STATE/#")
    process = {"type": "sparkplug", "rebirth": True, "host_id": "historian"}
    job = project.job(source=mqtt.source(topic="spBv1.0/#"), process=process, samples="../samples")

    def said():
        return [json.loads(message.payload) for message in states()]

    listener = Listener(project, job).until_said().until(said, "its STATE")
    mqtt.send(birth(0, "temp"), topic=topic("NBIRTH"))
    listener.until_stored(1).kill()
    mqtt.send(data(1), topic=topic("NDATA"))
    listener = Listener(project, job).until_said().until_stored(2)
    online, will = said()[:2]
    assert (online["online"], will) == (True, online | {"online": False})

    mqtt.send(b'{"online": false, "timestamp": 1}', topic="spBv1.0/STATE/historian")
    listener.until(lambda: said()[-1]["online"], "its STATE again")
    with watching(mqtt, topic("NCMD")) as heard:
        mqtt.send(data(50), topic=topic("NDATA"))
        listener.until(lambda: heard, "a request for a rebirth")
    assert Payload.FromString(heard[0]).metrics[0].name == "Node Control/Rebirth"
    mqtt.send(death(1), topic=topic("NDEATH"))
    listener.until_stored(3).stop(status=3)
    assert not said()[-1]["online"] and states()[-1].retain
    assert listener.query("SELECT value, quality FROM points ORDER BY time") == [(0, 192), (-1, 192), (None, 8)]
    project.cli("diff", job)
    project.cli("capture", job)
    project.cli("test", job)
    assert '"name":"temp"' in project.cli("try", job, status=None).stderr


def test_new_recognises_it_beside_a_registrys_messages(project):
    from pointsmith.authoring.scaffold import write_job
    from pointsmith.authoring.traffic.blocks import draft_traffic

    sent = {
        topic("NBIRTH"): TAHU["birth"],
        topic("NDATA"): TAHU["data"],
        "a": b"\0\0\0\0\1\2a",
        "b": b"\0\0\0\0\2\0\x08\1",
    }
    draft = draft_traffic(
        [pointsmith.Batch(payloads=[each], origin=name, topic=name, times=[1]) for name, each in sent.items()]
    )
    assert draft.blocks[0] == {"topic": "spBv1.0/#", "type": "sparkplug"}
    assert [block["decode"]["type"] for block in draft.blocks[1:]] == ["avro", "protobuf"]
    settings = {"source": {"type": "mqtt", "host": "127.0.0.1", "topic": "#"}, "process": draft.blocks}
    files, [case] = write_job(project.folder, "plant", settings, draft.files, draft.samples)
    assert [len(outcome.records) for outcome in case.outcomes] == [16, 2]

    from pointsmith.library.editing import EditedJob

    edited = EditedJob(files[0], {})
    saved = edited.draft_case("again", edited.read_case(edited.cases()[0], 5))
    assert saved[edited.samples / "again.expected.jsonl"].count(b"\n") == 18
