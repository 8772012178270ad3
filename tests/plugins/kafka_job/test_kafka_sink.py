from contextlib import closing

import pytest
from confluent_kafka.admin import NewTopic

from pointsmith import PointsmithError, Publication, Records
from pointsmith.jobs.loader import load_job
from tests.support.kafka import USER, Topic


def built(project, block):
    return closing(load_job(project.job(sinks=[block])).sinks["kafka"])


def test_messages_have_keys_headers_and_ids_and_bad_ones_are_rejects(project, kafka):
    topic = kafka.topic()
    script = 'app.ProcessJson()\napp.Publish(input.Json["to"], "x" * input.Json["size"], key=7, headers={"site": "é"})'
    sent = [(topic.name, 1), ("no/such", 1), (topic.name, 2_000_000), (topic.name, 2)]
    project.write_lines("inbox/a.jsonl", [{"to": to, "size": size} for to, size in sent])
    only = {"kinds": ["message", "point"], "names": "size"}
    project.cli(
        "run", project.job(script, sinks=[topic.sink(format="commands", topic=topic.name, only=only)]), status=3
    )
    messages = topic.read()
    published = [message for message in messages if message.key() == b"7"]
    assert [message.value() for message in published] == [b"x", b"xx"]
    assert dict(published[0].headers())["site"] == "é".encode()
    assert [message.value().rpartition(b"=")[2] for message in messages if message.key() == b"job"] == [
        b"1",
        b"1",
        b"2000000",
        b"2",
    ]
    assert len({dict(message.headers())["pointsmith-id"] for message in messages}) == 6
    (name,), (size,) = project.query("SELECT reason FROM rejects ORDER BY origin")
    assert ("cannot name a Kafka topic" in name, "is larger than" in size) == (True, True)


@pytest.mark.slow
def test_a_message_that_the_broker_refuses_does_not_cost_those_sent_with_it(project, real_kafka):
    config = {"cleanup.policy": "compact", "max.message.bytes": "5000"}
    real_kafka.admin.create_topics([NewTopic("compacted", 1, config=config)])["compacted"].result()
    topic = Topic(real_kafka, "compacted")
    parts = [(b"a", b"1"), (None, b"2"), (b"c", b"3" * 6000), (b"d", b"4")]
    with built(project, topic.sink(timeout=30)) as sink:
        refusals = sink.write(Records.of(Publication(topic=topic.name, key=key, payload=data) for key, data in parts))
    assert [refusal.record.key for refusal in refusals] == [None, b"c"]
    assert sorted(message.value() for message in topic.read()) == [b"1", b"4"]


@pytest.mark.slow
def test_a_check_signs_in_and_names_a_wrong_password(project, real_kafka):
    with built(project, {"type": "kafka", "servers": real_kafka.servers}) as sink:
        assert "Brokers: 1" in sink.check()
    block = {"type": "kafka", "servers": real_kafka.sasl_servers, "tls": {"ca_file": str(real_kafka.certificates.ca)}}
    block["sasl"] = {"username": USER, "password": "not-the-phrase"}
    with built(project, block) as sink, pytest.raises(PointsmithError, match="refused the sign-in"):
        sink.begin()


@pytest.mark.parametrize(
    ("script", "sink", "words"),
    [
        ('app.Publish("plant.clean", 1)', {}, "its own output"),
        ("pass", {"format": "jsonl", "topic": "plant.${name}"}, "its own output"),
        ('app.Publish("plant.clean", 1)', {"servers": "localhost:9093"}, None),
        ("pass", {"properties": {"acks": 1}}, "always idempotent"),
        ("pass", {"format": "jsonl", "topic": "a/b"}, "cannot name a Kafka topic"),
    ],
)
def test_a_job_that_feeds_itself_or_cannot_work_is_refused(project, script, sink, words):
    source = {"type": "kafka", "servers": "localhost", "topic": "^plant"}
    job = project.job(script, source=source, sinks=[{"type": "kafka", "servers": "127.0.0.1:9092"} | sink])
    assert (words or "") in " ".join(project.cli("check", job, status=2 if words else 0).stderr.split())
