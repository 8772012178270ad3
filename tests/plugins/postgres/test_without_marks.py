"""`create: false` with no table for marks, and a host that is killed around PostgreSQL's commit."""

import json
from contextlib import closing

import pytest

from pointsmith import Records, Unavailable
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


@pytest.mark.slow
def test_no_file_is_loaded_twice_wherever_the_kills_come(project, place):
    # A sink that is behind takes several commits at once, so only a run's first flush is sure to come.
    for file, moment in enumerate(["after", "after", "before", "after"]):
        project.write_lines(f"inbox/{file}.jsonl", [{"v": file * 10 + line} for line in range(10)])
        kill(job(project, place, batch_size=4 + file), moment)
        assert place.read()
    project.cli("run", job(project, place), status=None)  # A killed run may have had the reject.
    assert place.values("v") == [v for v in range(40) if v != 13]
    assert project.query("SELECT decode(raw) FROM rejects") == [('{"v": 13}',)]
    assert list(project.folder.glob("inbox/*")) == []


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


def repeat(place, checkpoint, records):
    """What the next run does. Returns whether PostgreSQL held the records."""
    with closing(resumed(place, checkpoint)) as sink:
        sink.begin()
        held = sink.holds(records)
        sink.write(records)
        sink.flush()
    return held


@pytest.mark.parametrize("crash", [False, True])
def test_a_lost_answer_and_a_restart_give_the_rows_once(place, crash):
    batch = rows([{"v": 1}], stream="file")
    with place.sink(create=False) as sink:
        sink.write(batch)
        before = sink.checkpoint
        sink.flush()
    place.database.restart(crash=crash)
    assert repeat(place, before, Records.concat([batch, rows([{"v": 2}], stream="file", first=1)]))
    assert place.values("v") == [1, 2]


def test_a_commit_that_a_crash_undid_is_not_mistaken_for_a_later_one(place):
    batch = rows([{"v": 1}])
    with place.sink(create=False) as sink:
        sink.write(batch)
        place.database.restart(crash=True)
        for _ in range(20):
            place.query("SELECT txid_current()")
        with pytest.raises(Unavailable):
            sink.flush()
        assert not sink.holds(batch)
        sink.write(batch)
        sink.flush()
    assert place.values("v") == [1]


def test_the_last_commit_may_come_again_after_its_checkpoint_was_saved(place):
    batch = rows([{"v": 1}])
    with place.sink(create=False) as sink:
        sink.write(batch)
        sink.flush()
    assert repeat(place, sink.checkpoint, batch)
    assert place.values("v") == [1]


def test_an_earlier_releases_checkpoint_still_says_what_was_committed(place):
    life = "concat(pg_postmaster_start_time(), pg_stat_get_bgwriter_stat_reset_time())"
    place.query("ALTER DATABASE postgres SET TimeZone = 'UTC'")
    [transaction] = place.query(f"INSERT INTO t VALUES (0), (1), (2) RETURNING txid_current(), {life}")[:1]
    saved = {"place": '"postgres"."public"', "marks": {"a": 0}, "transaction": transaction, "pending": {"b": 1}}
    with closing(resumed(place, json.dumps(saved))) as sink:
        sink.begin()
        for value, stream, sequence in (0, "a", 0), (1, "b", 0), (2, "b", 1), (3, "b", 2):
            sink.write(rows([{"v": value}], stream=stream, first=sequence))
            sink.flush()
    assert place.values("v") == [0, 1, 2, 3]


def test_another_server_gets_the_batch_with_a_warning(place, caplog):
    batch = rows([{"v": 1}])
    with place.sink(create=False) as sink:
        sink.write(batch)
    saved = json.loads(sink.checkpoint)
    saved["transaction"][1] = "another server"
    assert not repeat(place, json.dumps(saved), batch)
    assert place.values("v") == [1]
    assert 'CREATE TABLE "public"."_pointsmith_marks"' in caplog.text
