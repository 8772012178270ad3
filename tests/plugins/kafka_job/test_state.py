"""State stays in one host's store, so a group must not split its messages unasked."""

import threading
from contextlib import closing

import pytest
from confluent_kafka import Consumer

from pointsmith import library
from pointsmith.store.database import Store
from tests.support.kafka import QUICK_GROUP
from tests.support.listeners import Listener

COUNT = 'app.State["n"] = app.State.get("n", 0) + 1\napp.WritePoint("n", app.State["n"])'


def counts(project):
    return [value for (value,) in project.query("SELECT value FROM points ORDER BY value")]


def test_a_second_host_is_refused_and_the_first_counts_everything(project, kafka):
    topic = kafka.topic(2)
    job = project.job(COUNT, source=topic.source(group=True, listen=True))
    first = Listener(project, job).until_said().until(lambda: topic.committed() is not None, "the first commit")
    second = Listener(project, job, store="second.duckdb")
    assert second.process.wait(30) == 1
    assert "state_per_host: true" in second.log
    topic.send_to_each({0: [{}, {}], 1: [{}]})
    first.until_stored(3).stop()
    assert first.values() == [1, 2, 3]


@pytest.mark.slow
def test_hosts_that_take_turns_are_refused_until_one_reads_everything(project, real_kafka):
    topic = real_kafka.topic()
    job = project.job(COUNT, source=topic.source(group=True))
    topic.send({}, {})
    project.cli("run", job, "--store", "first.duckdb")
    topic.send({})
    assert "keeps state" in project.cli("run", job, status=1).stderr
    project.cli("run", job, "--full-refresh")
    assert (counts(project), topic.committed()) == ([1, 2, 3], 3)
    project.cli("run", job, "--store", "first.duckdb", status=1)


def test_state_for_each_host_is_allowed_when_the_job_says_so(project, built_in_kafka):
    topic = built_in_kafka.topic()
    job = project.job(COUNT, source=topic.source(group=True, state_per_host=True))
    topic.send({}, {})
    project.cli("run", job, "--store", "first.duckdb")
    topic.send({})
    project.cli("run", job)
    assert counts(project) == [1]
    assert "will not have offsets 2 to 2" in project.cli("run", job, "--store", "first.duckdb").stderr


def test_a_restored_store_reads_again_what_it_had_moved_the_group_past(project, kafka):
    topic = kafka.topic()
    job = project.job(COUNT, source=topic.source(group=True))
    topic.send({})
    project.cli("run", job)
    copy = library.backup("monday").store
    topic.send({}, {})
    project.cli("run", job)
    topic.send({})
    assert "as after a restore" in project.cli("run", job, "--store", copy).stderr
    assert Store(copy).query("SELECT value FROM points ORDER BY 1")[1] == [(1,), (2,), (3,), (4,)]
    assert topic.committed() == 4


def test_nothing_is_read_beside_a_member_that_has_committed_nothing(project, kafka):
    topic = kafka.topic(2)
    topic.send_to_each({0: [{}], 1: [{}]})
    settings = {"group.id": topic.group, "enable.auto.commit": False} | QUICK_GROUP
    joined, stop = threading.Event(), threading.Event()

    def be_a_member():
        with closing(kafka.client(Consumer, **settings)) as other:
            other.subscribe([topic.name], on_assign=lambda *_: joined.set())
            while not stop.is_set():
                other.poll(0.1)

    member = threading.Thread(target=be_a_member)
    member.start()
    try:
        assert joined.wait(60)
        error = project.cli("run", project.job(COUNT, source=topic.source(group=True, timeout=3)), status=1).stderr
    finally:
        stop.set()
        member.join()
    assert ("other members" in error, counts(project)) == (True, [])
