"""`create: false` with no table for marks, and a host that is killed around PostgreSQL's commit."""

import json

import pytest

from pointsmith import Unavailable
from tests.support.kills import kill
from tests.support.targets import PostgresPlace, rows


@pytest.fixture
def place(postgres, tmp_path):
    postgres.query("CREATE TABLE t (v integer CHECK (v <> 13))")
    return PostgresPlace(tmp_path, postgres)


def job(project, place, **settings):
    source = {"type": "file", "path": "../inbox", "delete": "always"}
    process = {"type": "tables", "tables": [{"table": "t"}]}
    return project.job(source=source, process=process, sinks=[place.block | {"create": False}], **settings)


def notes(project):
    return project.query("SELECT value FROM _pointsmith.memory WHERE kind = 'ahead'")


@pytest.mark.slow
def test_no_file_is_loaded_twice_wherever_the_kills_come(project, place):
    for file in range(4):
        project.write_lines(f"inbox/{file}.jsonl", [{"v": file * 10 + line} for line in range(10)])
    kill(job(project, place, batch_size=25), "after", 1)
    assert len(place.read()) == 24
    # Smaller batches leave PostgreSQL ahead of the store for several commits.
    kill(job(project, place, batch_size=4), "after", 2)
    kill(job(project, place, batch_size=4), "before", 2)
    kill(job(project, place, batch_size=12), "before", 2)
    kill(job(project, place, batch_size=12), "after", 1)
    project.cli("run", job(project, place))
    assert place.values("v") == [v for v in range(40) if v != 13]
    assert project.query("SELECT decode(raw) FROM rejects") == [('{"v": 13}',)]
    assert (notes(project), list(project.folder.glob("inbox/*"))) == ([], [])


def test_a_sink_that_is_pointed_elsewhere_after_a_kill_gets_every_row(project, place):
    place.query("CREATE SCHEMA prod; CREATE TABLE prod.t (v integer)")
    project.write_lines("inbox/a.jsonl", [{"v": 1}, {"v": 2}])
    kill(job(project, place))
    place.block["schema"] = "prod"
    project.cli("run", job(project, place))
    assert place.query("SELECT v FROM prod.t") == [(1,), (2,)]


def test_another_spelling_of_the_servers_address_is_the_same_place(project, place):
    project.write_lines("inbox/a.jsonl", [{"v": 1}, {"v": 2}])
    kill(job(project, place))
    place.block["dsn"] = place.block["dsn"].replace("127.0.0.1", "localhost")
    project.cli("run", job(project, place))
    assert place.values("v") == [1, 2]


def resumed(place, note):
    sink = place.build(place.context(), create=False)
    sink.checkpoint = note
    return sink


def test_a_commit_that_is_still_under_way_is_waited_for(place):
    batch = rows([{"v": 1}])
    with place.sink(create=False) as first:
        first.write(batch)
        second = resumed(place, first.checkpoint)
        with pytest.raises(Unavailable):
            second.begin()
        first.flush()
    second.begin()
    second.write(batch)
    second.flush()
    second.close()
    assert place.values("v") == [1]


def test_a_server_that_cannot_tell_gets_the_batch_again_with_a_warning(place, caplog):
    batch = rows([{"v": 1}])
    with place.sink(create=False) as first:
        first.write(batch)
        note = json.loads(first.checkpoint)
        first.flush()
    assert not caplog.text
    note["transaction"][1] = "before a restart"
    second = resumed(place, json.dumps(note))
    second.begin()
    second.write(batch)
    second.flush()
    second.close()
    assert place.values("v") == [1, 1]
    assert 'CREATE TABLE "public"."_pointsmith_marks"' in caplog.text
