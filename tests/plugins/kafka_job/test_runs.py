"""Runs that read to the end and exit."""

import json

import pytest

from tests.support.http import Reply, web_server
from tests.support.servers import free_port


def numbered(*numbers):
    return [{"v": number} for number in numbers]


def values(project):
    return [value for (value,) in project.query("SELECT value FROM points ORDER BY value")]


def test_each_run_reads_only_what_is_new_on_every_partition(project, kafka):
    topic = kafka.topic(3)
    job = project.job(source=topic.source())
    topic.send_to_each({0: numbered(1, 2), 2: numbered(3)})
    project.cli("run", job)
    topic.send_to_each({0: numbered(4), 1: numbered(5)})
    project.cli("run", job)
    assert values(project) == [1, 2, 3, 4, 5]


def test_a_tombstone_is_counted_and_its_offset_committed(project, kafka):
    topic = kafka.topic()
    topic.send({"v": 1}, None, {"v": 2})
    job = project.job(source=topic.source(group=True))
    assert "skipped 1: tombstones" in project.cli("run", job).stderr
    assert (values(project), topic.committed()) == ([1, 2], 3)
    topic.send(None)
    project.cli("run", job)
    assert topic.committed() == 4


@pytest.mark.parametrize(("group_offset", "expected"), [(1, [0, 1, 2, 3]), (3, [0, 1, 3]), (99, [0, 1, 2, 3])])
def test_a_run_resumes_at_the_later_of_the_store_and_the_group(project, kafka, group_offset, expected):
    topic = kafka.topic()
    topic.send(*numbered(0, 1))
    project.cli("run", project.job(source=topic.source()))
    topic.send(*numbered(2, 3))
    topic.commit(group_offset)
    project.cli("run", project.job(source=topic.source(group=True)))
    assert (values(project), topic.committed()) == (expected, 4)


def test_latest_saves_its_starting_point_though_it_reads_nothing(project, kafka):
    topic = kafka.topic(2)
    topic.send(*numbered(1, 2))
    job = project.job(source=topic.source(offset_reset="latest"))
    project.cli("run", job)
    topic.send_to_each({0: numbered(3), 1: numbered(4)})
    project.cli("run", job)
    assert values(project) == [3, 4]


def test_latest_does_not_skip_what_the_group_has_yet_to_read(project, kafka):
    topic = kafka.topic()
    topic.send(*numbered(0, 1, 2))
    topic.commit(1)
    project.cli("run", project.job(source=topic.source(group=True, offset_reset="latest")))
    assert values(project) == [1, 2]


def test_last_n_ignores_offsets_and_replaces_what_it_reads_again(project, kafka):
    topic = kafka.topic(2)
    topic.send(*numbered(1, 2, 3, 4))
    topic.send({"v": 10}, partition=1)
    topic.commit(4)
    job = project.job(
        "app.WritePoint(f'v{input.Json[\"v\"]}', input.Json['v'])",
        source=topic.source(group=True, offset_reset="last_n", last_count=2),
    )
    project.cli("run", job)
    assert values(project) == [3, 4, 10]
    topic.send({"v": 5})
    assert [record["value"] for record in project.cli("run", job, "--dry-run", "--format=jsonl").records].count(4) == 1
    project.cli("run", job)
    assert (values(project), topic.committed()) == ([3, 4, 5, 10], 4)


def test_a_bad_message_is_a_reject_that_names_its_offset(project, kafka):
    topic = kafka.topic()
    topic.send({"v": 1}, b"{", {"v": 2})
    project.cli("run", project.job(source=topic.source()), status=3)
    assert values(project) == [1, 2]
    assert project.query("SELECT origin FROM rejects") == [(f"{topic.name}/0, offset 1",)]


def test_ignore_invalid_false_leaves_the_bad_message_uncommitted(project, kafka):
    topic = kafka.topic()
    topic.send({"v": 1}, None, {"w": 2}, {"v": 3})
    source = topic.source(group=True, ignore_invalid=False)
    result = project.cli("run", project.job("app.WritePoint('v', input.Json['v'])", source=source), status=1)
    assert "offset 2" in result.stderr
    assert (values(project), topic.committed()) == ([1], 2)
    project.cli("run", project.job(source=source))
    assert values(project) == [1, 2, 3]


def test_the_offset_stays_while_the_sink_answers_401(project, kafka):
    topic = kafka.topic()
    topic.send(*numbered(1))
    taken, allowed = [], [1]

    def write(asked):
        if len(taken) >= allowed[0]:
            return Reply({"error": "authorization failed"}, 401)
        taken.append(asked.body)
        return Reply(status=204)

    with web_server({"/write": write, "*": Reply(status=204)}) as sink:
        sinks = [{"type": "store"}, {"type": "influxdb", "url": sink.url, "database": "plant"}]
        job = project.job(source=topic.source(group=True), sinks=sinks, retry_for=0)
        project.cli("run", job)
        topic.send(*numbered(2, 3))
        for _ in range(2):
            assert "401" in project.cli("run", job, status=1).stderr
            assert (values(project), topic.committed()) == ([1, 2, 3], 1)
        allowed[0] = 3
        project.cli("run", job)
    assert (values(project), topic.committed(), len(taken)) == ([1, 2, 3], 3, 2)


def test_registry_framing_is_removed_or_else_named(project, kafka):
    topic = kafka.topic()
    topic.send(b'\0\0\0\0\7{"v":1}', {"v": 2})
    assert "schema_registry" in project.cli("run", project.job(source=topic.source()), "--dry-run", status=3).stderr
    project.cli("run", project.job(source=topic.source(schema_registry=True)))
    assert values(project) == [1, 2]


def test_a_script_sees_the_topic_key_headers_and_time(project, kafka):
    topic = kafka.topic()
    topic.send({}, key="pump-1", headers={"site": "Köln", "trace": b"\xff", "flag": None}, timestamp=1700000000123)
    topic.send({}, timestamp=1700000001000)
    script = "app.WritePoint(input.Topic, 1, entity=input.Key or 'none', tags=input.Headers)"
    first, second = project.cli(
        "run", project.job(script, source=topic.source()), "--dry-run", "--format=jsonl"
    ).records
    assert (first["name"], first["entity"], first["time"][:23]) == (topic.name, "pump-1", "2023-11-14T22:13:20.123")
    assert (first["tags"]["site"], first["tags"]["trace"]) == ("Köln", "\\xff")
    assert (second["entity"], second["tags"]) == ("none", {})


def test_a_time_stamp_in_the_wrong_unit_does_not_stop_the_run(project, built_in_kafka):
    topic = built_in_kafka.topic()
    topic.send({"v": 1}, timestamp=1700000000123456789)
    project.cli("run", project.job(source=topic.source()))
    assert values(project) == [1]


def test_lists_and_patterns_choose_the_topics(project, kafka):
    named = kafka.topic()
    named.send({"v": 1})
    for number, suffix in enumerate([".a", ".b", "-other"], 2):
        kafka.topic(name=named.name + suffix).send({"v": number})
    project.cli("run", project.job(source=named.source(topic=[named.name, rf"^{named.name}\."])))
    assert values(project) == [1, 2, 3]


def test_a_dry_run_starts_where_the_group_is_and_leaves_it_there(project, kafka):
    topic = kafka.topic()
    topic.send(*numbered(0, 1, 2))
    topic.commit(1)
    result = project.cli("run", project.job(source=topic.source(group=True)), "--dry-run", "--format=jsonl")
    assert ([record["value"] for record in result.records], topic.committed()) == ([1, 2], 1)


def test_a_full_refresh_reads_again_what_the_group_has_passed(project, kafka):
    topic = kafka.topic()
    topic.send(*numbered(1, 2))
    job = project.job(source=topic.source(group=True))
    project.cli("run", job)
    project.cli("run", job, "--full-refresh")
    assert values(project) == [1, 2]


def test_the_next_run_finishes_a_full_refresh_that_found_the_broker_down(project, built_in_kafka):
    topic = built_in_kafka.topic()
    topic.send(*numbered(1, 2))
    job = project.job(source=topic.source(group=True))
    project.cli("run", job)
    with built_in_kafka.down():
        hasty = project.job(source=topic.source(group=True, timeout=0.2))
        project.cli("run", hasty, "--full-refresh", status=1)
    project.cli("run", project.job(source=topic.source(group=True)))
    assert values(project) == [1, 2]


def test_an_unknown_topic_is_an_error_and_is_not_created(project, kafka):
    topic = kafka.topic()
    job = project.job(source=topic.source(topic=topic.name + "s"))
    for _ in range(2):
        assert f"no topic '{topic.name}s'. Did you mean '{topic.name}'?" in project.cli("run", job, status=1).stderr
    job = project.job(source=topic.source(topic="^nothing"))
    assert "no topic that matches '^nothing'" in project.cli("run", job, status=1).stderr


@pytest.mark.parametrize("listen", [False, True])
def test_an_unreachable_broker_is_an_error(project, listen):
    servers = f"127.0.0.1:{free_port()}"
    job = project.job(source={"type": "kafka", "servers": servers, "topic": "pumps", "timeout": 1, "listen": listen})
    assert f"Cannot reach Kafka at {servers}" in project.cli("run", job, status=1).stderr


def test_last_n_keeps_each_reading_of_one_millisecond_once(project, built_in_kafka):
    topic = built_in_kafka.topic()
    job = project.job(source=topic.source(offset_reset="last_n", last_count=3))
    for numbers in [(1, 2, 3), (4,)]:
        topic.send(*numbered(*numbers), timestamp=1700000000000)
        project.cli("run", job)
    assert values(project) == [1, 2, 3, 4]


@pytest.mark.slow
def test_a_full_refresh_is_refused_once_kafka_has_deleted_what_was_read(project, real_kafka):
    topic = real_kafka.topic()
    job = project.job(source=topic.source())
    topic.send(*numbered(1, 2, 3))
    project.cli("run", job)
    real_kafka.expire(topic.name, before=2)
    assert "deleted the first 2 offsets" in " ".join(project.cli("run", job, "--full-refresh", status=2).stderr.split())
    assert values(project) == [1, 2, 3]


def test_an_integer_and_a_fraction_reach_influxdb_across_a_restart(project, kafka, influx):
    topic = kafka.topic()
    job = project.job(source=topic.source(), sinks=[{"type": "influxdb", "url": influx.url, "database": influx.name}])
    for number, message in enumerate([{"c": 18, "d": 18.5}, {"c": 18.5, "d": 18}]):
        topic.send(message, timestamp=1700000000000 + number)
        project.cli("run", job)
    numbers = [value for row in influx.rows() for name, value in row.items() if name != "time" and value in (18, 18.5)]
    assert sorted(numbers) == [18, 18, 18.5, 18.5]


def test_network_commands_reach_atsd_unmodified(project, kafka):
    command = b'series  e:Pump-1 m:Flow=1.50 t:site="Hall 2" ms:1700000000000'
    topic = kafka.topic()
    topic.send(command)
    received = []

    def accept(asked):
        received.append(asked.body)
        return {"fail": 0, "success": 1, "total": 1}

    with web_server({"/api/v1/command": accept}) as atsd:
        sinks = [{"type": "atsd", "url": atsd.url}]
        project.cli("run", project.job(source=topic.source(), process={"type": "commands"}, sinks=sinks))
    assert b"".join(received).strip() == command


@pytest.mark.parametrize("case", ["manual-20-kafka-sample", "docs-12-kafka-json", "docs-13-kafka-network"])
def test_the_manuals_messages_give_the_manuals_commands(project, built_in_kafka, shared, case):
    folder = shared / "cases/mapping" / case
    settings = json.loads((folder / "settings.json").read_text())
    process = (
        {"type": "commands"}
        if settings.pop("message_format", "") == "network"
        else {"type": "mapping", "mappings": [settings]}
    )
    topic = built_in_kafka.topic()
    topic.send(next(folder.glob("input.*")).read_bytes())
    result = project.cli("run", project.job(source=topic.source(), process=process), "--dry-run", "--format=commands")
    assert sorted(result.stdout.split()) == sorted((folder / "expected.txt").read_text().split())
