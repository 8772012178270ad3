import json
from contextlib import closing

import pytest

from pointsmith import PointsmithError, Publication, Records, Unavailable
from pointsmith.jobs.loader import load_job
from tests.support.listeners import Listener
from tests.support.mqtt import USER, Mosquitto


def send(sink, *messages):
    return [(refusal.record.topic, refusal.reason) for refusal in sink.write(Records.of(messages))]


def send_twice_if_need_be(sink, *messages):
    """Debian's Mosquitto hangs up after a refusal if its queues have no limit."""
    try:
        return send(sink, *messages)
    except Unavailable:
        return send(sink, *messages)


def built(project, block, **settings):
    return closing(load_job(project.job(sinks=[block], **settings)).sinks["mqtt"])


def test_messages_and_points_reach_a_subscriber(project, mqtt):
    read = mqtt.reader("out/#")
    project.write_lines("inbox/a.jsonl", [{"v": 1}])
    script = 'app.ProcessJson()\napp.Publish("out/alarm", {"on": True}, retain=True, headers={"site": "é"})'
    job = project.job(script, sinks=[mqtt.sink(format="jsonl", topic="out/${entity}/${name}")])
    assert "1 point, 1 outgoing message written" in project.cli("run", job).stderr
    point, alarm = read()
    assert (point.topic, json.loads(point.payload)["value"], point.retain) == ("out/job/v", 1, False)
    assert (alarm.topic, alarm.payload, alarm.retain, alarm.qos) == ("out/alarm", b'{"on":true}', True, 1)
    headers = dict(alarm.properties.UserProperty)
    assert (headers["site"], len(headers["pointsmith-id"])) == ("é", 32)


@pytest.mark.parametrize("settings", [{}, {"protocol": "3.1.1"}, {"websocket": "/mqtt"}])
def test_the_order_holds_and_a_restart_between_commits_is_no_outage(project, tmp_path, settings):
    with closing(Mosquitto(tmp_path / "broker", websockets="websocket" in settings)) as broker:
        read, port = broker.reader("out"), broker.websocket_port if "websocket" in settings else broker.port
        payloads = [b"%d" % number for number in range(100)] + [b"x" * 300_000]
        messages = [Publication(topic="out", payload=payload) for payload in payloads]
        with built(project, broker.sink(port=port, **settings)) as sink:
            assert send(sink, *messages[:50]) == []
            with broker.down():
                pass
            assert send(sink, *messages[50:]) == []
        assert [message.payload for message in read()] == payloads


def test_what_the_broker_would_hang_up_at_or_refuses_costs_only_itself(project, tmp_path):
    with closing(Mosquitto(tmp_path / "broker", settings=["max_packet_size 2000"])) as broker:
        read = broker.reader("out")
        with built(project, broker.sink(), source=broker.source()) as sink:
            refused = send_twice_if_need_be(
                sink,
                Publication(topic="large", payload=b"x" * 2000),
                Publication(topic="header", payload=b"", headers={"a": "b\n"}),
                Publication(topic="$SYS/broker/uptime", payload=b""),
                Publication(topic="a/" * 300, payload=b""),
                Publication(topic="plant/own", payload=b""),
                Publication(topic="out", payload=b"fine"),
            )
        assert [message.payload for message in read()] == [b"fine"]
    words = {"large": "at most 2,000", "header": "character", "$SYS/broker/uptime": "may not publish"}
    words |= {"a/" * 300: "levels", "plant/own": "its own output"}
    assert {topic: words[topic] in reason for topic, reason in refused} == dict.fromkeys(words, True)


@pytest.mark.parametrize(
    ("script", "sink", "words"),
    [
        ('app.Publish(f"plant/{input.Topic}/clean", 1)', {}, "its own output"),
        ("app.ProcessJson()", {"format": "jsonl", "topic": "plant/${name}"}, "its own output"),
        ('app.Publish("plant/a", 1)', {"port": 1884}, None),
        ('app.Publish("plant/a", 1)', {"only": {"topics": "out/#"}}, None),
        ('app.Publish("out/" + input.Topic, 1)', {}, None),
        ("pass", {"client_id": "loader"}, "disconnect each other"),
        ("pass", {"format": "jsonl"}, "go together"),
        ("pass", {"format": "jsonl", "topic": "out/#"}, "wildcard"),
        ("pass", {"only": {"names": "a"}}, "Give it a `format`"),
    ],
)
def test_a_job_that_feeds_itself_or_cannot_work_is_refused(project, script, sink, words):
    source = {"type": "mqtt", "host": "localhost", "topic": "plant/#", "client_id": "loader"}
    job = project.job(script, source=source, sinks=[{"type": "mqtt", "host": "127.0.0.1"} | sink])
    assert (words or "") in " ".join(project.cli("check", job, status=2 if words else 0).stderr.split())


def test_a_check_signs_in(project, mqtt):
    with built(project, mqtt.sink()) as sink:
        assert "signed in" in sink.check()
    files = mqtt.certificates
    tls = {"ca_file": str(files.ca), "cert_file": str(files.client_cert), "key_file": str(files.client_key)}
    wrong = mqtt.sink(port=mqtt.secure_port, tls=tls, username=USER, password="not-the-phrase")
    with built(project, wrong) as sink, pytest.raises(PointsmithError, match="Check `username` and `password`"):
        sink.check()


@pytest.mark.slow
def test_a_listener_publishes_what_came_while_the_other_broker_was_down(project, mqtt, tmp_path):
    with closing(Mosquitto(tmp_path / "other")) as other:
        read, script = other.reader("plant/#"), "app.ProcessJson()\napp.Publish(input.Topic, input.Json)"
        job = project.job(script, source=mqtt.source(), sinks=[{"type": "store"}, other.sink()])
        listener = Listener(project, job).until_said()
        with other.down():
            mqtt.send({"v": 1}, {"v": 2})
            listener.until_said("is not available").until_stored(2)
        listener.until_said("is working again").stop()
        assert [message.payload for message in read()] == [b'{"v":1}', b'{"v":2}']
