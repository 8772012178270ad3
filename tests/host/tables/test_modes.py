"""Merge, replace and a full refresh, which are the same in every target."""

# ruff: noqa: F811

import random
import time

import pytest

from pointsmith import JobError, PointsmithError, Records, SinkRun
from tests.support.targets import StorePlace, rows, target, unordered  # noqa: F401

CDC = {"t": {"mode": "merge", "key": ["id", "site"], "order_by": "at", "delete_when": {"op": "D"}}}
BY_ID = {"t": {"mode": "merge", "key": "id", "order_by": "at", "delete_when": "op == 'D'"}}
REPLACE = {"t": {"mode": "replace"}}


def changes(chance, count, keys):
    return [
        {
            "id": chance.randrange(keys),
            "site": chance.choice("ab"),
            "at": chance.randrange(12),
            "op": chance.choice("IUUD"),
            "v": chance.randrange(10**6),
        }
        for _ in range(count)
    ]


def reference(changes):
    latest = {}
    for change in changes:
        key = change["id"], change["site"]
        if key not in latest or change["at"] >= latest[key]["at"]:
            latest[key] = change
    return unordered(change for change in latest.values() if change["op"] != "D")


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
def test_random_changes_end_as_the_plain_reference_does(target, seed):
    chance, sent = random.Random(seed), []
    for _ in range(3):
        batches = [changes(chance, chance.randrange(1, 40), 12) for _ in range(2)]
        assert target.load(*batches, targets=CDC) == []
        sent += [change for batch in batches for change in batch]
        assert unordered(target.read()) == reference(sent)


def test_a_delete_holds_against_an_older_row_and_not_a_newer_one(target):
    target.load([{"id": 1, "at": 5, "op": "D"}, {"id": 2, "at": 5, "op": "D"}], targets=BY_ID)
    target.load([{"id": 1, "at": 4}, {"id": 2, "at": 6}], targets=BY_ID)
    assert target.read() == [{"id": 2, "at": 6}]


def test_keys_orders_and_deletions_survive_the_widening_of_their_columns(target):
    first = [{"id": 1, "at": 10, "v": "kept"}, {"id": 2, "at": 10, "op": "D"}, {"id": 3, "at": 9, "v": "old"}]
    late = [
        {"id": "x", "at": "1", "v": "text"},
        {"id": 1.0, "at": 9},
        {"id": "2", "at": 9},
        {"id": 3, "at": 10, "v": "new"},
    ]
    target.load(first, [{"id": 1.5, "at": 0.5, "v": "double"}], late, targets=BY_ID)
    assert {row["id"]: row["v"] for row in target.read()} == {"1": "kept", "1.5": "double", "x": "text", "3": "new"}


def test_times_in_text_are_ordered_as_times(target):
    times = ["2024-01-01T10:00:00.5Z", "2024-01-01T10:00:00Z", "2024-01-01T11:00:00+02:00"]
    target.load(*([{"id": 1, "at": time}] for time in times), targets=BY_ID)
    assert target.values("at") == times[:1]


def test_with_no_order_the_later_row_replaces_the_whole_row(target):
    targets = {"t": {"mode": "merge", "key": "id", "delete_when": "gone"}}
    target.load([{"id": 1, "a": 1}, {"id": 2, "gone": True}, {"id": 3}], targets=targets)
    target.load([{"id": 1, "b": 1}, {"id": 1, "b": 2}, {"id": 2}, {"id": 3, "gone": True}], targets=targets)
    assert unordered(target.read()) == unordered([{"id": 1, "a": None, "b": 2}, {"id": 2, "a": None, "b": None}])


def test_a_merge_leaves_one_row_of_a_key_that_was_appended_twice(target):
    target.load([{"id": id, "at": at} for id in (1, 2, 3) for at in (1, 2)], [{"id": 4, "at": 1}])
    target.load(
        [{"id": 1, "at": 3}, {"id": 2, "at": 3, "op": "D"}, {"id": 3, "at": 1}, {"id": 4, "at": 2}], targets=BY_ID
    )
    assert sorted((row["id"], row["at"]) for row in target.read()) == [(1, 3), (3, 1), (3, 2), (4, 2)]


def test_a_row_with_no_key_or_order_is_refused(target):
    refused = target.load([{"at": 1}, {"id": 1, "at": None}, {"id": [1], "at": 1}, {"id": 1, "at": 1}], targets=BY_ID)
    assert [refusal.reason[-4:] for refusal in refused] == ["'id'", "'at'", "'id'"]
    assert target.read() == [{"id": 1, "at": 1}]


def test_a_full_load_shows_only_when_it_is_whole(target):
    target.load(rows([{"v": 1}, {"v": 2}], stream="file"), targets=REPLACE)
    with target.sink(targets=REPLACE) as sink:
        for batch in rows([{"v": 1}], stream="file"), rows([{"v": 3}]):
            sink.write(batch)
            sink.flush()
            assert target.values("v") == [1, 2]
        sink.finish()
    assert target.values("v") == [1, 3]


@pytest.mark.parametrize("killed", [False, True])
def test_an_unfinished_full_load_leaves_no_trace(target, killed):
    target.load([{"v": 1}], targets=REPLACE)
    with target.sink(targets=REPLACE) as sink:
        sink.write(rows([{"v": "text", "late": 1}]))
        sink.flush()
        if not killed:
            sink.abort()
    assert target.read() == [{"v": 1}]
    target.load([{"v": 2}], [{"v": 2.5, "w": True}], targets=REPLACE)
    assert unordered(target.read()) == [{"v": 2, "w": None}, {"v": 2.5, "w": True}]


def test_an_empty_full_load_empties_the_table(target):
    target.load([{"v": 1}], targets=REPLACE)
    target.load(targets=REPLACE)
    assert target.read() == []


def test_a_full_load_may_share_a_job_with_a_merge_but_not_an_append(target):
    targets = REPLACE | {"m": {"mode": "merge", "key": "id"}}
    batch = Records.concat([rows([{"v": 1}], stream="file"), rows([{"id": 1}], "m", stream="file")])
    for _ in range(2):
        target.load(batch, targets=targets)
        assert (target.read(), target.read("m")) == ([{"v": 1}], [{"id": 1}])
    with pytest.raises(PointsmithError, match="'other' is appended to"):
        target.load(rows([{"v": 1}], "other"), targets=targets)


def test_a_full_refresh_forgets_rows_types_marks_and_deletions(target):
    target.load(rows([{"id": 1, "at": 5, "op": "D"}, {"id": 2, "at": 5, "v": "x"}], stream="file"), targets=BY_ID)
    target.load(rows([{"v": 1}], "unlisted"), targets=BY_ID)
    target.load(rows([{"v": 1}], "theirs"), job="other")
    again = rows([{"id": 1, "at": 1, "v": 7}], stream="file")
    target.load(again, rows([{"v": 2}], "unlisted"), targets=BY_ID, refresh=True)
    assert target.read() == [{"id": 1, "at": 1, "v": 7}]
    assert (target.read("unlisted"), target.read("theirs")) == ([{"v": 2}], [{"v": 1}])


def test_a_full_refresh_never_removes_another_jobs_rows(target):
    target.load([{"v": 1}])
    target.load([{"v": 2}], job="other")
    if isinstance(target, StorePlace):
        target.load(refresh=True)
        assert target.values("v") == [2]
    else:
        with pytest.raises(JobError, match="the job 'other'"):
            target.load(refresh=True)
        assert target.values("v") == [1, 2]


@pytest.mark.slow
def test_three_rounds_of_change_files_with_kills_end_as_the_plain_reference_does(project, target):
    script = "app.WriteRow('t', input.Json)\napp.WriteRow('history', input.Json)"
    job = project.job(script, sinks=[target.block], targets=CDC, batch_size=200)
    chance, sent, kills = random.Random(6), [], 0
    for round in range(3):
        for attempt in range(3):  # Each has new files, or a quick machine would leave nothing to kill.
            for number in range(6):
                sent += (made := changes(chance, 400, 300))
                project.write_lines(f"inbox/{round}-{attempt}-{number}.jsonl", made)
            kills += _kill_after_a_commit(project, job, chance.uniform(0, 0.1))
        project.cli("run", job)
        assert unordered(target.read()) == reference(sent)
        assert unordered(target.read("history")) == unordered(sent)
    assert kills >= 3


def _kill_after_a_commit(project, job, delay):
    """Whether the run was still going."""

    def position():
        sql = "SELECT key, value FROM _pointsmith.memory WHERE kind != 'job' ORDER BY ALL"
        return project.query(sql) if project.store.exists() else []

    before, run = position(), project.spawn("run", job)
    while run.poll() is None and position() == before:
        time.sleep(0.03)
    time.sleep(delay)
    run.kill()
    run.communicate()
    return run.returncode == -9


@pytest.mark.slow
def test_a_full_load_and_a_full_refresh_from_the_command_line(project, target):
    script = "app.WriteRow('t', input.Json)"
    project.write_lines("inbox/a.jsonl", [{"v": 1}])
    second = project.write_lines("inbox/b.jsonl", [{"v": 2}])
    job = project.job(script, sinks=[target.block], targets=REPLACE, max_rejects=0)
    project.cli("run", job)
    second.write_text('{"v": 3}\nbroken\n')
    project.cli("run", job, status=1)
    assert target.values("v") == [1, 2]
    second.unlink()
    project.cli("run", job)
    assert target.values("v") == [1]
    project.cli("run", project.job("app.WriteRow('t', {'w': input.Json['v']})", sinks=[target.block]), "--full-refresh")
    assert target.read() == [{"w": 1}]


def test_an_order_of_times_counts_nanoseconds(target):
    target.load([{"id": 1, "at": "2030-01-01T10:00:00.1234567Z", "v": "new"}], targets=BY_ID)
    target.load([{"id": 1, "at": "2030-01-01T10:00:00.123456111Z", "v": "old"}], targets=BY_ID)
    assert target.values("v") == ["new"]


def test_an_order_with_no_offset_is_in_the_jobs_zone(project):
    project.write_lines("inbox/a.jsonl", [{"id": 1, "at": "2030-01-01T05:00Z"}, {"id": 1, "at": "2030-01-01T10:00"}])
    process = {"type": "tables", "tables": [{"table": "t"}]}
    project.cli("run", project.job(process=process, targets=BY_ID, timezone="Asia/Tokyo"))
    assert project.query('SELECT "at" FROM t') == [("2030-01-01T05:00Z",)]


@pytest.mark.parametrize("killed", [False, True])
def test_an_unfinished_refresh_leaves_rows_and_deletions(target, killed):
    target.load([{"id": 1, "at": 5}, {"id": 2, "at": 5, "op": "D"}], targets=BY_ID)
    with target.sink(targets=BY_ID, run=SinkRun(full_refresh=True)) as sink:
        sink.write(rows([{"id": 2, "at": 1}, {"id": 3, "at": 9, "op": "D"}]))
        sink.flush()
        assert target.values("id") == [1]
        if not killed:
            sink.abort()
    target.load([{"id": 2, "at": 1}, {"id": 3, "at": 1}], targets=BY_ID)
    assert target.values("id") == [1, 3]


def test_a_refresh_remembers_its_own_deletions(target):
    target.load([{"id": 1, "at": 5, "op": "D"}, {"id": 2, "at": 1}], targets=BY_ID, refresh=True)
    target.load([{"id": 1, "at": 4}], targets=BY_ID)
    assert target.values("id") == [2]


def test_a_refresh_in_the_store_merges_with_another_jobs_rows(tmp_path):
    store = StorePlace(tmp_path)
    store.load([{"id": 1, "at": 5}, {"id": 2, "at": 5}], targets=BY_ID, job="other")
    store.load([{"id": 1, "at": 4}, {"id": 2, "at": 10}], targets=BY_ID, refresh=True)
    assert store.query('SELECT id, "at" FROM t ORDER BY id') == [(1, 5), (2, 10)]
