"""Partitions that are cut back from 110 messages to 100. The cases share one restart of Apache Kafka."""

import json
import shutil

import pytest

from tests.support.listeners import Listener

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

OLD, NEW = list(range(110)), list(range(1000, 1015))
CASES = {
    # The messages that follow the cut, and the source's settings.
    "more": (NEW, {}),
    "as_many": (NEW[:10], {}),
    "fewer": (NEW[:3], {}),
    "none": ([], {}),
    "next_host": (NEW, {"group": True}),
    "listener": (NEW, {"listen": True, "group": True}),
    "saved_with_no_epoch": (NEW, {}),
    "whole": (NEW, {}),
}


def send(topic, numbers):
    topic.send(*({"v": number} for number in numbers))


def forget_epoch(project, topic):
    """Leaves the position as the first release saved it, which had no journal."""
    from pointsmith.journal.memory import POSITION
    from pointsmith.store import memory
    from pointsmith.store.database import Store

    with Store(project.folder / "saved_with_no_epoch.duckdb").transaction() as connection:
        key = f"{topic.name}/0"
        position = json.loads(memory.load(connection, "saved_with_no_epoch")[POSITION][key])
        memory.save(connection, "saved_with_no_epoch", {POSITION: {key: json.dumps(position[:3])}})
    shutil.rmtree(project.folder / "saved_with_no_epoch.duckdb.journal")


def test_reading_goes_on_at_the_cut_and_every_sink_takes_the_new_messages(project, real_kafka, postgres):
    sinks = [{"type": "store"}, {"type": "postgres", "dsn": postgres.dsn}]
    topics, sizes = {name: real_kafka.topic() for name in CASES}, {}

    def run(name):
        return project.cli("run", name, "--store", f"{name}.duckdb", "--workers", 1).stderr

    for name, topic in topics.items():
        project.job(name=name, source=topic.source(**CASES[name][1]), sinks=sinks)
        send(topic, OLD[:95])
        send(topic, OLD[95:100])
        sizes[topic.name] = real_kafka.log_size(topic.name)
        send(topic, OLD[100:])
        if name == "listener":
            listener = Listener(project, name, store="listener.duckdb").until_said().until_stored(110)
        else:
            run(name)
    forget_epoch(project, topics["saved_with_no_epoch"])
    run("saved_with_no_epoch")
    del sizes[topics["whole"].name]
    shutil.move("next_host.duckdb", "first_host.duckdb")

    real_kafka.cut_back(sizes)
    got, said = {}, {}
    for name, topic in topics.items():
        send(topic, CASES[name][0])
        if name == "listener":
            listener.until(lambda: NEW[-1] in listener.values(), "the last message").stop()
        said[name] = " ".join((listener.log if name == "listener" else run(name) + run(name)).split())
        got[name] = [v for (v,) in postgres.query("SELECT value FROM points WHERE job = %s ORDER BY 1", [name])]
    assert got == {name: OLD + new for name, (new, _) in CASES.items()}
    assert listener.values() == OLD + NEW
    notices = {name: text.count("cut back to offset 100") for name, text in said.items()}
    assert notices == dict.fromkeys(CASES, 1) | {"whole": 0}
    assert "offsets 100 to 109" in said["more"]
