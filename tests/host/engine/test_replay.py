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


DELTAS = {
    "state": "last = app.State.get('total', total)\napp.State['total'] = total",
    "ReadPoint": "point = app.ReadPoint('total')\nlast = point.Value if point else total",
    "an alias": "last = totals.get('total', total)\ntotals['total'] = total",
}


@pytest.mark.parametrize("way", DELTAS)
def test_a_message_that_uses_state_is_left_for_reprocess(project, way):
    def job(convert):
        script = f"total = {convert}(input.Json.Value) + 0\n{DELTAS[way]}\n"
        script += "app.WritePoint('total', total)\napp.WritePoint('delta', total - last)"
        return project.job(script, process={"script": "parser.py", "init": "init.py"})

    def deltas():
        return [value for (value,) in project.query("SELECT value FROM points WHERE name = 'delta'")]

    project.write("job/init.py", "totals = app.State.setdefault('totals', {})" if way == "an alias" else "")
    project.write_lines("inbox/a.jsonl", [100, "110", 120, 5000])
    project.cli("run", job(""), status=3)
    rejects = project.query("SELECT id, stage, reason FROM rejects")
    assert "--reprocess" in project.cli("rejects", "replay", job("int"), status=3).stderr
    assert (deltas(), project.query("SELECT id, stage, reason FROM rejects")) == ([0, 20, 4880], rejects)
    project.cli("run", job("int"), "--reprocess")
    assert (deltas(), project.query("FROM rejects")) == ([0, 10, 10, 4880], [])


def test_a_message_that_touches_no_state_is_replayed_in_a_job_that_has_some(project):
    script = "if 'n' in input.Json:\n    app.State['n'] = input.Json['n']\nelse:\n    app.WritePoint('v', {})"
    project.write_lines("inbox/a.jsonl", [{"n": 1}, {"v": 7}, {"n": 2}])
    project.cli("run", project.job(script.format("1 / 0")), status=3)
    project.cli("rejects", "replay", project.job(script.format("input.Json['v']")))
    assert (project.query("SELECT value FROM points"), project.query("FROM rejects")) == ([(7,)], [])


def test_a_changed_script_sends_a_sink_no_value_from_a_later_state(project):
    script = "app.State['n'] = app.State.get('n', 0) + 20\napp.WritePoint('n', app.State['n'])"
    project.write_lines("inbox/a.jsonl", [{}, {}])
    job = project.job(script, sinks=STRICT)
    project.cli("run", job, status=3)
    project.cli("rejects", "replay", project.job(script + "  # Counts.", sinks=LENIENT))
    assert (sqlite_points(job / "sink.db"), project.query("FROM rejects")) == ([("n", 20), ("n", 40)], [])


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
