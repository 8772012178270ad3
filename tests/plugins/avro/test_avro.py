"""Payloads come from Confluent's serializers and Apache's own writer. The registry is a stand-in."""

import io
import json
import zlib
from datetime import UTC, date, datetime, time
from decimal import Decimal

import avro.datafile
import avro.io
import avro.schema
import fastavro
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from pointsmith import JobError, Message, PointsmithError, Reject
from pointsmith.testing.contracts import DecoderContract, DecoderRig
from tests.support.decoders import schema_registry
from tests.support.http import Reply
from tests.support.kafka import built_in_kafka as built_in_kafka
from tests.support.mqtt import mqtt as mqtt
from tests.support.servers import wait_for
from tests.support.serving import Served


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


SMALL = record("Small", device="string", v="long")
READING = record(
    "acme.Reading",
    count="long",
    level="float",
    price=["null", logical("bytes", "decimal", precision=38, scale=9)],
    at=logical("long", "timestamp-micros"),
    fine=logical("long", "timestamp-nanos"),
    local=logical("long", "local-timestamp-millis"),
    day=logical("int", "date"),
    clock=logical("int", "time-millis"),
    raw="bytes",
    mode={"type": "enum", "name": "Mode", "symbols": ["OFF", "ON"]},
    parts={"type": "map", "values": {"type": "array", "items": "float"}},
)
PRICE = Decimal("-12345678901234567890123456789.000000001")
WRITTEN = {
    "count": 2**63 - 1,
    "level": 21.3,
    "price": PRICE,
    "at": datetime(2025, 3, 14, 8, 0, 0, 1, UTC),
    "fine": 1741939200_000000007,
    "local": -1,
    "day": date(2025, 3, 14),
    "clock": time(8, 30, 0, 5000),
    "raw": b"\xff\0",
    "mode": "ON",
    "parts": {"a": [0.1]},
}
READ = WRITTEN | {
    "at": "2025-03-14T08:00:00.000001Z",
    "fine": "2025-03-14T08:00:00.000000007Z",
    "local": "1969-12-31T23:59:59.999",
    "day": "2025-03-14",
    "clock": "08:30:00.005",
    "raw": "/wA=",
}


@pytest.fixture
def registry():
    with schema_registry() as server:
        yield server


def serialize(registry, schema, value, headers=None, kind=AvroSerializer):
    conf = {} if headers is None else {"schema.id.serializer": header_schema_id_serializer}
    schema = json.dumps(schema) if isinstance(schema, dict) else schema
    serializer = kind(schema_registry_client=registry.client, schema_str=schema, conf=conf)
    return serializer(value, SerializationContext("meters", MessageField.VALUE, headers))


def container(values, codec="deflate", schema=SMALL):
    file = io.BytesIO()
    writer = avro.datafile.DataFileWriter(file, avro.io.DatumWriter(), avro.schema.parse(json.dumps(schema)), codec)
    for value in values:
        writer.append(value)
        writer.flush()
    writer.flush()
    return file.getvalue()


def decode(settings, payload, **job):
    return DecoderRig({"type": "avro", **settings}, **job).decode(Message(payload=payload))


class TestContract(DecoderContract):
    @pytest.fixture
    def decode(self, project):
        return {"type": "avro", "schema": project.write("r.avsc", READING)}

    @pytest.fixture
    def messages(self):
        fastavro.schemaless_writer(bare := io.BytesIO(), READING, WRITTEN)
        files = [container([{"device": "a", "v": 1}] * 2, codec) for codec in ("null", "deflate")]
        return [Message(payload=payload) for payload in (bare.getvalue(), *files)]


def test_every_type_is_exact(registry):
    assert decode({"registry": registry.url}, serialize(registry, READING, WRITTEN)) == READ


def test_references_are_followed(registry):
    registry.client.register_schema("a/part", Schema(json.dumps(SMALL), "AVRO"))
    outer = Schema(
        json.dumps(record("Outer", one="Small", two=["null", "Small"])), "AVRO", [SchemaReference("Small", "a/part", 1)]
    )
    value = {"one": {"device": "a", "v": 1}, "two": {"device": "b", "v": -2}}
    assert decode({"registry": {"url": registry.url}}, serialize(registry, outer, value)) == value


@pytest.mark.parametrize("decoder", ["avro", "jsonschema"])
def test_json_is_held_to_its_registered_schema(registry, decoder):
    registry.client.register_schema("v", Schema('{"type": "integer"}', "JSON"))
    text = json.dumps({"title": "T", "type": "object", "properties": {"v": {"$ref": "v.json"}}})
    payload = serialize(
        registry, Schema(text, "JSON", [SchemaReference("v.json", "v", 1)]), {"v": 1}, kind=JSONSerializer
    )
    rig = DecoderRig({"type": decoder, "registry": registry.url})
    assert rig.decode(Message(payload=payload)) == {"v": 1}
    with pytest.raises(Reject, match="/v breaks the rule 'type'"):
        rig.decode(Message(payload=payload[:5] + b'{"v": "1"}'))


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda payload: payload[:-1], "cut short"),
        (lambda payload: payload[:3], "cut short inside"),
        (lambda payload: payload + b"\0", "another schema"),
        (lambda payload: b'{"v": 1}', "names no schema"),
        (lambda payload: b"\0\0\0\0\x63" + payload[5:], "no schema with the id 99"),
    ],
)
def test_bad_input_has_a_reason(registry, damage, said):
    with pytest.raises(Reject, match=said):
        decode({"registry": registry.url}, damage(serialize(registry, SMALL, {"device": "a", "v": 1})))


@pytest.mark.parametrize("reply", [Reply(status=503), Reply(status=401), Reply(status=404), "<html>", "[]"])
def test_only_the_registrys_own_word_rejects_a_message(registry, reply):
    registry.routes["*"] = reply
    with pytest.raises(PointsmithError, match="not available"):
        decode({"registry": registry.url}, b"\0\0\0\0\1\0")


@pytest.mark.parametrize("prefix", [b"\0\x80\0\0\0", b"\1" * 17])
def test_a_stray_prefix_that_the_registry_has_no_path_for_does_not_hold_up_the_job(registry, prefix):
    registry.routes["*"] = Reply({"error_code": 404, "message": "HTTP 404 Not Found"}, 404)
    registry.routes[f"/schemas/ids/{2**31 - 1}"] = Reply({"error_code": 40403, "message": "Schema not found"}, 404)
    with pytest.raises(Reject, match="has no schema with the"):
        decode({"registry": registry.url}, prefix + b"\0")
    with pytest.raises(PointsmithError, match="not available"):
        decode({"registry": f"{registry.url}/wrong"}, b"\1" * 18)


@pytest.mark.parametrize("codec", ["null", "deflate", "bzip2"])
def test_a_container_file_gives_its_values(codec):
    values = [{"device": "a", "v": number} for number in range(3)]
    assert decode({}, container(values, codec)) == values
    assert decode({}, container([], codec)) == []


@pytest.mark.parametrize(("codec", "name"), [("snappy", "snappy"), ("zstandard", "zstd")])
def test_the_codecs_that_python_lacks(codec, name):
    import pyarrow as pa

    def sized(data):
        fastavro.schemaless_writer(out := io.BytesIO(), "bytes", data)
        return out.getvalue()

    data, empty = b"\2a\x0e", container([], "null")
    packed = pa.compress(data, name, asbytes=True) + (zlib.crc32(data).to_bytes(4) if name == "snappy" else b"")
    file = empty.replace(sized(b"null"), sized(codec.encode())) + b"\2" + sized(packed) + empty[-16:]
    assert decode({}, file) == [{"device": "a", "v": 7}]


def test_a_container_file_unpacks_within_the_limit():
    with pytest.raises(Reject, match=r"limits\.message_size"):
        decode({}, container([{"device": "a" * 6000, "v": 1}] * 2), limits={"message_size": 10_000})


@pytest.mark.parametrize(
    ("text", "said"), [("{", "not JSON"), ('{"type": "Gone"}', "Gone is not defined"), ("{}", "not an Avro")]
)
def test_a_wrong_schema_is_found_at_load(project, text, said):
    with pytest.raises(JobError, match=said):
        DecoderRig({"type": "avro", "schema": project.write("s.avsc", text)})


def test_from_kafka_by_prefix_and_by_header(project, built_in_kafka):
    topic, headers = built_in_kafka.topic(), []
    with schema_registry() as registry:
        topic.send(serialize(registry, READING, WRITTEN), b"\0\0\0\0\x63\0")
        topic.send(serialize(registry, SMALL, {"device": "a", "v": 2**62 + 1}, headers), headers=headers)
        process = {"script": "parser.py", "decode": {"type": "avro", "registry": registry.url}}
        job = project.job(source=topic.source(), process=process)
        assert "no schema with the id 99" in project.cli("run", job, status=3).stderr
    assert project.query("SELECT value FROM points WHERE name = 'level'") == [(21.3,)]
    assert project.query("SELECT count(*) FROM points WHERE name IN ('v', 'price')") == [(2,)]


def test_a_local_schema_after_the_source_has_removed_the_prefix(project, built_in_kafka, registry):
    topic = built_in_kafka.topic()
    topic.send(serialize(registry, SMALL, {"device": "a", "v": 7}))
    project.write("job/s.avsc", b"\xef\xbb\xbf" + json.dumps(SMALL).encode())
    process = {"script": "parser.py", "decode": {"type": "avro", "schema": "s.avsc"}}
    project.cli("run", project.job(source=topic.source(schema_registry=True), process=process))
    assert project.query("SELECT value FROM points WHERE name = 'v'") == [(7,)]


def test_the_script_runs_for_each_value_of_a_file(project):
    project.write("inbox/a.avro", container([{"device": "a", "v": number} for number in range(3)]))
    project.write("inbox/b.avro", container([{"device": "a", "v": 9}])[:-1])
    job = project.job(process={"script": "parser.py", "decode": "avro"})
    assert "cut short" in project.cli("run", job, status=3).stderr
    assert project.query("SELECT value FROM points WHERE name = 'v' ORDER BY time") == [(0,), (1,), (2,)]


@pytest.mark.slow
def test_under_serve_an_outage_is_unhealthy_and_costs_nothing(project, mqtt, registry):
    payload, answer = serialize(registry, SMALL, {"device": "a", "v": 7}), registry.routes["*"]
    registry.routes["*"] = Reply(status=503)
    process = {"script": "parser.py", "decode": {"type": "avro", "registry": registry.url}}
    job = project.job(source=mqtt.source(), process=process, samples="../samples")

    def waits(served):
        wait_for(lambda: "the decoder 'avro' needs" in served.get("/health/job").text, "the outage in its health", 90)

    served = Served(project)
    wait_for(lambda: "Listening to" in str(served.events()), "the subscription", 90)
    mqtt.send(payload)
    waits(served)
    assert served.stop() == 0
    waits(served := Served(project))
    registry.routes["*"] = answer
    wait_for(lambda: project.query("SELECT value FROM points WHERE name = 'v'") == [(7,)], "the point", 90)
    assert served.get("/health/job").status_code == 200
    assert project.query("SELECT count(*) FROM rejects") == [(0,)]

    with (shown := project.folder / "tap.txt").open("w") as file:
        project.spawn("tap", job, stdout=file)
    wait_for(lambda: mqtt.send(*[payload] * 50) or shown.read_text().count('{"device":"a","v":7}') > 200, "the tap", 90)
    assert served.stop() == 0


def test_decimals_reach_a_table_with_every_digit(project):
    schema = record("Price", price=logical("bytes", "decimal", precision=38, scale=9))
    fastavro.writer(file := io.BytesIO(), schema, [{"price": PRICE}])
    job = project.job("app.WriteRow('prices', input.Json)", process={"script": "parser.py", "decode": "avro"})
    assert str(PRICE) in project.cli("try", job, project.write("a.avro", file.getvalue()), "--format", "jsonl").stdout


def test_new_drafts_a_job_from_a_container_file(project):
    project.cli("new", "meters", "--from", project.write("a.avro", container([{"device": "a\n", "v": 7}])))
    project.cli("test")
    project.cli("run", "user_scripts/meters")
    assert project.query("SELECT value FROM points WHERE name = 'v'") == [(7,)]


@pytest.mark.parametrize(
    "kind",
    [
        logical("bytes", "decimal", precision=9, scale="2"),
        logical("bytes", "decimal", precision=9, scale=2.0),
        logical("int", "timestamp-millis"),
        logical("fixed", "uuid", size=8) | {"name": "Id"},
    ],
)
def test_a_wrongly_declared_logical_type_in_a_local_schema_is_refused(project, kind):
    fields = {"id": logical("string", "uuid"), "own": logical("string", "varchar")}
    schema = record("Wrong", **fields, price=["null", {"type": "array", "items": kind}])
    with pytest.raises(JobError, match=r"s\.avsc: in the field 'price', the logical type"):
        DecoderRig({"type": "avro", "schema": project.write("s.avsc", json.dumps(schema))})
