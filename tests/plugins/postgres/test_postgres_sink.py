"""What is particular to PostgreSQL. tests/host/tables has what all targets share."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest

from pointsmith import Event, Point, PointsmithError, Property, Records, Row, SinkRun, Unavailable
from pointsmith.tables import Column
from tests.support.awkward import awkward_records, point
from tests.support.project import ROOT
from tests.support.servers import free_port, library, wait_for
from tests.support.targets import PostgresPlace, rows

REPLACE = {"t": {"mode": "replace"}}
CDC = {"t": {"mode": "merge", "key": "id", "order_by": "at", "delete_when": {"op": "D"}}}
SINKS = "FROM pg_stat_activity WHERE application_name = 'pointsmith' AND datname = current_database()"


@pytest.fixture
def place(postgres, tmp_path):
    return PostgresPlace(tmp_path, postgres)


def disconnect(place):
    assert place.query(f"SELECT pg_terminate_backend(pid) {SINKS}") == [(True,)]
    wait_for(lambda: not place.query(f"SELECT 1 {SINKS}"), "the connection to end")


@pytest.fixture
def lose_the_answer(monkeypatch):
    """Makes the next COMMIT go through and then raise, as when the connection breaks at that moment."""
    psycopg = library("psycopg")
    commit = psycopg.Connection.commit

    def lost(connection):
        monkeypatch.setattr(psycopg.Connection, "commit", commit)
        commit(connection)
        raise psycopg.OperationalError("server closed the connection unexpectedly")

    return lambda: monkeypatch.setattr(psycopg.Connection, "commit", lost)


def relations(place):
    return place.query("SELECT relname, relnatts FROM pg_class WHERE oid > 16383 ORDER BY 1")


def test_create_false_needs_no_right_but_to_write(place):
    place.query("CREATE TABLE t (v integer); CREATE ROLE writer LOGIN; GRANT INSERT, DELETE ON t TO writer")
    place.query("REVOKE TEMP ON DATABASE postgres FROM PUBLIC")
    before, options = relations(place), {"create": False, "dsn": place.database.dsn.replace("postgres@", "writer@")}
    place.load([{"v": 1}], **options)
    place.load([{"v": 2}], targets=REPLACE, **options)
    assert (place.values("v"), relations(place)) == ([2], before)


def test_create_false_names_what_is_missing(place):
    place.query("CREATE TABLE schools (name text)")
    before = relations(place)
    with pytest.raises(PointsmithError, match=r"no table \S+school\"\. Did you mean 'schools'"):
        place.load(columns={"school": []}, create=False)
    with pytest.raises(PointsmithError, match=r"no column 'nmae'\. Did you mean 'name'"):
        place.load(columns={"schools": [Column("nmae")]}, create=False)
    with pytest.raises(PointsmithError, match=r"CREATE TABLE \S+_pointsmith_tombstones"):
        place.load(targets={"schools": CDC["t"]}, create=False)
    assert relations(place) == before


def test_create_false_is_exactly_once_with_the_tables_that_the_readme_defines(place):
    readme = Path(ROOT, "docs/reference/sinks/postgres.md").read_text()
    place.query(re.search(r"```sql\n(.*?)```", readme, re.DOTALL)[1])
    place.query("CREATE TABLE log (v integer); CREATE TABLE t (id integer, at integer)")
    for _ in range(2):
        place.load(rows([{"v": 1}], "log", stream="file"), create=False)
    changes = [{"id": 1, "at": 5, "op": "D"}], [{"id": 1, "at": 4, "op": "I"}, {"id": 2, "at": 4, "op": "I"}]
    place.load(*changes, targets=CDC, create=False)
    assert (place.values("v", "log"), place.values("id")) == ([1], [2])


def test_a_deferred_constraint_refuses_only_the_row_whose_parent_never_comes(place):
    place.query("CREATE TABLE t (id int PRIMARY KEY, parent int REFERENCES t DEFERRABLE INITIALLY DEFERRED)")
    values = [{"id": number, "parent": 39 if number < 3 else None} for number in range(40)]
    values[20]["parent"] = 99
    [refusal] = place.load(values)
    assert refusal.record.message == 20
    assert "Key (parent)=(99) is not present" in refusal.reason
    assert len(place.read()) == 39


def test_a_refused_row_leaves_no_column_and_spares_the_rest_of_its_message(place):
    place.query("CREATE DOMAIN code AS varchar(2); CREATE TABLE t (code code, id int GENERATED ALWAYS AS IDENTITY)")
    message = [Row(table="t", values=values) for values in ({"code": "long", "late": 1}, {"code": "ok"})]
    [refusal] = place.load(Records.of(message), columns={"t": [Column("at", "sql", "1")]})
    assert "does not fit the type character varying(2)" in refusal.reason
    assert [list(row) for row in place.read()] == [["code", "id", "at"]]


def test_a_point_with_nul_is_refused_alone(place):
    time = datetime.now(UTC)
    points = [
        Point(entity="e", name="n", time=time, value=value, tags=tags)
        for value, tags in [("a\0", {}), ("b", {}), ("c", {"t": "\0"})]
    ]
    assert [refusal.record.value for refusal in place.load(Records.of(points))] == ["a\0", "c"]
    assert place.values("text", "points") == ["b"]


def test_records_copied_by_column_are_stored_as_row_by_row(place, monkeypatch):
    texts = ["", "\\.", "\n\\.\n", "\\N", "NULL", '"', "a\0"]
    records = awkward_records(1, kinds=(Point, Property, Event)) + [point(value=text) for text in texts]
    records += [point(value=value) for value in (-0.0, 5e-324, 1.7e308, 1e21, 0.1 + 0.2)]
    results = []
    for job, bulk in ("rows", 10**9), ("columns", 2):
        monkeypatch.setattr("pointsmith_plugins.postgres.sink._BULK", bulk)
        refused = place.load(Records.of(records), job=job, origins=False)
        stored = [
            place.query(f"SELECT replace(t::text, '({job},', '') FROM {table} t WHERE job = '{job}' ORDER BY ctid")
            for table in ("points", "properties", "events")
        ]
        assert all(stored)
        results.append((refused, stored))
    assert results[0] == results[1]


def test_tables_go_into_the_schema_that_is_named(place):
    place.load([{"v": 1}], schema='Raw "data"')
    assert place.query('SELECT v FROM "Raw ""data""".t') == [(1,)]


def test_a_full_refresh_keeps_a_table_that_a_view_needs(place):
    place.load([{"v": 1}])
    place.query("CREATE VIEW report AS SELECT v FROM t")
    place.load([{"v": 2}], refresh=True)
    assert place.values("v", "report") == [2]


def test_two_hosts_that_write_the_same_records_store_them_once(place):
    batch = rows([{"v": 1}])
    with place.sink() as first, place.sink() as second, ThreadPoolExecutor() as threads:
        first.write(batch)
        waiting = threads.submit(second.write, batch)
        wait_for(lambda: place.query(f"SELECT 1 {SINKS} AND wait_event = 'advisory'"), "the second host to wait")
        first.flush()
        waiting.result()
        second.flush()
    assert place.values("v") == [1]


def test_a_connection_lost_before_the_commit_is_retried(place):
    batch = rows([{"v": 1}])
    with place.sink() as sink:
        sink.write(batch)
        disconnect(place)
        with pytest.raises(Unavailable):
            sink.flush()
        sink.write(batch)
        sink.flush()
    assert place.values("v") == [1]


@pytest.mark.parametrize("create", [True, False])
def test_a_commit_whose_answer_is_lost_is_not_repeated(place, lose_the_answer, create):
    place.query("CREATE TABLE t (v integer)")
    batch = rows([{"v": 1}], stream="file")
    with place.sink(create=create) as sink:
        sink.write(batch)
        lose_the_answer()
        with pytest.raises(Unavailable):
            sink.flush()
        for records in batch, rows([{"v": 2}], stream="file", first=1):
            sink.write(records)
            sink.flush()
    assert place.values("v") == [1, 2]


def test_a_full_load_survives_a_lost_connection_and_a_lost_answer(place, lose_the_answer):
    place.load([{"v": 0}], targets=REPLACE)
    with place.sink(targets=REPLACE) as sink:
        sink.write(rows([{"v": 1}]))
        sink.flush()
        disconnect(place)
        with pytest.raises(Unavailable):
            sink.write(second := rows([{"v": 2}]))
        sink.write(second)
        sink.flush()
        lose_the_answer()
        with pytest.raises(Unavailable):
            sink.finish()
        sink.finish()
    assert place.values("v") == [1, 2]


def test_a_server_that_is_down_is_unavailable_and_a_wrong_database_is_an_error(place):
    with pytest.raises(Unavailable):
        place.load(dsn=f"postgresql://nobody@127.0.0.1:{free_port()}/none")
    with pytest.raises(PointsmithError, match="does not exist") as raised:
        place.load(dsn=place.database.dsn + "_wrong")
    assert not isinstance(raised.value, Unavailable)


def test_a_wrong_connection_string_never_shows_its_password(project):
    job = project.job(sinks=[{"type": "postgres", "dsn": "user:hunter22@127.0.0.1/db"}])
    said = project.cli("check", job, status=2).stderr
    assert "not a connection string" in said
    assert "hunter22" not in said


def test_a_refused_row_is_a_reject_that_a_replay_delivers(project, place):
    place.query("CREATE TABLE t (v integer CONSTRAINT small CHECK (v < 2))")
    project.write_lines("inbox/a.jsonl", [{"v": 1}, {"v": 2}])
    job = project.job("app.WriteRow('t', input.Json)", sinks=[place.block])
    said = project.cli("run", job, status=3).stderr
    assert '"small"' in said and "1 row written" in said
    place.query("ALTER TABLE t DROP CONSTRAINT small")
    project.cli("rejects", "replay", job)
    assert place.values("v") == [1, 2]


def test_a_row_that_one_sink_takes_counts_as_written(project, place):
    place.query("CREATE TABLE t (v integer CHECK (v < 2))")
    project.write_lines("inbox/a.jsonl", [{"v": 1}, {"v": 2}])
    job = project.job("app.WriteRow('t', input.Json)", sinks=[place.block, {"type": "store"}])
    assert "2 rows written" in project.cli("run", job, status=3).stderr


def test_a_trigger_may_fill_a_column_or_refuse_a_row(place):
    place.query("""
        CREATE TABLE t (v integer, twice integer NOT NULL);
        CREATE FUNCTION fill() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF new.v < 0 THEN RAISE 'no negatives'; END IF;
            new.twice = 2 * new.v;
            RETURN new;
        END $$;
        CREATE TRIGGER fill BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION fill();
    """)
    assert [refusal.reason for refusal in place.load([{"v": -1}, {"v": 2}])] == ["no negatives"]
    assert place.read() == [{"v": 2, "twice": 4}]


def test_widening_never_rounds_what_another_writer_stored(place):
    place.load([{"v": 1}])
    place.query(f"INSERT INTO t VALUES ({2**53 + 1})")
    [refusal] = place.load([{"v": 0.5}])
    assert "would be rounded" in refusal.reason
    assert place.values("v") == [1, 2**53 + 1]


@pytest.mark.parametrize(
    ("native", "fits", "rounded"),
    [
        ("money", 1.25, 1.239),
        ("money", "$1.25", "0.001"),
        ("time(0)", "10:00:01", "10:00:00.7"),
        ("interval(0)", "2 seconds", "1.7 seconds"),
        ("interval day", "2 days", "2 days 1 hour"),
        ("name", "a", "a" * 64),
        ('"char"', "a", "abc"),
        ("money", "-$1,234.50", "$1.239"),
        ("money[]", [1.25], [1.25, 1.239]),
        ("varchar(2)", "é ", "ab "),
        ("varchar(2)", 12, 123),
        ("varchar(2)[]", ["ab", None], ["ab "]),
        ("char(2)", "ab ", "abc"),
        ("numeric(5,-1)", 20, 25),
        ("numeric(2,5)", 0.00012, 0.0012),
        ("timetz", "10:00+15:59", "10:00+05:99"),
        ("bit(2)", "10", "101"),
        ("name[]", ["a"], ["a" * 64]),
    ],
)
def test_what_the_server_would_round_is_rejected(place, native, fits, rounded):
    place.query(f"CREATE TABLE t (n integer, v {native})")
    (refusal,) = place.load([{"n": 1, "v": fits}, {"n": 2, "v": rounded}, {"n": 3}])
    assert "the column 'v'" in refusal.reason and place.values("n") == [1, 3]


@pytest.fixture
def loader(place):
    """The settings of a sink that signs in as a role with no special rights."""
    place.query("DO $$ BEGIN CREATE ROLE plain LOGIN; EXCEPTION WHEN duplicate_object THEN END $$")
    return {"dsn": place.database.dsn.replace("postgres@", "plain@"), "create": False}


@pytest.mark.parametrize("options", [{"refresh": True}, {"targets": REPLACE}])
def test_indexes_and_grants_outlast_a_load(place, loader, options):
    place.load([{"id": 1, "v": 1}])
    place.query("CREATE UNIQUE INDEX by_id ON t (id); GRANT SELECT ON t TO plain")
    assert len(place.load([{"id": "a", "v": 2}, {"id": "a"}], **options)) == 1
    assert place.read() == [{"id": "a", "v": 2}]
    assert place.query("SELECT to_regclass('by_id')::text, has_table_privilege('plain', 't', 'SELECT')") == [
        ("by_id", True)
    ]


def test_a_refresh_types_afresh_and_drops_only_the_columns_that_nothing_needs(place):
    place.load([{"v": "text", "gone": 1, "indexed": 1, "shown": 1}])
    place.query("CREATE INDEX ON t (indexed); CREATE VIEW report AS SELECT shown FROM t")
    place.load([{"v": 1}], [{"v": 1.5}], refresh=True)
    assert place.read() == [{"v": v, "indexed": None, "shown": None} for v in (1, 1.5)]
    assert place.load([{"indexed": "wider"}]) == []


def test_a_refresh_empties_a_table_that_only_the_rows_name(place):
    place.query("CREATE TABLE t (v integer); INSERT INTO t VALUES (1)")
    place.load([{"v": 2}], [{"v": 3}], refresh=True, create=False)
    assert place.values("v") == [2, 3]


def test_a_refresh_does_not_keep_another_jobs_points_waiting(place):
    def point(value):
        return Records.of([Point(entity="e", name="n", time=datetime.now(UTC), value=value)])

    place.load(point(1))
    with place.sink(run=SinkRun(full_refresh=True)) as sink:
        sink.write(point(2))
        sink.flush()
        place.load(point(3), job="other", dsn=f"{place.database.dsn}?options=-c%20lock_timeout%3D2000")
        sink.finish()
    assert place.values("value", "points") == [2, 3]


@pytest.mark.parametrize(("setting", "expected"), [("off", "on"), ("remote_apply", "remote_apply")])
def test_a_commit_waits_for_the_disk(place, setting, expected):
    """A stand-in for a crash: the setting in force in the sink's transaction."""
    place.query("""
        CREATE TABLE t (v integer); CREATE TABLE seen (setting text);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO seen VALUES (current_setting('synchronous_commit'));
            RETURN new;
        END $$;
        CREATE TRIGGER note BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION note();
    """)
    place.load([{"v": 2}], dsn=f"{place.database.dsn}?options=-c%20synchronous_commit%3D{setting}")
    assert place.values("setting", "seen") == [expected]


def test_row_level_security_lets_in_what_its_policy_does(place, loader):
    place.query(
        "CREATE TABLE t (v integer); ALTER TABLE t ENABLE ROW LEVEL SECURITY; GRANT ALL ON t TO plain;"
        "CREATE POLICY small ON t USING (v < 10)"
    )
    [refusal] = place.load([{"v": 1}, {"v": 10}, {"v": 2}], **loader)
    assert "row-level security" in refusal.reason and place.values("v") == [1, 2]


def test_rules_apply(place):
    place.query(
        "CREATE TABLE t (v integer); CREATE TABLE big (v integer); CREATE TABLE gone (v integer);"
        "CREATE RULE route AS ON INSERT TO t WHERE new.v > 9 DO INSTEAD INSERT INTO big VALUES (new.v);"
        "CREATE RULE audit AS ON DELETE TO t DO ALSO INSERT INTO gone VALUES (old.v)"
    )
    place.load([{"v": 1}, {"v": 10}])
    place.load([{"v": 2}], targets=REPLACE)
    assert [place.values("v", name) for name in ("t", "big", "gone")] == [[2], [10], [1]]


def test_an_updatable_view_takes_rows_and_its_tables_defaults(place):
    place.query(
        "CREATE TABLE base (serial serial, id integer, v integer);"
        "CREATE VIEW t AS SELECT *, v * 2 AS twice FROM base WHERE v > 0 WITH CHECK OPTION"
    )
    assert len(place.load([{"id": 1, "v": 1, "twice": 9}, {"id": 2, "v": -1}])) == 1
    place.load([{"id": 1, "v": 2}], targets={"t": {"mode": "merge", "key": "id"}})
    assert place.query("SELECT serial > 0, id, twice FROM t") == [(True, 1, 4)]
    place.load([{"id": 3, "v": 3}], targets=REPLACE)
    assert place.values("id", "base") == [3]


@pytest.mark.parametrize(
    ("type", "exact", "cut"),
    [
        ("price", "(1.250,EUR)", "(1.255,EUR)"),
        ("daterange", "[2024-01-01 00:00:00,2024-01-03)", "[2024-01-01,2024-01-03 12:00)"),
        ("tsrange", "[2024-01-01 10:00Z,)", "[2024-01-01 10:00+02,)"),
    ],
)
def test_a_composite_or_a_range_is_refused_if_it_would_be_cut(place, type, exact, cut):
    place.query(f"CREATE TYPE price AS (amount numeric(5, 2), unit text); CREATE TABLE t (v {type})")
    assert [refusal.record.values for refusal in place.load([{"v": exact}, {"v": cut}])] == [{"v": cut}]
