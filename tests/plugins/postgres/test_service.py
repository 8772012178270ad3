"""The sink under a job that runs for long: outages, refusals, retention and `check --connect`."""

import os
import signal
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from pointsmith import Event, Point, PointsmithError, Property, Records, SinkRun, Unavailable
from pointsmith.kit import to_micros
from tests.support.servers import library
from tests.support.targets import PostgresPlace, rows

START = datetime(2024, 1, 1, tzinfo=UTC)


@pytest.fixture
def place(postgres, tmp_path):
    return PostgresPlace(tmp_path, postgres)


def series(days):
    times = [START + timedelta(days=day) for day in range(days)]
    return Records.of(
        [
            *(Point(entity="e", name="n", time=time, value=day) for day, time in enumerate(times)),
            *(Event(entity="e", time=time, text="x") for time in times),
            Property(entity="e", type="t", time=START, key={}, values={}),
        ]
    )


def role(place, options=""):
    place.query(f"DROP ROLE IF EXISTS limited; CREATE ROLE limited LOGIN {options}")
    return place.database.dsn.replace("postgres@", "limited@")


def test_expire_removes_the_jobs_older_points_and_events_in_steps(place, monkeypatch):
    monkeypatch.setattr("pointsmith_plugins.postgres.table.EXPIRED_AT_ONCE", 2)
    place.load(series(10), job="other")
    place.load(series(10))
    place.query("""
        CREATE TABLE deletions (transaction bigint);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO deletions VALUES (txid_current());
            RETURN old;
        END $$;
        CREATE TRIGGER note AFTER DELETE ON points FOR EACH ROW EXECUTE FUNCTION note();
    """)
    with place.sink() as sink:
        for _ in range(2):
            sink.expire(to_micros(START + timedelta(days=8)))
    assert place.query("SELECT value FROM points WHERE job = 'job' ORDER BY 1") == [(8,), (9,)]
    assert [len(place.read(name)) for name in ("points", "events", "properties")] == [12, 12, 2]
    assert place.query("SELECT count(*) FROM deletions GROUP BY transaction ORDER BY transaction") == [(3,), (3,), (2,)]
    assert len(place.query("SELECT 1 FROM pg_indexes WHERE indexdef LIKE '%(job, \"time\")'")) == 2


def test_expire_waits_for_the_end_of_a_refresh(place):
    place.load(series(3))
    with place.sink(run=SinkRun(full_refresh=True)) as sink:
        sink.write(series(2))
        sink.flush()
        sink.expire(to_micros(START + timedelta(days=1)))
        assert place.values("value", "points") == [0, 1, 2]
        sink.finish()
    assert place.values("value", "points") == [1]


def test_check_changes_nothing_and_names_what_is_wrong(place):
    def check(targets=None, **settings):
        with closing(place.build(place.context(targets=targets), **settings)) as sink:
            return sink.check()

    assert 'as postgres, for "postgres"."raw"' in check({"t": {}}, schema="raw")
    assert not place.query("SELECT 1 FROM pg_namespace WHERE nspname = 'raw'")
    assert not place.query("SELECT 1 FROM pg_class WHERE oid > 16383")
    with pytest.raises(PointsmithError, match="has no table"):
        check({"t": {}}, create=False)
    with pytest.raises(PointsmithError, match="may not create"):
        check(dsn=(limited := role(place)))
    place.query("CREATE TABLE t (v integer)")
    with pytest.raises(PointsmithError, match="Grant it INSERT"):
        check({"t": {}}, dsn=limited, create=False)


@pytest.mark.parametrize(
    ("name", "definition"),
    [
        ("_pointsmith_marks", "SELECT"),
        ("_pointsmith_marks_pkey", "SELECT"),
        ("taken", "CREATE SEQUENCE taken"),
        ("taken", "CREATE TYPE taken AS ENUM ('a')"),
        ("taken", "CREATE TYPE taken AS (v integer)"),
        ("taken", "CREATE VIEW taken AS SELECT 1 AS v"),
        ("taken", "CREATE MATERIALIZED VIEW taken AS SELECT 1 AS v"),
    ],
)
@pytest.mark.parametrize("refresh", [False, True])
def test_rows_for_a_name_that_is_taken_are_refused(place, name, definition, refresh):
    place.query(definition)
    [refusal] = place.load(Records.concat([rows([{"v": 1}], name), rows([{"v": 2}])]), refresh=refresh)
    assert (refusal.record.table, place.values("v")) == (name, [2])
    assert "Choose another" in refusal.reason


def test_create_false_refuses_the_records_that_have_no_table_or_column(place):
    place.query("CREATE TABLE t (value integer)")
    batch = Records.concat([series(1), rows([{"value": 1}], "missing"), rows([{"valeu": 2}, {"value": 3}])])
    reasons = [refusal.reason for refusal in place.load(batch, create=False)]
    assert ["has no table" in reason for reason in reasons] == [True] * 4 + [False]
    assert "Did you mean 'value'" in reasons[-1]
    assert place.values("value") == [3]


def test_a_row_that_would_widen_a_column_under_a_view_is_refused(place):
    place.load([{"v": 1}])
    place.query("CREATE VIEW report AS SELECT v FROM t")
    [refusal] = place.load([{"v": "text"}, {"v": 2}])
    assert "used by a view" in refusal.reason and place.values("v") == [1, 2]


def test_a_missing_right_is_an_error_and_no_refusal(place):
    place.query("CREATE TABLE t (v integer)")
    with pytest.raises(PointsmithError, match="permission denied") as raised:
        place.load([{"v": 1}], dsn=role(place), create=False)
    assert not isinstance(raised.value, Unavailable)


def test_a_server_that_is_read_only_or_out_of_connections_is_unavailable(place):
    place.load([{"v": 1}])
    with pytest.raises(Unavailable, match="read-only"):
        place.load([{"v": 2}], dsn=f"{place.database.dsn}?options=-c%20default_transaction_read_only%3Don")
    with pytest.raises(Unavailable, match="too many connections"):
        place.load([{"v": 2}], dsn=role(place, "CONNECTION LIMIT 0"))


def on_insert(place, statement):
    place.query(f"""
        CREATE TABLE t (v integer);
        CREATE FUNCTION act() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {statement}; RETURN new; END $$;
        CREATE TRIGGER act BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION act();
    """)


def test_a_full_disk_is_unavailable(place):
    """A trigger that raises the server's code for it stands in for the disk."""
    on_insert(place, "RAISE disk_full")
    with pytest.raises(Unavailable):
        place.load([{"v": 1}])


@contextmanager
def frozen(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


@pytest.fixture
def impatient(monkeypatch):
    library("psycopg")
    monkeypatch.setattr("pointsmith_plugins.postgres.connection.PATIENCE", 0.3)


@pytest.mark.parametrize("whole", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_silent_connection_or_server_times_out(place, impatient, whole):
    batch = rows([{"v": 1}])
    with place.sink(dsn=f"{place.database.dsn}?connect_timeout=2") as sink:
        [(backend,)] = place.query("SELECT pid FROM pg_stat_activity WHERE application_name = 'pointsmith'")
        silent = [backend, *[place.database.process.pid] * whole]
        with frozen(*silent), pytest.raises(Unavailable, match="stopped answering"):
            sink.write(batch)
        sink.write(batch)
        sink.flush()
    assert place.values("v") == [1]


def test_a_slow_statement_is_waited_for(place, impatient):
    on_insert(place, "PERFORM pg_sleep(1.5)")
    place.load([{"v": 1}])
    assert place.values("v") == [1]
