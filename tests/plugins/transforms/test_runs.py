"""Transforms and timers in whole jobs."""

import json
import random
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime

import duckdb
import pyarrow as pa
import pytest

import pointsmith
from pointsmith_plugins.transforms.window import Window
from tests.support.kills import kill
from tests.support.targets import DeltaPlace, Everywhere

SCRIPT = """
app.Entity, app.Time = input.Json["d"], input.Json["t"]
app.WritePoint("v", input.Json["v"] / app.Params.get("by", 1))
"""
START = 1_700_000_040
SUMS = "SELECT epoch(time) - 1700000040, value FROM points WHERE name = 'v.sum_1m' ORDER BY ALL"
WINDOW = {"type": "window", "every": "1m", "functions": "sum"}


def readings(*pairs):
    return [{"d": "a", "t": START + time, "v": value} for time, value in pairs]


def test_a_revision_replaces_the_first_result_everywhere(project, postgres):
    everywhere = Everywhere(project.folder, postgres)
    job = project.job(SCRIPT, transforms=WINDOW, sinks=everywhere.blocks)
    project.write_lines("inbox/1.jsonl", readings((1, 1), (1, 1), (70, 5), (2, 10)))
    assert "4 messages read, 7 points" in project.cli("run", job).stderr
    project.write_lines("inbox/2.jsonl", readings((3, 100), (71, 5)))
    project.cli("run", job)
    assert [value for name, value in everywhere.read("points", "name", "value") if name != "v"] == [10, 112]
    assert len(everywhere.read("points", "name")) == 8


def test_a_mapping_is_transformed_as_a_script_is_in_every_command(project):
    mapping = {"type": "mapping", "mappings": [{"entity_field": "d", "time_field": "t", "time_format": "seconds"}]}
    job = project.job(process=mapping, transforms=[WINDOW | {"keep_input": False}], samples="samples")
    for folder in "inbox", "job/samples":
        project.write_lines(f"{folder}/1.jsonl", readings((1, 1), (2, 2), (70, 5)))
    tried = project.cli("try", job, "--format", "jsonl")
    assert [record["value"] for record in tried.records] == [3, 5] and "No records" not in tried.stderr
    assert project.cli("run", job, "--dry-run", "--format", "jsonl").records == tried.records
    project.cli("test", job, "--update")
    assert list(map(json.loads, (job / "samples/1.expected.jsonl").read_text().splitlines())) == tried.records
    for options in [], [], ["--full-refresh"], ["--reprocess"]:
        project.cli("run", job, *options)
        assert project.query(SUMS) == [(0, 3), (60, 5)], options


def test_a_dry_run_starts_from_the_saved_state_and_leaves_it(project):
    job = project.job(SCRIPT, transforms=WINDOW | {"keep_input": False})
    project.write_lines("inbox/1.jsonl", readings((1, 1)))
    project.cli("run", job)
    project.write_lines("inbox/2.jsonl", readings((2, 2)))
    assert [each["value"] for each in project.cli("run", job, "--dry-run", "--format", "jsonl").records] == [3]
    project.cli("run", job)
    assert project.query(SUMS) == [(0, 3)]


def test_a_replayed_reject_is_stored_as_it_is_and_says_so(project):
    job = project.job(SCRIPT + "assert input.Json['v'] < 9", transforms=WINDOW)
    project.write_lines("inbox/1.jsonl", readings((1, 1), (2, 10)))
    project.cli("run", job, status=3)
    project.write("job/parser.py", SCRIPT)
    assert "transforms with state do not see" in project.cli("rejects", "replay", job).stderr
    assert (project.query(SUMS), project.query("SELECT count(*) FROM points")) == ([(0, 1)], [(3,)])
    project.cli("run", job, "--reprocess")
    assert (project.query(SUMS), project.query("SELECT count(*) FROM points")) == ([(0, 11)], [(3,)])


def test_a_reprocess_keeps_a_window_whose_revision_the_mended_script_does_not_give(project):
    job = project.job(SCRIPT, transforms=WINDOW)
    project.write_lines("inbox/1.jsonl", readings((1, 1), (200, 5)))
    project.cli("run", job)
    project.write("job/parser.py", SCRIPT + "# A new revision, and so a saved state.")
    since = datetime.now(UTC).isoformat()
    project.write_lines("inbox/2.jsonl", readings((2, 99), (201, 5)))
    project.cli("run", job)
    assert project.query(SUMS) == [(0, 100), (180, 10)]
    project.write("job/parser.py", "if input.Json['v'] == 99: app.Skip()" + SCRIPT)
    found = json.loads(project.cli("diff", job, "--format", "json", status=1).stdout)
    assert [found[name] for name in ("messages", "changed", "added", "removed")] == [4, 1, 0, 1]
    for _ in range(2):
        project.cli("run", job, "--reprocess", "--since", since)
        assert project.query(SUMS) == [(0, 1), (180, 10)]


def test_a_transform_that_fails_ends_the_run_and_commits_nothing_of_its_step(project, monkeypatch):
    job = project.job(SCRIPT, transforms=WINDOW)
    project.write_lines("inbox/1.jsonl", readings((1, 1)))
    with monkeypatch.context() as patch:
        patch.setattr(Window, "apply", lambda self, step: None)
        assert "The transform 'window' failed: TypeError: `apply` must" in project.cli("run", job, status=1).stderr
    project.cli("run", job)
    assert (project.query(SUMS), project.query("SELECT count(*) FROM points")) == ([(0, 1)], [(2,)])


def test_results_that_a_sink_refused_are_sent_as_they_were_by_a_replay(project, fakes):
    def job(script, largest):
        sink = {"type": "sqlite", "path": "out.db", "largest": largest}
        return project.job(script, transforms=WINDOW | {"keep_input": False}, sinks=[sink])

    project.write_lines("inbox/1.jsonl", readings((1, 20), (70, 30)))  # A message closes one, and the last tick one.
    assert "2 rejected" in project.cli("run", job(SCRIPT, 10), status=3).stderr
    project.cli("rejects", "replay", job(SCRIPT + "# Another revision.", 100))
    with closing(sqlite3.connect(project.folder / "job/out.db")) as database:
        assert database.execute("SELECT name, value FROM points").fetchall() == [("v.sum_1m", 20), ("v.sum_1m", 30)]
    assert project.query("SELECT count(*) FROM rejects") == [(0,)]


def test_a_stop_at_a_reject_commits_no_later_point_to_a_window(project):
    job = project.job(SCRIPT + "assert input.Json['v'] < 9", transforms=WINDOW, max_rejects=0)
    project.write_lines("inbox/1.jsonl", readings((1, 1), (2, 10), (3, 2)))
    project.cli("run", job, status=1)
    project.write("job/parser.py", SCRIPT)
    project.cli("run", job)
    assert project.query(SUMS) == [(0, 13)]


def test_a_cluster_is_refused_with_the_reason(project):
    result = project.cli("run", project.job(transforms=WINDOW), "--cluster", "tcp://127.0.0.1:1", status=2)
    assert "transforms, which must see every point" in result.stderr


def test_a_timer_outlasts_its_run_fires_once_and_if_it_fails_is_kept_as_a_reject(project):
    project.write("job/init.py", "app.TimerProcessor = lambda name, data: app.WritePoint(name, 1 / data)")
    job = project.job("app.SetTimer('a', '1h', 1); app.SetTimer('b', '1h', 0)", process={"init": "init.py"})
    project.write("inbox/1.json", {})
    now = time.time_ns() // 1000
    runs = [pointsmith.run(job, now=now + minutes * 60_000_000) for minutes in (0, 59, 61, 200)]
    assert [(each.read, each.written.total(), each.rejected) for each in runs] == [
        (1, 0, 0),
        (0, 0, 0),
        (0, 1, 1),
        (0, 0, 0),
    ]
    assert project.query("SELECT name, epoch_us(time) FROM points") == [("a", now + 3600_000_000)]
    assert "fire once" in project.cli("rejects", "replay", job, status=3).stderr
    [(stage, origin, raw)] = project.query("SELECT stage, origin, raw FROM rejects")
    assert (stage, raw) == ("timer", b'{"name":"b","data":0}') and origin.startswith("the timer 'b', due at")


FUNCTIONS = {
    "count": "count(*)",
    "sum": "sum(value)",
    "mean": "avg(value)",
    "min": "min(value)",
    "max": "max(value)",
    "first": "arg_min(value, time)",
    "last": "arg_max(value, time)",
}


def messages_of(chance, count, late_share):
    """Each series has its own clock. Some points are late, by up to 50 minutes."""
    clocks = {f"d{number}": START + chance.randrange(-(10**6), 10**6) for number in range(6)}
    for number in range(count):
        device = chance.choice(list(clocks))
        clocks[device] += chance.choice([1, 1, 5, 20, 400])
        late = chance.randrange(3000) if chance.random() < late_share else 0
        value = chance.choice([chance.uniform(-9, 9), chance.randrange(9), True, None, "text"])
        yield {"d": device, "t": (clocks[device] - late) * 10**6 + number, "v": value, "bad": chance.random() < 0.1}


@pytest.mark.parametrize("seed", [0, 4, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))])
def test_windows_equal_sqls_time_bucket_for_any_batch_size_workers_and_kills(project, seed):
    chance, lake = random.Random(seed), DeltaPlace(project.folder)
    script = """
        app.Entity, app.Time = input.Json["d"], DateFromEpoch(input.Json["t"], "us")
        app.WritePoint("v", input.Json["v"], Quality.Bad if input.Json["bad"] else Quality.Good)
    """
    every = ["1m", "7m", "10s", "1h", "5m"][seed]
    # The last has steps that are large enough to be summed up by column, and in which most series are in order.
    count, late_share, sizes = (4000, 0.001, [2000, 5000]) if seed == 4 else (400, 0.2, [37, 100, 5000])
    transforms = {"type": "window", "every": every, "functions": list(FUNCTIONS)}
    messages = list(messages_of(chance, 3 * count, late_share))
    for part in range(3):
        project.write_lines(f"inbox/{part}.jsonl", messages[count * part : count * (part + 1)])
        sinks, size = [{"type": "store"}, lake.block], chance.choice(sizes)
        job = project.job(script, transforms=transforms, sinks=sinks, batch_size=size)
        if seed or part == 1:
            kill(job, chance.choice(["before", "after"]))
        if part != 1:
            project.cli("run", job, "--workers", chance.choice([1, 2, 3]))

    bucket = f"time_bucket(INTERVAL '{every}', time)"
    expected = " UNION ALL ".join(
        f"SELECT entity, 'v.{name}_{every}', epoch({bucket}), round({sql}::DOUBLE, 9) FROM points "
        f"WHERE name = 'v' AND quality = 192 AND value IS NOT NULL GROUP BY entity, {bucket}"
        for name, sql in FUNCTIONS.items()
    )
    found = "SELECT entity, name, epoch(time), round(value, 9) FROM points WHERE name <> 'v'"
    assert project.query("SELECT count(*) FROM points WHERE name = 'v'") == [
        (sum(each["v"] is not None or each["bad"] for each in messages),)
    ]
    assert sorted(project.query(found)) == sorted(project.query(expected))
    with duckdb.connect() as database:
        database.register("points", pa.Table.from_pylist(lake.read("points")))
        assert sorted(database.execute(found).fetchall()) == sorted(project.query(expected))
