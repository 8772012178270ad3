"""Tables that a user made, in the store and in PostgreSQL."""

from datetime import datetime
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest

from pointsmith.tables import Column
from pointsmith.tables.fields import StoredColumn, cell
from tests.support.targets import StorePlace, place_of, rows, unordered


@pytest.fixture(params=["store", "postgres"])
def database(request, tmp_path):
    return place_of(request.param, request, tmp_path)


def messages(refused):
    return sorted(refusal.record.message for refusal in refused)


def test_their_types_stay_and_nothing_is_rounded_into_them(database):
    database.query("CREATE TABLE t (n smallint, d numeric(5,2), r real, seen timestamp(0), id uuid, ns integer[])")
    good = {"n": "7", "d": 1.5, "r": 0.1, "seen": "2024-01-01T12:00:00+01:00", "id": str(UUID(int=1)), "ns": [1, None]}
    bad = [{"n": 1.6}, {"n": 40_000}, {"d": 1.005}, {"d": 1000}, {"r": 0.123456789}, {"r": 1e300}, {"r": 1e-60}]
    bad += [{"seen": "2024-01-01T00:00:00.5"}, {"id": "nope"}, {"ns": [1.5]}, {"ns": [2**40]}]
    assert messages(database.load([*bad, good])) == list(range(len(bad)))
    stored = database.query("SELECT n, d, r::text, seen, id, ns FROM t")
    assert stored == [(7, Decimal("1.50"), "0.1", datetime(2024, 1, 1, 11), UUID(int=1), [1, None])]


@pytest.mark.parametrize(
    ("native", "fits", "stored", "misfit"),
    [
        ("time", "10:00:00.1234567", "10:00:00.123456", "10:00:00+02:00"),
        ("time", "10:00", "10:00:00", "2024-01-01 10:00:00"),
        ("timetz", "10:00+05:30", "10:00:00+05:30", "2024-01-01T10:00:00Z"),
        ("timetz", "10:00", "10:00:00+00", "25:00"),
        ("timetz", "10:00Z", "10:00:00+00", "10:00+16:00"),
        ("uuid", str(UUID(int=1)), str(UUID(int=1)), "nope"),
        ("interval", "2 days", "2 days", "soon"),
    ],
)
def test_what_does_not_fit_is_a_reject_that_names_its_column(database, native, fits, stored, misfit):
    database.query(f"CREATE TABLE t (v {native})")
    [refusal] = database.load([{"v": misfit}, {"v": fits}])
    assert "the column 'v'" in refusal.reason
    assert database.query("SELECT v::text FROM t") == [(stored,)]


@pytest.mark.parametrize(("native", "value"), [("BIGNUM", 1.5), ("STRUCT(a int)", {"a": 1.5})])
def test_a_type_that_the_store_would_round_into_takes_no_value(tmp_path, native, value):
    store = StorePlace(tmp_path)
    store.query(f"CREATE TABLE t (v {native})")
    [refusal] = store.load([{"v": value}, {"v": None}])
    assert "cannot write the type" in refusal.reason


def test_a_time_of_day_needs_its_offset_where_the_jobs_zone_has_two():
    with pytest.raises(ValueError, match="needs an offset"):
        cell(StoredColumn(name="v", type="time"), "10:00", ZoneInfo("Europe/Berlin"))


def test_a_merge_updates_each_of_their_rows_that_share_a_key(database):
    database.query(
        "CREATE TABLE t (id int, v int, note text DEFAULT ''); INSERT INTO t VALUES (1, 1, 'a'), (1, 2, 'b')"
    )
    database.load([{"id": 1, "v": 3}], targets={"t": {"mode": "merge", "key": "id"}})
    assert database.query("SELECT * FROM t ORDER BY note") == [(1, 3, "a"), (1, 3, "b")]


def test_a_key_finds_its_column_in_any_case_and_a_late_key_adds_one(database):
    database.query("CREATE TABLE t (deviceid integer)")
    [refusal] = database.load([{"deviceId": 1}, {"DEVICEID": 2, "late": 1}, {"deviceId": 3, "deviceid": 4}])
    assert "would both fill the column 'deviceid'" in refusal.reason
    database.load([{"late": "wider"}])
    assert unordered(database.read()) == unordered(
        [{"deviceid": 1, "late": None}, {"deviceid": 2, "late": "1"}, {"deviceid": None, "late": "wider"}]
    )


def test_a_missing_key_takes_the_default_and_a_null_does_not(database):
    database.query("CREATE TABLE t (n integer, source text DEFAULT 'file')")
    database.load([{"n": 1}, {"n": 2, "source": None}, {"n": 3, "source": "api"}, {}])
    assert database.query("SELECT * FROM t ORDER BY n") == [(1, "file"), (2, None), (3, "api"), (None, "file")]


def test_a_row_that_breaks_a_constraint_is_refused_alone(database):
    database.query("CREATE TABLE sites (id integer PRIMARY KEY); INSERT INTO sites VALUES (1)")
    database.query(
        "CREATE TABLE t (id integer PRIMARY KEY, n integer NOT NULL CHECK (n > 0), site int REFERENCES sites)"
    )
    database.load([{"id": 0, "n": 1}])
    values = [{"id": number, "n": 1, "site": 1} for number in range(60)]
    values[10]["n"], values[20]["n"], values[30]["site"], values[40]["id"], values[50]["id"] = 0, None, 9, 39, 10
    assert messages(database.load(values)) == [0, 10, 20, 30, 40]
    assert database.values("id") == [number for number in range(60) if number not in (20, 30, 40, 50)]


def test_a_merge_updates_their_rows_in_place(database):
    columns = "serial int DEFAULT nextval('s'), id uuid PRIMARY KEY, seen date, v text NOT NULL"
    database.query(f"CREATE SEQUENCE s; CREATE TABLE t ({columns})")
    one, two, three = (str(UUID(int=number)) for number in (1, 2, 3))
    for key in one, two, three:
        database.query(f"INSERT INTO t (id, seen, v) VALUES ('{key}', '2024-05-05', 'theirs')")
    changes = [{"id": one, "seen": "2024-05-06", "v": "new"}, {"id": two, "seen": "2024-05-04", "v": "old"}]
    changes.append({"id": three, "seen": "2024-05-05", "op": "D"})
    targets = {"t": {"mode": "merge", "key": "id", "order_by": "seen", "delete_when": {"op": "D"}}}
    assert database.load(changes, targets=targets) == []
    assert database.query("SELECT serial, v FROM t ORDER BY id") == [(1, "new"), (2, "theirs")]


def test_a_full_load_keeps_their_table_and_its_constraints(database):
    database.query(
        "CREATE TABLE t (id integer PRIMARY KEY, source text DEFAULT 'file'); INSERT INTO t (id) VALUES (1), (9)"
    )
    refused = database.load([{"id": 1}, {"id": 2}], [{"id": 3}, {"id": 2}], targets={"t": {"mode": "replace"}})
    assert [refusal.record.values for refusal in refused] == [{"id": 2}]
    assert database.query("SELECT * FROM t ORDER BY id") == [(1, "file"), (2, "file"), (3, "file")]
    assert len(database.load([{"id": 1}])) == 1


def test_a_full_refresh_empties_their_table_and_keeps_it(database):
    database.query("CREATE TABLE t (id integer PRIMARY KEY)")
    database.load([{"id": 1}, {"id": 2}])
    assert len(database.load([{"id": 1}, {"id": 1.5}], refresh=True)) == 1
    assert database.values("id") == [1]


def test_a_merge_of_declared_columns_leaves_their_other_columns_alone(database):
    database.query("CREATE TABLE t (id integer, v integer, note text); INSERT INTO t VALUES (1, 1, 'theirs')")
    options = {
        "columns": {"t": [Column("id", "int"), Column("v", "int")]},
        "targets": {"t": {"mode": "merge", "key": "id"}},
    }
    database.load([{"id": 1, "v": None}], **options)
    assert database.read() == [{"id": 1, "v": None, "note": "theirs"}]


def test_the_database_computes_a_generated_column_whatever_the_row_says(database):
    stored = " STORED" * (database.block["type"] == "postgres")
    database.query(f"CREATE TABLE t (id integer, v integer, twice integer GENERATED ALWAYS AS (v * 2){stored})")
    assert database.load([{"id": 1, "v": 1, "twice": 9}, {"id": 2, "v": 2}]) == []
    assert database.load([{"id": 1, "v": 3, "twice": 9}], targets={"t": {"mode": "merge", "key": "id"}}) == []
    assert database.values("twice") == [4, 6]
    assert database.load([{"id": 1, "v": 4, "twice": 9}], refresh=True) == []
    assert database.values("twice") == [8]


def test_a_refresh_checks_foreign_keys_against_the_new_rows(database):
    database.query("CREATE TABLE parent (id integer PRIMARY KEY); CREATE TABLE t (id integer REFERENCES parent)")
    database.load(rows([{"id": 1}], "parent"))
    refused = database.load(rows([{"id": 2}], "parent"), [{"id": 2}, {"id": 1}], refresh=True)
    assert [refusal.record.values for refusal in refused] == [{"id": 1}]
    assert database.values("id") == database.values("id", "parent") == [2]
