"""Which sink gets which record: kinds, `only`, and what is not sent."""

import json
from dataclasses import replace
from threading import Event
from typing import ClassVar

import pytest

from pointsmith import Settings, Sink
from pointsmith.engine.report import Reporter
from pointsmith.engine.run import RunOptions, run_job
from pointsmith.jobs.loader import load_job
from pointsmith.store.database import Store
from pointsmith_plugins.file_job.sink import FileSink, FileSinkSettings

SCRIPT = """
app.WritePoint("motor[0].rpm", 1)
app.WritePoint("door", 2)
app.WriteEvent("opened")
app.WriteRow("orders", {"id": 1})
app.WriteRow("notes", {"id": 2})
app.Publish("alarms/door", "open")
"""


def written(project, name):
    lines = map(json.loads, (project.folder / "job" / name).read_text().splitlines())
    return [line.get("name") or line.get("table") or line["kind"] for line in lines]


def test_each_sink_gets_its_own_records_and_the_rest_are_named(project):
    project.write_lines("inbox/a.jsonl", [{}])
    sinks = [
        {"type": "store", "only": {"names": "motor[0].*"}},
        {"type": "file", "path": "a.jsonl", "only": {"kinds": ["event", "row"], "tables": ["ord*"]}},
        {"type": "file", "path": "b.jsonl", "only": {"kinds": "event"}},
    ]
    said = project.cli("run", project.job(SCRIPT, sinks=sinks, targets={"notes": {"columns": {"id": "int"}}})).stderr
    assert project.query("SELECT name FROM points") == [("motor[0].rpm",)]
    assert project.query("FROM information_schema.tables WHERE table_name IN ('orders', 'notes')") == []
    assert (written(project, "a.jsonl"), written(project, "b.jsonl")) == (["event", "orders"], ["event"])
    assert "1 point, 1 event, 1 row written" in said
    for records in "points named 'door'", "rows of 'notes'", "messages to 'alarms/door'":
        assert f"skipped 1: {records}, which no sink takes" in said


def test_the_stores_route_holds_for_commits_that_only_add_points(project):
    project.write_lines("inbox/a.jsonl", [{}] * 3)
    script, sinks = "app.WritePoint('rpm', 1)\napp.WritePoint('door', 2)", [{"type": "store", "only": {"names": "rpm"}}]
    project.cli("run", project.job(script, sinks=sinks, batch_size=1))
    assert project.query("SELECT name FROM points") == [("rpm",)] * 3


def test_a_sink_that_names_no_kinds_is_given_no_message(project):
    class Older(Sink[Settings]):
        seen: ClassVar = []

        def write(self, records):
            self.seen += [record.kind for record in records]

    project.write_lines("inbox/a.jsonl", [{}])
    job = load_job(project.job(SCRIPT))
    job = replace(job, sinks={"older": (sink := Older(Settings(), job.context))})
    summary = run_job(job, Store(project.store), RunOptions(workers=1), Reporter(), Event())
    assert (sink.seen, summary.exit_status) == (["point", "point", "event", "row", "row"], 0)


def test_made_up_names_do_not_grow_the_summary(project):
    project.write_lines("inbox/a.jsonl", [{"n": number} for number in range(50)])
    said = project.cli("run", project.job("app.Publish(f\"out/{input.Json['n']}\", 1)")).stderr
    assert said.count("skipped 1: messages to") == 10
    assert "skipped 40: other messages, which no sink takes" in said


@pytest.mark.parametrize(
    ("only", "words"),
    [
        ({}, "would let no record through"),
        ({"kinds": ["event"], "names": ["a"]}, "add point to `kinds`"),
        ({"topics": ["a"]}, "this sink takes point, property, event, row"),
        ({"kinds": ["points"]}, "'point'"),
    ],
)
def test_an_only_that_cannot_be_meant_is_an_error(project, only, words):
    said = project.cli("check", project.job(sinks=[{"type": "store", "only": only}]), status=2).stderr
    assert words in " ".join(said.split())


def test_a_plugins_own_only_stays_its_own(project, monkeypatch):
    class Choosing(FileSinkSettings):
        only: str

    monkeypatch.setattr(FileSink, "settings_model", Choosing)
    job = load_job(project.job(sinks=[{"type": "file", "path": "a.jsonl", "only": "motors"}]))
    assert (job.sinks["file"].settings.only, job.only) == ("motors", {})
