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
