"""A transactional sink has committed and the store has not. Then the file or the job changes before the next run."""

import os

import pytest

from tests.support.kills import kill
from tests.support.targets import place_of

pytestmark = pytest.mark.slow


@pytest.fixture(params=["postgres", "postgres without marks", "delta"])
def place(request, tmp_path):
    place = place_of(request.param.split()[0], request, tmp_path)
    if "without" in request.param:
        place.query("CREATE TABLE t (v numeric)")
        place.block["create"] = False
    return place


def job(project, place, data="v", *, batch_size=100, max_rejects=100, **source):
    table = {"table": "t", "cols": [{"name": "v", "from": "data", "data": data, "type": "int"}]}
    return project.job(
        source={"type": "file", "path": "../inbox", **source},
        process={"type": "tables", "tables": [table]},
        sinks=[place.block],
        batch_size=batch_size,
        max_rejects=max_rejects,
    )


def write(project, *values, name="a.jsonl"):
    return project.write_lines(f"inbox/{name}", [{"v": value} for value in values])


def notes(project):
    return project.query("SELECT key FROM _pointsmith.memory WHERE kind = 'ahead'")


def test_a_file_that_is_rewritten_is_read_again_and_one_that_grows_is_not(project, place):
    write(project, 1, 2, 3)
    kill(job(project, place))
    write(project, 1, 20, 30)
    kill(job(project, place))
    write(project, 1, 20, 30, 40)
    project.cli("run", job(project, place))
    assert place.values("v") == [1, 1, 2, 3, 20, 30, 40]


@pytest.mark.parametrize(("moment", "kept"), [("before", []), ("after", [3, 4])])
def test_a_rewrite_past_the_stores_position_is_read_from_there(project, place, moment, kept):
    write(project, 1, 2, 3, 4)
    kill(job(project, place, batch_size=2), moment, commits=2)
    write(project, 1, 2, 30, 40)
    kill(job(project, place))
    project.cli("run", job(project, place, format="lines"))
    assert place.values("v") == [1, 2, *kept, 30, 40]


def rotate(project, *values):
    for old, new in ("a.jsonl.2", "a.jsonl.3"), ("a.jsonl.1", "a.jsonl.2"), ("a.jsonl", "a.jsonl.1"):
        if (project.folder / "inbox" / old).exists():
            os.rename(f"inbox/{old}", f"inbox/{new}")
    write(project, *values)


def test_logs_may_rotate_while_the_sink_is_ahead(project, place):
    write(project, 1)
    rotate(project, 10, 11)
    project.cli("run", rotating := job(project, place))
    write(project, 1, 2, name="a.jsonl.1")
    rotate(project, 20, 21)
    kill(rotating)
    rotate(project, 20, 21, 22)
    project.cli("run", rotating)
    assert place.values("v") == [1, 2, 10, 11, 20, 20, 21, 21, 22]


def test_a_file_that_was_removed_by_hand_is_forgotten(project, place):
    file = write(project, 1, 2)
    kill(deleting := job(project, place, delete="always"))
    file.unlink()
    project.cli("run", deleting)
    write(project, 1, 2, 3)
    project.cli("run", deleting)
    assert place.values("v") == [1, 1, 2, 2, 3]


def test_a_touched_file_is_loaded_once_and_a_later_equal_one_again(project, place):
    file = write(project, 1, 2)
    kill(deleting := job(project, place, delete="always"))
    file.chmod(0o600)
    os.utime(file, (1, 1))
    project.cli("run", deleting)
    assert (place.values("v"), file.exists()) == ([1, 2], False)
    write(project, 1, 2)
    project.cli("run", deleting)
    assert (place.values("v"), notes(project)) == ([1, 1, 2, 2], [])


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_reject_stays_one_when_the_job_is_mended_and_a_replay_loads_it(project, place, moment):
    write(project, 1, 2.5, 3, 4.5, 5)
    kill(job(project, place, delete="always"), moment)
    mended = job(project, place, "floor(v)", batch_size=2, max_rejects=0, delete="always")
    said = project.cli("run", mended, status=3).stderr
    assert "line 2" in said and "2.5 is not a whole number" in said and "rejects replay" in said
    assert (place.values("v"), notes(project)) == ([1, 3, 5], [])
    project.cli("rejects", "replay", mended)
    assert place.values("v") == [1, 2, 3, 4, 5]


def test_a_broken_document_that_is_repaired_goes_on(project, place):
    project.write("inbox/a.json", '{"v": 1}\n{"v": 2}\n{"v" 3}\n{"v": 4}\n')
    kill(job(project, place))
    project.write("inbox/a.json", '{"v": 1}\n{"v": 2}\n{"v": 3}\n{"v": 4}\n')
    project.cli("run", job(project, place))
    assert place.values("v") == [1, 2, 3, 4]


def test_a_full_refresh_forgets_the_interrupted_commit(project, place):
    write(project, 1, 2.5, 3)
    kill(job(project, place))
    assert notes(project)
    project.cli("run", job(project, place, "floor(v)"), "--full-refresh")
    assert (place.values("v"), notes(project)) == ([1, 2, 3], [])
