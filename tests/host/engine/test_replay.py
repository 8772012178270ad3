import pytest

from tests.support.fakes import sqlite_points

pytestmark = pytest.mark.usefixtures("fakes")

STRICT = [{"type": "store"}, {"type": "sqlite", "path": "sink.db", "largest": 10}]
LENIENT = [{"type": "store"}, {"type": "sqlite", "path": "sink.db"}]


def test_a_replay_keeps_the_arrival_time_and_removes_only_what_now_passes(project):
    project.write_lines("inbox/a.jsonl", [{"v": "1"}, {"v": 2}, {"v": "x"}])
    project.cli(
        "run", project.job("app.WritePoint('v', input.Json['v'] + 0)", sinks=LENIENT), "--now", "2024-01-01", status=3
    )
    job = project.job("app.WritePoint('v', int(input.Json['v']))", sinks=LENIENT)
    project.cli("rejects", "replay", job, status=3)

    assert project.query("SELECT value, year(time) FROM points") == [(2, 2024), (1, 2024)]
    assert sqlite_points(job / "sink.db") == [("v", 2), ("v", 1)]
    [left] = project.cli("rejects", "list", job, "--format", "jsonl").records
    assert left["id"] == 2 and "invalid literal" in left["reason"] and left["origin"].endswith("a.jsonl, line 3")
    assert project.cli("rejects", "show", job, 2, "--format", "raw").stdout == '{"v": "x"}\n'
    assert "no reject 1" in project.cli("rejects", "show", job, 1, status=2).stderr


def test_a_replay_commits_no_state(project):
    script = "app.State['n'] = app.State.get('n', 0) + 1\napp.WritePoint('n', app.State['n'] + {})"
    project.write_lines("inbox/a.jsonl", [0, "0"])
    project.cli("run", project.job(script.format("input.Json.Value")), status=3)
    job = project.job(script.format("int(input.Json.Value)"))
    project.cli("rejects", "replay", job)
    project.write_lines("inbox/b.jsonl", [0])
    project.cli("run", job)
    assert project.query("SELECT value FROM points") == [(1,), (2,), (2,)]


def test_a_refused_record_is_replayed_to_its_sink_alone_as_it_was_first_written(project):
    script = "app.State['n'] = app.State.get('n', 0) + 20\napp.WritePoint('a', 1)\napp.WritePoint('n', app.State['n'])"
    project.write_lines("inbox/a.jsonl", [{}])
    job = project.job(script, sinks=STRICT)
    assert "the sink 'sqlite' refused the point n: too large" in project.cli("run", job, status=3).stderr
    project.cli("rejects", "replay", job, status=3)
    project.cli("rejects", "replay", project.job(script, sinks=LENIENT))
    assert sqlite_points(job / "sink.db") == [("a", 1), ("n", 20)]
    assert project.query("SELECT name, value FROM points") == [("a", 1), ("n", 20)]
    assert project.query("FROM rejects") == []


def test_a_mended_script_gives_the_sink_the_refused_record_and_not_its_siblings(project):
    project.write_lines("inbox/a.jsonl", [{}])
    script = "for value in 1, {}, 3:\n    app.WritePoint('v', value)"
    project.cli("run", project.job(script.format(99), sinks=STRICT), status=3)
    job = project.job(script.format(2), sinks=STRICT)
    project.cli("rejects", "replay", job)
    assert sqlite_points(job / "sink.db") == [("v", 1), ("v", 3), ("v", 2)]


def test_a_repaired_document_takes_its_reject_with_it(project):
    project.write("inbox/a.json", '{"v": 1}\n{"v": 2,,}\n{"v": 3}\n')
    job = project.job()
    project.cli("run", job, status=3)
    assert "never read whole" in project.cli("rejects", "replay", job, status=3).stderr
    project.write("inbox/a.json", '{"v": 1}\n{"v": 2}\n{"v": 3}\n')
    project.cli("run", job)
    assert (project.query("SELECT value FROM points"), project.query("FROM rejects")) == ([(1,), (2,), (3,)], [])
