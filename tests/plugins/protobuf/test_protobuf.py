"""Payloads come from protoc's classes and Confluent's serializer. The registry is a stand-in."""

import json
import struct
import subprocess
import sys
from base64 import b64encode
from decimal import Decimal
from importlib import import_module
from pathlib import Path

import pytest
from confluent_kafka.schema_registry import header_schema_id_serializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from pointsmith import JobError, Message, Reject
from pointsmith.testing.contracts import DecoderContract, DecoderRig
from tests.support.decoders import schema_registry
from tests.support.http import web_server
from tests.support.listeners import Listener
from tests.support.mqtt import mqtt as mqtt

FILES = {
    "acme_site.proto": "message Site { string name = 1; Site parent = 2; }",
    "acme_meter.proto": """
        import "acme_site.proto";
        import "google/protobuf/timestamp.proto";
        import "google/protobuf/duration.proto";
        import "google/protobuf/wrappers.proto";
        import "google/protobuf/struct.proto";
        message Other { string note = 99; message Inner { sint32 v = 1; } }
        message Reading {
          enum Mode { OFF = 0; ON = 1; }
          uint64 count = 1; int64 low = 2; float level = 3; double zero = 4; optional double absent = 5;
          Mode mode = 6; bytes raw = 7; repeated float parts = 8; map<int32, Site> sites = 9;
          google.protobuf.Timestamp at = 10; google.protobuf.Duration took = 11;
          google.protobuf.Int64Value wrapped = 12; google.protobuf.Struct extra = 13;
          oneof choice { bool flag = 14; string word = 15; }
        }""",
}
READ = {
    "count": 2**64 - 1,
    "low": -(2**63),
    "level": 21.3,
    "zero": 0.0,
    "mode": "ON",
    "raw": "/wA=",
    "parts": [0.1],
    "sites": {"3": {"name": "a", "parent": {"name": "b"}}},
    "at": "2025-03-14T08:00:00.000000007Z",
    "took": Decimal("1.000000001"),
    "wrapped": 0,
    "extra": {"a": [1.5, None]},
    "flag": False,
}


@pytest.fixture(scope="module")
def meter(tmp_path_factory):
    folder = tmp_path_factory.mktemp("proto")
    for name, text in FILES.items():
        (folder / name).write_text(f'syntax = "proto3"; package acme; {text}')
    options = ["-I.", "--python_out=.", "--include_imports", "--descriptor_set_out=meter.desc"]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *options, *FILES], cwd=folder, check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        return import_module("acme_meter_pb2")


@pytest.fixture
def reading(meter):
    same = {name: READ[name] for name in ("count", "low", "level", "mode", "parts", "flag")}
    times = {"at": {"seconds": 1741939200, "nanos": 7}, "took": {"seconds": 1, "nanos": 1}}
    message = meter.Reading(**same, **times, raw=b"\xff\0", sites={3: READ["sites"]["3"]}, wrapped={"value": 0})
    message.extra.update(READ["extra"])
    return message


@pytest.fixture
def local(meter):
    return {"type": "protobuf", "descriptor": Path(meter.__file__).with_name("meter.desc"), "message": "acme.Reading"}


def serialize(registry, message, headers=None):
    conf = {} if headers is None else {"schema.id.serializer": header_schema_id_serializer}
    context = SerializationContext("meters", MessageField.VALUE, headers)
    return ProtobufSerializer(type(message), registry.client, conf)(message, context)


class TestContract(DecoderContract):
    @pytest.fixture
    def decode(self, local):
        return local

    @pytest.fixture
    def messages(self, reading):
        return [Message(payload=reading.SerializeToString(deterministic=True))]


def test_a_local_descriptor_with_or_without_a_prefix(local, reading):
    rig, data = DecoderRig(local), reading.SerializeToString()
    for prefix in b"", b"\0", b"\2\2", b"\0\0\0\0\7\0", b"\0\0\0\0\7\2\2":
        assert rig.decode(Message(payload=prefix + data)) == READ


def test_a_registry_with_references_and_both_forms(meter, reading):
    with schema_registry() as registry:
        rig, headers = DecoderRig({"type": "protobuf", "registry": registry.url}), []
        assert rig.decode(Message(payload=serialize(registry, reading))) == READ
        assert rig.decode(Message(payload=serialize(registry, meter.Other(note="n")))) == {"note": "n"}
        payload = serialize(registry, meter.Other.Inner(v=-1), headers)
        assert rig.decode(Message(payload=payload, headers={name: value.hex() for name, value in headers})) == {"v": -1}
        with pytest.raises(Reject, match=r"names the type \[5\]"):
            rig.decode(Message(payload=serialize(registry, reading)[:5] + b"\2\x0a"))
        with pytest.raises(Reject, match="Use the decoder 'protobuf'"):
            DecoderRig({"type": "avro", "registry": registry.url}).decode(Message(payload=serialize(registry, reading)))


def test_a_cut_or_foreign_message_is_rejected(local, meter, reading):
    rig = DecoderRig(local)
    with pytest.raises(Reject, match="cut short"):
        rig.decode(Message(payload=reading.SerializeToString()[:-1]))
    with pytest.raises(Reject, match="another type"):
        rig.decode(Message(payload=meter.Other(note="n").SerializeToString()))


def test_a_field_that_was_sent_as_another_type_is_not_read_as_zero(local):
    rig, count = DecoderRig(local), b"\x08\x01"
    assert rig.decode(Message(payload=count + b"\xa0\x06\x01"))["count"] == 1  # With a new field, number 100.
    with pytest.raises(Reject, match=r"acme\.Reading\.level was sent as another type"):
        rig.decode(Message(payload=count + b"\x19" + struct.pack("<d", 21.3)))


def test_wrong_settings_are_found_at_load(local, meter):
    for change, said in [
        ({"message": "acme.Readng"}, "Did you mean 'acme.Reading'"),
        ({"message": None}, "Name the messages' type"),
        ({"descriptor": local["descriptor"].with_name("acme_site.proto")}, "protoc --include_imports"),
    ]:
        with pytest.raises(JobError, match=said):
            DecoderRig(local | change)


def test_a_sample_is_decoded_in_the_sandbox_and_keeps_its_schema(project, reading):
    with schema_registry() as registry:
        process = {"script": "parser.py", "decode": {"type": "protobuf", "registry": registry.url}}
        job = project.job(process=process, samples="../samples")
        project.write("samples/one.bin", serialize(registry, reading))
        project.cli("test", job, "--update")
    project.cli("test", job)
    assert f'"value":{2**64 - 1}' in (project.folder / "samples/one.expected.jsonl").read_text().replace(" ", "")


def test_the_types_that_a_registry_takes_as_known():
    """Confluent's serializer lists no reference for these."""
    from confluent_kafka.schema_registry.confluent.types.decimal_pb2 import Decimal as Packed
    from google.protobuf.descriptor_pb2 import FileDescriptorProto

    imports = ["confluent/meta.proto", "confluent/type/decimal.proto"]
    field = {"name": "price", "number": 1, "type": "TYPE_MESSAGE", "type_name": ".confluent.type.Decimal"}
    file = FileDescriptorProto(dependency=imports, syntax="proto3", message_type=[{"name": "Bill", "field": [field]}])
    price = Packed(value=(-(10**30) - 1).to_bytes(14, signed=True), scale=2).SerializeToString()
    with web_server({"*": {"schemaType": "PROTOBUF", "schema": b64encode(file.SerializeToString()).decode()}}) as web:
        message = Message(payload=b"\0\0\0\0\1\0\n" + bytes([len(price)]) + price)
        data = DecoderRig({"type": "protobuf", "registry": web.url}).decode(message)
    assert data == {"price": Decimal("-1" + "0" * 28 + ".01")}


def test_clearing_an_mqtt_topic_stores_no_zeros(project, mqtt, local, reading):
    process = {"script": "parser.py", "decode": json.loads(json.dumps(local, default=str))}
    job = project.job("app.WritePoint('v', 1)", source=mqtt.source(), process=process)
    listener = Listener(project, job).until_said()
    mqtt.send(b"", retain=True)
    mqtt.send(reading.SerializeToString())
    listener.until_stored(1).stop()
    assert listener.values() == [1]
    assert "skipped 1: empty messages" in listener.log
