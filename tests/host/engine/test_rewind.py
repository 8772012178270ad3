import signal

import pytest

from tests.support.fakes import sqlite_points

pytestmark = pytest.mark.usefixtures("fakes")

SINKS = [{"type": "store"}, {"type": "sqlite", "path": "sink.db"}]
TOTAL = "app.State['t'] = app.State.get('t', 0) + input.Json['v'] * {}\napp.WritePoint('t', app.State['t'])"


def values(project):
    return [value for (value,) in project.query("SELECT value FROM points ORDER BY value")]


def test_reprocess_replaces_the_records_of_the_same_contents_and_no_others(project):
    project.write_lines("inbox/kept.jsonl", [{"v": 1}, {"v": "2"}])
    gone = project.write_lines("inbox/gone.jsonl", [{"v": 3}])
    project.write_lines("inbox/rewritten.jsonl", [{"v": 4}])
    project.cli("run", project.job("app.WritePoint('v', input.Json['v'] + 0)", sinks=SINKS), status=3)
    project.cli("rejects", "replay", project.job("app.WritePoint('v', int(input.Json['v']))", sinks=SINKS))
    gone.unlink()
    project.write_lines("inbox/rewritten.jsonl", [{"v": 5}])

    job = project.job("app.WritePoint('v', 10 * int(input.Json['v']))", sinks=SINKS)
    project.cli("run", job, "--reprocess")
    assert values(project) == sorted(value for _, value in sqlite_points(job / "sink.db")) == [3, 4, 10, 20, 50]


def test_a_reprocess_cut_short_is_finished_by_a_plain_run(project):
    project.write_lines("inbox/a.jsonl", [{"v": 1}, {"v": 2}])
    project.cli("run", project.job(TOTAL.format(1), sinks=SINKS))
    job = project.job(TOTAL.format(10), sinks=SINKS)
    (job / "die-before-delete").touch()
    assert project.spawn("run", job, "--reprocess").wait() == -signal.SIGKILL
    project.cli("run", job)
    assert values(project) == [value for _, value in sqlite_points(job / "sink.db")] == [10, 30]


def test_reprocess_refuses_when_state_came_from_a_file_that_is_gone(project):
    gone = project.write_lines("inbox/a.jsonl", [{"v": 1}])
    project.write_lines("inbox/b.jsonl", [{"v": 2}])
    job = project.job(TOTAL.format(1))
    project.cli("run", job)
    gone.unlink()
    assert "a.jsonl" in project.cli("run", job, "--reprocess", status=1).stderr
    project.cli("run", job)
    assert values(project) == [1, 3]

    project.cli("run", job, "--full-refresh")
    assert values(project) == [2]


def test_reprocess_refuses_a_sink_that_cannot_delete(project):
    project.write_lines("inbox/a.jsonl", [{"v": 1}])
    job = project.job(sinks=[{"type": "file", "path": "out.jsonl"}])
    assert "'file' cannot delete" in project.cli("run", job, "--reprocess", status=2).stderr


def test_a_dry_run_starts_where_a_real_one_would_and_moves_nothing(project):
    project.write_lines("inbox/a.jsonl", [{"v": 1}])
    job = project.job(TOTAL.format(1))
    project.cli("run", job)
    project.write_lines("inbox/b.jsonl", [{"v": 2}])
    for options, expected in ((), [3]), (("--reprocess",), [1, 3]):
        printed = project.cli("run", job, "--dry-run", "--format", "jsonl", *options).records
        assert [record["value"] for record in printed] == expected
    project.cli("run", job)
    assert values(project) == [1, 3]


def test_a_reprocessed_point_never_replaces_that_of_a_file_that_is_left_alone(project):
    script = "app.Time = 1700000000\napp.ProcessJson(prefix='{}')\napp.WritePoint('last', input.Json['v'])"
    project.write_lines("inbox/a.jsonl", [{"v": 1}])
    newer = project.write_lines("inbox/b.jsonl", [{"v": 2}])
    project.cli("run", project.job(script.format("old"), on_duplicate="replace"))
    newer.unlink()
    job = project.job(script.format("new"), on_duplicate="replace")
    project.cli("run", job, "--reprocess")
    assert project.query("SELECT name, value FROM points ORDER BY 1") == [("last", 2), ("new.v", 1), ("old.v", 2)]
    project.write_lines("inbox/a.jsonl", [{"v": 1}, {"v": 3}])
    project.cli("run", job)
    assert project.query("SELECT name, value FROM points ORDER BY 1") == [("last", 3), ("new.v", 3), ("old.v", 2)]


def test_a_full_load_keeps_one_reject_for_a_message_that_fails_every_time(project):
    project.write_lines("inbox/a.jsonl", [{"n": 1}, 5, 5])
    job = project.job(process={"type": "tables", "tables": [{"table": "t"}]}, targets={"t": {"mode": "replace"}})
    for _ in range(2):
        project.cli("run", job, status=3)
    assert project.query("SELECT count(*) FROM rejects") == [(2,)]
