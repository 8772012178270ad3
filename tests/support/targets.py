"""The three table targets behind one face, so that a test can ask the same of each.

Import `target` together with `postgres` and `postgres_server`.
"""

import itertools
from contextlib import closing, contextmanager

import duckdb
import pyarrow as pa
import pytest

from pointsmith import JobContext, Records, Row, SinkRun
from pointsmith.tables import Origins, Target
from tests.support.servers import library

_streams = itertools.count()


def rows(values, table="t", *, stream=None, first=0):
    """A batch with a message for each row. By default its stream is a new one."""
    stream = f"stream-{next(_streams)}" if stream is None else stream
    numbered = enumerate(values, first)
    return Records.of(Row(table=table, values=one, stream=stream, sequence=at, message=at) for at, one in numbered)


def unordered(found):
    return sorted(found, key=lambda row: repr(sorted(row.items())))


def without_origins(found):
    return [{name: value for name, value in row.items() if name not in Origins.COLUMNS} for row in found]


class Place:
    def __init__(self, folder):
        self.folder = folder

    def context(self, job="job", targets=None, columns=None):
        targets = {name: Target(**target) for name, target in (targets or {}).items()}
        return JobContext(name=job, folder=self.folder, targets=targets, columns=columns or {})

    @contextmanager
    def sink(self, *, job="job", targets=None, columns=None, run=SinkRun(), **settings):  # noqa: B008
        """A sink that has begun."""
        with closing(self.build(self.context(job, targets, columns), **settings)) as sink:
            sink.run = run
            sink.begin()
            yield sink

    def load(self, *batches, refresh=False, **options):
        """One whole run. A batch may be a list of rows for the table `t`. Returns the refusals."""
        refused = []
        with self.sink(**{"run": SinkRun(full_refresh=refresh)} | options) as sink:
            for batch in batches:
                refused += sink.write(rows(batch) if isinstance(batch, list) else batch)
                sink.flush()
            sink.finish()
        return refused

    def values(self, column, table="t"):
        return sorted((row[column] for row in self.read(table)), key=lambda value: (value is not None, value))


class StorePlace(Place):
    def __init__(self, folder):
        super().__init__(folder)
        self.block = {"type": "store"}

    def query(self, sql):
        with duckdb.connect(self.folder / "pointsmith.duckdb") as connection:
            return connection.execute(sql).fetchall()

    def build(self, context):
        return _StoreRows(self.folder / "pointsmith.duckdb", context)

    def read(self, table="t"):
        with duckdb.connect(self.folder / "pointsmith.duckdb") as connection:
            return connection.table(f'main."{table}"').to_arrow_table().to_pylist()


class _StoreRows:
    """`RowTables` as a sink: each call gets a connection and a transaction of its own."""

    def __init__(self, path, context):
        self._path, self._context = path, context
        self.close = duckdb.connect(path).close  # While one connection is open, the others open quickly.

    def begin(self):
        from pointsmith.store.rows import RowTables

        self._tables = RowTables(self._context, refresh=self.run.full_refresh)
        self.__getattr__("begin")()

    def __getattr__(self, name):
        def call(*arguments):
            with duckdb.connect(self._path) as connection:
                connection.execute("CREATE SCHEMA IF NOT EXISTS _pointsmith; BEGIN")
                result = getattr(self._tables, name)(connection, *arguments)
                connection.commit()
                return result

        return call

    def flush(self):
        pass


class PostgresPlace(Place):
    def __init__(self, folder, database):
        super().__init__(folder)
        self.database = database
        self.query = database.query
        self.block = {"type": "postgres", "dsn": database.dsn}

    def build(self, context, **settings):
        from pointsmith_plugins.postgres.sink import PostgresSettings, PostgresSink

        return PostgresSink(PostgresSettings(**{"dsn": self.database.dsn} | settings), context)

    def read(self, table="t"):
        """JSON comes as its text, as it does from the others."""
        psycopg = library("psycopg")
        with psycopg.connect(self.database.dsn, row_factory=psycopg.rows.dict_row) as connection:
            psycopg.types.json.set_json_loads(bytes.decode, connection)
            return without_origins(connection.execute(f'SELECT * FROM "{table}"').fetchall())


class DeltaPlace(Place):
    def __init__(self, folder, **settings):
        super().__init__(folder)
        library("deltalake")
        self.settings = {"path": str(folder / "lake")} | settings
        self.block = {"type": "delta", **self.settings}

    def build(self, context, **settings):
        from pointsmith_plugins.delta.sink import DeltaSettings, DeltaSink

        return DeltaSink(DeltaSettings(**self.settings | settings), context)

    def table(self, name="t"):
        from pointsmith_plugins.delta.sink import DeltaSettings

        options = DeltaSettings(**self.settings).options()
        return library("deltalake").DeltaTable(f"{self.settings['path']}/{name}", storage_options=options)

    def read(self, table="t"):
        return without_origins(pa.table(self.table(table).scan()).to_pylist())


def place_of(kind, request, folder):
    if kind == "postgres":
        return PostgresPlace(folder, request.getfixturevalue("postgres"))
    return {"store": StorePlace, "delta": DeltaPlace}[kind](folder)


@pytest.fixture(params=["store", "postgres", "delta"])
def target(request, tmp_path):
    return place_of(request.param, request, tmp_path)


class Everywhere:
    """The three targets as the sinks of one job."""

    def __init__(self, folder, database):
        self.store, self.postgres, self.delta = StorePlace(folder), PostgresPlace(folder, database), DeltaPlace(folder)
        self.places = self.store, self.postgres, self.delta
        self.blocks = [place.block for place in self.places]

    def read(self, table, *columns):
        """These columns of its rows, sorted. The targets have to agree."""
        found = [sorted(tuple(row[name] for name in columns) for row in place.read(table)) for place in self.places]
        assert found[0] == found[1] == found[2]
        return found[0] if len(columns) > 1 else [value for (value,) in found[0]]


@pytest.fixture
def everywhere(postgres, tmp_path):
    return Everywhere(tmp_path, postgres)
