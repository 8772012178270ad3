import threading
from contextlib import closing

import pytest

from pointsmith import PointsmithError
from pointsmith.jobs.loader import load_job
from pointsmith_plugins.mqtt_job.filters import overlap, widest
from tests.support.http import Reply, web_server
from tests.support.listeners import Listener
from tests.support.mqtt import PASSWORD, USER, Mosquitto
from tests.support.servers import free_port

slow = pytest.mark.slow
both_protocols = pytest.mark.parametrize("protocol", [5, pytest.param("3.1.1", marks=slow)])


@both_protocols
def test_a_flood_of_bad_messages_is_acknowledged_and_the_point_arrives(project, mqtt, protocol):
    """With 3.1.1 the broker's window is 20."""
    job = project.job(source=mqtt.source(protocol=protocol))
    listener = Listener(project, job).until_said()
    mqtt.send(*[b"offline"] * 1500, {"v": 1})
    listener.until_stored(1).stop(status=3)
    mqtt.send({"v": 2})
    Listener(project, job).until_stored(2).stop()
    assert (listener.values(), project.query("SELECT count(*) FROM rejects")) == ([1, 2], [(1500,)])


@both_protocols
def test_a_sink_that_is_down_gets_its_records_from_the_next_run(project, mqtt, protocol):
    up, taken = threading.Event(), []

    def write(asked):
        if not up.is_set():
            return Reply(status=503)
        taken.extend(asked.body.splitlines())
        return Reply(status=204)

    with web_server({"/write": write, "*": Reply(status=204)}) as sink:
        sinks = [{"type": "store"}, {"type": "influxdb", "url": sink.url, "database": "plant"}]
        job = project.job(source=mqtt.source(protocol=protocol), sinks=sinks)
        listener = Listener(project, job).until_said()
        mqtt.send({"v": 1}, {"v": 2})
        listener.until_said("is not available").until_stored(2).kill()
        up.set()
        Listener(project, job).until_said().stop()
    assert (listener.values(), len(taken)) == ([1, 2], 2)


@slow
@both_protocols
def test_kills_in_a_backlog_lose_nothing(project, mqtt, protocol):
    job = project.job(source=mqtt.source(protocol=protocol), batch_size=20)
    Listener(project, job).until_said().stop()
    mqtt.send(*({"v": number} for number in range(300)))
    for stored in (1, 60, 120):
        Listener(project, job).until_stored(stored).kill()
    listener = Listener(project, job).until_said()
    listener.until(lambda: 299 in listener.values(), "the last point").stop()
    assert set(listener.values()) == set(range(300))


@slow
@both_protocols
def test_a_retained_message_gives_no_copies_across_restarts(project, mqtt, protocol):
    job = project.job(source=mqtt.source(protocol=protocol))
    for restart in range(3):
        listener = Listener(project, job).until_said()
        if not restart:
            mqtt.send({"v": 4}, retain=True)
        mqtt.send({"v": 10 + restart})
        listener.until_stored(2 + restart).stop()
    assert listener.values() == [4, 10, 11, 12]
    assert "skipped 1: retained messages" in listener.log


def test_a_script_sees_topic_mark_and_headers_through_a_broker_restart(project, mqtt):
    mqtt.send({"v": 1}, topic="plant/a/flow", retain=True)
    script = "app.WritePoint(input.Topic, input.Json['v'], tags={'old': input.Retained, **input.Headers})"
    source = mqtt.source(topic=["plant/+/flow", "yard/#"], retained="mark")
    listener = Listener(project, project.job(script, source=source)).until_said().until_stored(1)
    mqtt.send(b"", topic="plant/a/flow", retain=True)
    mqtt.send({"v": 9}, topic="plant/a/other")
    with mqtt.down():
        listener.until_said("Trying again")
    mqtt.send({"v": 2}, topic="yard/gate/1", headers={"site": "north"})
    listener.until(lambda: 2 in listener.values(), "the second point").stop()
    assert project.query("SELECT DISTINCT name, tags->>'old', tags->>'site' FROM points ORDER BY 1") == [
        ("plant/a/flow", "true", None),
        ("yard/gate/1", "false", "north"),
    ]


@slow
def test_hosts_share_a_subscription_and_a_dry_run_takes_nothing_from_them(project, mqtt):
    job = project.job(source=mqtt.source(topic="$share/hosts/plant/#"))
    first, second = Listener(project, job), Listener(project, job, store="second.duckdb")
    first.until_said(), second.until_said()
    dry = Listener(project, job, "--dry-run", "--format=jsonl").until_said()
    mqtt.send(*({"v": number} for number in range(20)))
    first.until(lambda: first.stored() + second.stored() >= 20, "all points")
    dry.until_said('"point"', times=20)
    assert sorted(first.values() + second.values()) == list(range(20))
    assert 0 < first.stored() < 20


@slow
def test_a_filter_that_left_the_job_leaves_the_session(project, mqtt):
    Listener(project, project.job(source=mqtt.source(topic=["old", "plant/#"]))).until_said().stop()
    listener = Listener(project, project.job(source=mqtt.source())).until_said()
    mqtt.send({"v": 1}, topic="old")
    mqtt.send({"v": 2})
    listener.until_stored(1).stop()
    assert listener.values() == [2]


def test_each_message_of_a_burst_has_its_own_time(project, mqtt):
    listener = Listener(project, project.job(source=mqtt.source(), on_duplicate="replace")).until_said()
    mqtt.send(*({"v": number} for number in range(100)))
    listener.until(lambda: 99 in listener.values(), "the last point").stop()
    assert project.query("SELECT value FROM points ORDER BY time") == [(number,) for number in range(100)]


def test_a_byte_order_mark_in_a_property_does_not_block_the_session(project, mqtt):
    job = project.job("app.WritePoint('v', input.Headers['site'])", source=mqtt.source())
    listener = Listener(project, job).until_said()
    mqtt.send({}, headers={"site": "\ufeffKöln"})
    listener.until_stored(1, seconds=20).stop()
    assert project.query("SELECT text FROM points") == [("\ufeffKöln",)]


FILTERS = ["tele/+/SENSOR", "+/events/rpc", "zigbee2mqtt/+", "+/status/+", "tele/#", "+/+"]


@both_protocols
def test_filters_that_overlap_give_no_copies(project, mqtt, protocol):
    listener = Listener(project, project.job(source=mqtt.source(topic=FILTERS, protocol=protocol))).until_said()
    for number, topic in enumerate(["tele/a/SENSOR", "shelly/events/rpc", "shelly/status/0"]):
        mqtt.send({"v": number}, topic=topic)
    listener.until_stored(3)
    assert "both take" not in listener.log
    for number, topic in enumerate(["tele/events/rpc", "zigbee2mqtt/lamp", "a/b"], 3):
        mqtt.send({"v": number}, topic=topic)
    listener.until(lambda: 5 in listener.values(), "the last point").stop()
    assert listener.values() == list(range(6))
    assert listener.log.count("both take") == (protocol != 5)


@slow
def test_a_new_filter_does_not_turn_what_was_queued_for_an_old_one_into_copies(project, mqtt):
    Listener(project, project.job(source=mqtt.source(topic=["plant/+", "+/gate"]))).until_said().stop()
    mqtt.send({"v": 1}, topic="yard/gate")
    listener = Listener(project, project.job(source=mqtt.source(topic=["yard/+", "plant/+", "+/gate"]))).until_said()
    mqtt.send({"v": 2}, topic="yard/gate")
    mqtt.send({"v": 3})
    listener.until(lambda: 3 in listener.values(), "the last point").stop()
    assert listener.values() == [1, 2, 3]


def test_a_check_leaves_the_jobs_session_and_its_messages_alone(project, mqtt):
    job = project.job(source=mqtt.source(client_id="loader", topic="$share/hosts/plant/#"))
    listener = Listener(project, job).until_said()
    assert "accepts a subscription to plant/#" in load_job(job).source.check()
    mqtt.send({"v": 1}, {"v": 2})
    listener.until_stored(2).stop()
    assert mqtt.log.count(" as loader ") == 1
    with pytest.raises(PointsmithError, match="Check `username` and `password`"):
        load_job(project.job(source=secure(mqtt, password="not-the-phrase"))).source.check()


def test_over_websockets(project, tmp_path):
    with closing(Mosquitto(tmp_path / "broker", websockets=True)) as broker:
        job = project.job(source=broker.source(port=broker.websocket_port, websocket="/mqtt"))
        listener = Listener(project, job).until_said()
        broker.send(*({"v": number} for number in range(300)))
        broker.send({"v": 300, "padding": " " * 70_000})
        listener.until(lambda: 300 in listener.values(), "the last point").stop()
        assert project.query("SELECT value FROM points WHERE name = 'v' ORDER BY 1") == [(n,) for n in range(301)]
        job = project.job(source=broker.source(websocket="/mqtt"))
        assert "`websocket`" in project.cli("run", job, status=1).stderr


@pytest.mark.parametrize(
    ("first", "second", "both", "kept"),
    [
        ("a/#", "a", "a", 1),
        ("a/#", "a/#", "a/#", 1),
        ("#", "+/b/#", "+/b/#", 1),
        ("a/+/#", "+/b", "a/b", 2),
        ("a/+/#", "a", None, 2),
        ("a/+", "a/b/c", None, 2),
        ("a/b", "a/c", None, 2),
        ("#", "$SYS/#", None, 2),
        ("$share/g/a/#", "$share/g/a/b", "a/b", 1),
        ("$share/g/a/#", "a/b", "a/b", 2),
    ],
)
def test_what_two_filters_both_take(first, second, both, kept):
    assert overlap(first, second) == overlap(second, first) == both
    assert widest([first, second]) == [first, second][:kept]


def secure(mqtt, **settings):
    files = mqtt.certificates
    tls = {"ca_file": str(files.ca), "cert_file": str(files.client_cert), "key_file": str(files.client_key)}
    return mqtt.source(port=mqtt.secure_port, tls=tls, username=USER, password=PASSWORD) | settings


@slow
def test_tls_and_a_password(project, mqtt):
    listener = Listener(project, project.job(source=secure(mqtt))).until_said()
    mqtt.send({"v": 1})
    listener.until_stored(1).stop()
    assert listener.values() == [1]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"password": "not-the-phrase"}, "Check `username` and `password`"),
        ({"password": "not-the-phrase", "protocol": "3.1.1"}, "Check `username` and `password`"),
        ({"tls": {}}, "certificate verify failed"),
        ({"tls": None}, "whether it needs `tls`"),
        ({"port": None}, "Cannot reach the MQTT broker"),
    ],
)
def test_a_first_connection_that_fails_is_an_error(project, mqtt, settings, words):
    source = secure(mqtt, **settings)
    source["port"] = source["port"] or free_port()
    error = project.cli("run", project.job(source=source), status=1).stderr
    assert words in error
    assert "not-the-phrase" not in error


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"topic": "plant/#/flow"}, "not a topic filter"),
        ({"topic": "plant/pump+"}, "not a topic filter"),
        ({"topic": "$share/hosts"}, "$share/GROUP/FILTER"),
        ({"host": "mqtt://localhost:1883"}, "the name alone"),
        ({"password": "a-phrase"}, "needs `username`"),
    ],
)
def test_wrong_settings_are_explained(project, settings, words):
    job = project.job(source={"type": "mqtt", "host": "localhost", "topic": "a"} | settings)
    assert words in project.cli("check", job, status=2).stderr


@pytest.mark.parametrize("script", ['app.State["n"] = 1', 'app.ReadPoint("v")'])
def test_state_with_a_shared_subscription_is_refused_unless_it_is_for_each_host(project, script):
    source = {"type": "mqtt", "host": "127.0.0.1", "topic": ["alarms", "$share/hosts/plant/#"]}
    assert "state_per_host: true" in project.cli("check", project.job(script, source=source), status=2).stderr
    project.cli("check", project.job(script, source=source | {"state_per_host": True}))
    project.cli("check", project.job(source=source))
