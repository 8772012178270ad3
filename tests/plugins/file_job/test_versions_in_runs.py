"""New versions of a file, and replays of what could not be read, through the whole product."""

import json
import shutil

import pytest

TIMED = 'app.Time = input.Json["ts"]\napp.WritePoint("v", input.Json["v"])'


def readings(*values):
    return [{"ts": 1_700_000_000 + at, "v": value} for at, value in enumerate(values)]


def values(project):
    return [value for (value,) in project.query("SELECT value FROM points ORDER BY value")]


def load_twice(project, job, first, second):
    for version in first, second:
        project.write_lines("inbox/a.jsonl", version)
        said = project.cli("run", job, status=None).stderr
    return said


def test_a_corrected_line_is_the_only_one_that_is_loaded_again(project):
    job = project.job(TIMED)
    said = load_twice(project, job, readings(1, 2, 3), readings(1, 9, 3))
    assert values(project) == [1, 2, 3, 9] and "held 2 of the 3 messages" in said
    project.cli("run", job, "--reprocess")
    assert values(project) == [1, 2, 3, 9]


@pytest.mark.parametrize("time", ["input.Time", "input.Time.replace(minute=0, second=0, microsecond=0)"])
def test_a_message_with_no_time_of_its_own_is_a_new_reading(project, time):
    job = project.job(f'app.Time = input.Json.get("ts") or {time}\napp.WritePoint("v", input.Json["v"])')
    load_twice(project, job, [*readings(1), {"v": 2}, {"v": 3}], [*readings(1), {"v": 2}, {"v": 4}])
    assert values(project) == [1, 2, 2, 3, 4]


def test_a_repeat_changes_no_state_and_gets_no_second_reject(project):
    count = (
        'app.State["n"] = app.State.get("n", 0) + 1\napp.Time = input.Json["ts"]\napp.WritePoint("n", app.State["n"])'
    )
    load_twice(project, project.job(count), [*readings(1, 2), {}], [*readings(1, 9), {}])
    assert values(project) == [1, 2, 3] and project.query("SELECT count(*) FROM rejects") == [(1,)]


@pytest.mark.parametrize(
    ("target", "rows"), [({}, [(1, 1), (1, 2), (1, 9)]), ({"mode": "merge", "key": ["k"]}, [(1, 2)])]
)
def test_rows_are_appended_once_and_merged_in_the_files_order(project, target, rows):
    job = project.job(process={"type": "tables", "tables": [{"table": "t"}]}, targets={"t": target})
    load_twice(project, job, [{"k": 1, "v": 1}, {"k": 1, "v": 2}], [{"k": 1, "v": 9}, {"k": 1, "v": 2}])
    assert project.query("SELECT k, v FROM t ORDER BY v") == rows


def test_a_copied_project_loads_nothing_again(project):
    project.write_lines("inbox/a.jsonl", [{"v": 1}])
    project.cli("run", project.job())
    copy = shutil.copytree(project.folder, project.folder.with_name(f"{project.folder.name}-copy"))
    project.cli("run", copy / "job", "--store", copy / project.store.name)
    project.store = copy / project.store.name
    assert values(project) == [1]


def job_with_file_sink(project, limit=10**6, **source):
    return project.job(
        'app.WritePoint(input.Json["name"][:4], 1)',
        source={"type": "file", "path": "../inbox/*", **source},
        sinks=[{"type": "file", "path": "../out.jsonl"}],
        limits={"message_size": limit},
    )


def written(project):
    return [json.loads(line)["name"] for line in (project.folder / "out.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("before", [[], ["good"]])
@pytest.mark.parametrize(
    ("name", "wrong", "right"),
    [
        ("café", {}, {"encoding": "latin-1"}),
        ("café", {"encoding": "ascii"}, {"encoding": "latin-1"}),
        ("long" * 2000, {"limit": 1000}, {}),
    ],
    ids=["no encoding", "wrong encoding", "size"],
)
def test_a_replay_loads_a_line_that_could_not_be_read_and_no_run_loads_it_again(project, before, name, wrong, right):
    def write(*names):
        project.write("inbox/a.jsonl", "".join(f'{{"name":"{each}"}}\n' for each in names).encode("latin-1"))

    write(*before, name)
    job = job_with_file_sink(project, **wrong)
    project.cli("run", job, status=None)
    project.cli("rejects", "replay", job, status=None)
    assert project.query("SELECT stage FROM rejects") == [("read",)]
    project.cli("rejects", "replay", job_with_file_sink(project, **right))
    project.cli("run", job)
    write(*before, name, "more")
    project.cli("run", job)
    assert written(project) == [*before, name[:4], "more"] and not project.query("SELECT * FROM rejects")


def test_a_replay_recodes_a_line_whose_file_was_deleted(project):
    path = project.write("inbox/a.jsonl", '{"name":"good"}\n{"name":"café"}\n'.encode("latin-1"))
    project.cli("run", job_with_file_sink(project, delete=True), status=None)
    assert not path.exists()
    project.cli("rejects", "replay", job_with_file_sink(project, delete=True, encoding="latin-1"))
    assert written(project) == ["good", "café"]


def test_a_replay_finds_the_elements_of_a_long_line_in_a_rotated_file(project):
    path = project.write_lines("inbox/a.jsonl", [[{"name": "good"}], [{"name": "one " * 500}, {"name": "next"}]])
    project.cli("run", job_with_file_sink(project, limit=1000, each=""), status=None)
    path.rename(path.with_name("a.jsonl.1"))
    project.cli("rejects", "replay", job := job_with_file_sink(project, each=""))
    project.cli("run", job)
    assert written(project) == ["good", "one ", "next"]
