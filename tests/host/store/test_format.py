"""The store's format, its migration from format 1, and other versions of DuckDB."""

import fcntl
import os
import resource
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import duckdb
import pytest

from pointsmith import Unavailable
from pointsmith.store import files, records, schema
from pointsmith.store.database import Store
from tests.fixtures.make_format_1 import FOLDER
from tests.support.project import Project
from tests.support.servers import library, unavailable

FIXTURE = Path(__file__).parents[2] / "fixtures/format_1.tar.gz"
TABLES = "points", "properties", "events", "rejects", "visits", "sites", "by_site", "_pointsmith.memory"


def unpack(folder):
    with tarfile.open(FIXTURE) as archive:
        archive.extractall(folder, filter="data")


@pytest.fixture
def old(project):
    unpack(project.folder)
    return Store(project.store)


def contents(store):
    found = {table: store.query_table(f"FROM {table}") for table in TABLES}
    with store.reading() as connection:
        types = connection.execute("SELECT column_name, column_type FROM (DESCRIBE points)").fetchall()
        return found | {"types": types, "last": records.last_points(connection, "pumps")}


def version(store):
    return store.query("FROM _pointsmith.format")[1][0][0]


def migrate(store):
    with store.transaction():
        pass


def test_format_1_is_read_as_it_is(project, old):
    before = project.store.read_bytes()
    assert project.cli("query", "SELECT count(*) AS n FROM points", "--format", "jsonl").records == [{"n": 14}]
    assert "negative" in project.cli("rejects", "list", "pumps").stdout
    project.cli("run", "pumps", "--dry-run", status=3)
    assert project.store.read_bytes() == before and not files.log_of(project.store).exists()


def test_the_first_write_migrates_everything(old, monkeypatch):
    monkeypatch.setattr(schema, "_MIGRATED_AT_ONCE", 4)
    before = contents(old)
    assert all(map(len, before.values())) and "ahead" in before["_pointsmith.memory"]["kind"].to_pylist()
    migrate(old)
    assert version(old) == 2 and contents(old) == before


@pytest.fixture
def where_it_was_made(monkeypatch):
    """Format 1 knows a file by its absolute path."""
    with open(f"{FOLDER}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(FOLDER, ignore_errors=True)
        unpack(FOLDER)
        monkeypatch.chdir(FOLDER)
        yield Project(FOLDER)
        shutil.rmtree(FOLDER)


def test_the_job_goes_on_from_its_interrupted_commit(where_it_was_made):
    deltalake, project = library("deltalake"), where_it_was_made
    project.write_lines("inbox/c.jsonl", [{"at": "2025-03-14T08:00:20Z", "v": 20.5}])
    for status in 3, 0:
        project.cli("run", "pumps", status=status)
    values = dict(project.query("SELECT name, list(value ORDER BY time) FROM points GROUP BY name"))
    assert values["v"] == [1.5, 3.5, 7.5, 12.5, 20.5]
    assert values["seen"] == [1, 2, 3, 4, 5] and values["step"] == [0, 2, 4, 5, 8]
    assert project.query("SELECT count(*), count(DISTINCT id) FROM rejects") == [(2, 2)]
    in_lake = duckdb.read_parquet(deltalake.DeltaTable(FOLDER / "lake/visits").file_uris()).select("n").fetchall()
    assert sorted(in_lake) == project.query("SELECT n FROM visits ORDER BY n") == [(n,) for n in range(1, 6)]


def test_columns_and_rows_that_a_user_added_to_points_are_kept(old):
    with duckdb.connect(old.path) as connection:
        connection.execute("ALTER TABLE points ADD note VARCHAR; CREATE INDEX mine ON points (name)")
        connection.execute("INSERT INTO points (name, text, note) VALUES ('by hand', 'open', 'checked')")
    migrate(old)
    assert old.query("SELECT name, text FROM points WHERE job IS NULL")[1] == [("by hand", "open")]
    assert old.query("SELECT max(note) FROM points_format_1")[1] == [("checked",)]


def enlarge(store):
    with duckdb.connect(store.path) as connection:
        connection.execute("INSERT INTO points SELECT p.* REPLACE (random() AS value) FROM points p, range(15000)")


def test_a_full_disk_leaves_format_1_whole(old):
    """A limit on the size of files stands in for the disk."""
    enlarge(old)
    before, limits = contents(old), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1]))
    try:
        with pytest.raises(Unavailable, match="Free some disk space"):
            migrate(old)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert version(old) == 1 and contents(old) == before
    migrate(old)
    assert version(old) == 2 and contents(old) == before


KILLED_MIGRATION = """
import os, sys, threading
from pathlib import Path
from pointsmith.store import schema
from pointsmith.store.database import Store

def migrate(connection, real=schema._migrate_from_1):
    kill = threading.Timer(float(sys.argv[3]), os.kill, [os.getpid(), 9])
    if sys.argv[2] == "start":
        kill.start()
    real(connection)
    if sys.argv[2] == "commit":
        kill.start()

schema._migrate_from_1 = migrate
with Store(Path(sys.argv[1])).transaction():
    pass
"""


@pytest.mark.slow
@pytest.mark.parametrize(("moment", "delay"), [("start", 0.08), *(("commit", each) for each in (0, 0.01, 0.04, 0.3))])
def test_a_killed_migration_loses_nothing(old, moment, delay):
    enlarge(old)
    before = contents(old)
    killed = subprocess.run([sys.executable, "-c", KILLED_MIGRATION, old.path, moment, str(delay)])
    assert killed.returncode == -signal.SIGKILL and contents(old) == before
    migrate(old)
    assert version(old) == 2 and contents(old) == before


KILLED_WRITER = """
import os, sys
from datetime import UTC, datetime
from pathlib import Path
from pointsmith import Point, Records
from pointsmith.store import records
from pointsmith.store.database import Store

store, time = Store(Path(sys.argv[1])), datetime.now(UTC)
for value in 1.5, 2.5:
    with store.transaction() as connection:
        point = Point(entity="pump", name="late", time=time, value=value, tags={"a": "b"})
        records.insert(connection, "other", Records.of([point]), replace=True)
os.kill(os.getpid(), 9)
"""
READ_ALL = """
import duckdb, sys
with duckdb.connect(sys.argv[1], read_only=sys.argv[2] == "r") as store:
    store.execute("SET TimeZone = 'UTC'")
    for table in sys.argv[3:]:
        print(store.execute(f"SELECT column_name, column_type FROM (DESCRIBE {table})").fetchall())
        print(store.execute(f"SELECT COLUMNS(*)::VARCHAR FROM {table}").fetchall())
"""


@pytest.fixture(scope="session")
def python_with_duckdb_1_4(tmp_path_factory):
    if ready := os.environ.get("POINTSMITH_DUCKDB_1_4"):
        return ready
    folder = tmp_path_factory.mktemp("duckdb")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    if subprocess.run([folder / "bin/pip", "install", "-q", "--retries", "0", "duckdb==1.4.*"]).returncode:
        unavailable("DuckDB 1.4 could not be installed")
    return folder / "bin/python"


@pytest.mark.slow
@pytest.mark.parametrize("killed_writer", ["after a run", "of a new store", ""])
def test_duckdb_1_4_opens_a_new_store(project, python_with_duckdb_1_4, killed_writer):
    tables = ["points", "properties", "events", "rejects"]
    if killed_writer != "of a new store":
        script = (
            'app.ProcessJson()\napp.WriteEvent("e")\napp.WriteProperty("p", {"a": 1})\napp.WriteRow("t", input.Json)'
        )
        project.write("inbox/a.jsonl", '{"v": 1.5, "mode": "eco", "id": 9007199254740993}\n{broken\n')
        project.cli("run", project.job(script), status=3)
        Store(project.store).checkpoint()
        tables.append("t")
    if killed_writer:
        assert subprocess.run([sys.executable, "-c", KILLED_WRITER, project.store]).returncode == -signal.SIGKILL
    assert files.log_of(project.store).exists() == bool(killed_writer)

    def read(python, mode):
        return subprocess.check_output([python, "-c", READ_ALL, project.store, mode, *tables], text=True)

    ours = read(sys.executable, "r")
    assert ("'2.5'" if killed_writer else "'eco'") in ours
    assert read(python_with_duckdb_1_4, "r") == read(python_with_duckdb_1_4, "w") == read(sys.executable, "w") == ours
