"""Compressed and Latin-1 payloads, from both kinds of broker."""

import gzip

import pyarrow as pa
import pytest

from tests.support.kafka import built_in_kafka, real_kafka  # noqa: F401
from tests.support.listeners import Listener
from tests.support.mqtt import mqtt  # noqa: F401


@pytest.fixture(params=["mqtt", "built_in_kafka", pytest.param("real_kafka", marks=pytest.mark.slow)])
def load(request, project):
    """Sends the payloads, and returns the points. A second run shows that none comes again."""
    broker = request.getfixturevalue(request.param)
    channel, own = (broker, {}) if request.param == "mqtt" else (broker.topic(), {"listen": True})

    def run(payloads, script, *, count, status=0, decode="json", **settings):
        process = {"script": "parser.py", "decode": decode}
        job = project.job(script, source=channel.source(**own, **settings), process=process)
        listener = Listener(project, job).until_said()
        channel.send(*payloads)
        listener.until_stored(count, seconds=30).stop(status)
        channel.send(payloads[-1])
        Listener(project, job).until_said().until_stored(count + 1, seconds=30).stop()
        return [value for (value,) in project.query("SELECT coalesce(text, value::INT::TEXT) FROM points")][:-1]

    return run


def test_payloads_are_unpacked_and_recoded_and_a_damaged_one_is_a_reject(load, project):
    text = '{"v":"Köln"}'.encode("latin-1")
    large = gzip.compress(b'{"v":"large"}' + b" " * 9 * 2**20)  # It splits the batch.
    payloads = [gzip.compress(text)[:-4], text, large, gzip.compress(text), pa.compress(text, "zstd", asbytes=True)]
    stored = load(payloads, "app.ProcessJson()", count=4, status=3, encoding="latin-1")
    assert stored == ["Köln", "large", "Köln", "Köln"]
    assert project.query("SELECT count(*) FROM rejects") == [(1,)]


def test_a_job_that_decodes_bytes_gets_them_as_they_came(load):
    payload = gzip.compress(b"x" * 1000)
    assert load([payload], 'app.WritePoint("size", len(input.Bytes))', count=1, decode="bytes") == [str(len(payload))]


def test_headers_of_one_name_are_all_kept_and_a_credential_stays_hidden():
    from confluent_kafka import Message

    from pointsmith.journal.messages import without_credentials
    from pointsmith_plugins.kafka_job.cursor import Cursor, Fetched
    from pointsmith_plugins.kafka_job.positions import Partition, Position
    from pointsmith_plugins.kafka_job.settings import KafkaSettings
    from pointsmith_plugins.mqtt_job.packets import read_publish

    pairs = [("hop", b"a"), ("key", b"1"), ("hop", b"b"), ("key", b"2"), ("hop", b"c")]
    hops = {"hop[0]": "a", "hop[1]": "b", "hop": "c"}
    block = b"".join(b"\x26\x00\x03%s\x00\x01%s" % (name.encode(), value) for name, value in pairs)
    from_mqtt = read_publish(0, b"\x00\x01t%c%s{}" % (len(block), block), is_version_5=True).headers
    fetched = Fetched([Message("t", 0, 0, None, b"{}", headers=pairs)])
    cursor = Cursor(Partition("t", 0), Position("", 0, 0), 1)
    batch = cursor.take(fetched, KafkaSettings(servers="127.0.0.1:9092", topic="t"), None)
    assert from_mqtt == batch.headers[0] == hops | {"key[0]": "1", "key": "2"}
    assert without_credentials(batch).headers == [hops]
