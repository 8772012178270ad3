"""The sink's own tables. docs/reference/sinks/postgres.md describes their format."""

from collections.abc import Iterable, Mapping

from pointsmith.tables import (
    Origins,
    StoredColumn,
    quoted,
)
from pointsmith_plugins.postgres.catalog import read_columns
from pointsmith_plugins.postgres.database import Database

MARKS, TOMBSTONES, TABLES = "_pointsmith_marks", "_pointsmith_tombstones", "_pointsmith_tables"
ORIGINS = [f"{name} bigint" for name in Origins.COLUMNS]
ADD_ORIGINS = ", ".join(f"ADD COLUMN {column}" for column in ORIGINS)
DEFINITIONS = {
    MARKS: "(job text, stream text, sequence bigint NOT NULL, PRIMARY KEY (job, stream))",
    TOMBSTONES: (
        f"(table_name text, key text, ordering text NOT NULL, {', '.join(ORIGINS)}, PRIMARY KEY (table_name, key))"
    ),
    TABLES: "(name text PRIMARY KEY, relation regclass, made boolean NOT NULL, columns text, jobs text[] NOT NULL)",
}
_UNRECORDED = "no origin up to "
"""Before a stream's name in the table of marks: its mark when a table last gained `Origins.COLUMNS`."""


def lacks_origins(relation: str) -> str:
    """SQL for whether that table has neither column, and this role could add them."""
    return (
        f"EXISTS (SELECT FROM pg_class WHERE oid = {relation} AND pg_has_role(relowner, 'USAGE')) AND "
        f"NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = {relation} AND attname IN {Origins.COLUMNS})"
    )


class Bookkeeping:
    def __init__(self, database: Database, origins: Origins, *, create: bool) -> None:
        self.database = database
        self.job = origins.job
        self.origins = origins
        self.tombstones_have_origins = False
        self.create = create
        self.present: set[str] = set()
        self.untyped: dict[str, list[StoredColumn]] = {}
        """By table, the columns whose notes a full refresh has dropped."""

    def definition(self, table: str) -> str:
        return f"CREATE TABLE {self.database.qualified(table)} {DEFINITIONS[table]}"

    def prepare(self) -> None:
        database = self.database
        if self.create:
            database.lock("schema", "")
            if not database.run("SELECT 1 FROM pg_namespace WHERE nspname = $1::name", database.schema):
                database.run(f"CREATE SCHEMA {quoted(database.schema)}")
            for table in DEFINITIONS:
                if not database.has(table):
                    database.run(self.definition(table))
            if database.run(f"SELECT WHERE {lacks_origins('to_regclass($1)')}", database.qualified(TOMBSTONES)):
                database.run(f"ALTER TABLE {database.qualified(TOMBSTONES)} {ADD_ORIGINS}")
        self.present = set(filter(database.has, DEFINITIONS))
        self.tombstones_have_origins = read_columns(database, TOMBSTONES)[1].keys() >= set(Origins.COLUMNS)

    def marks(self, streams: Iterable[str]) -> dict[str, int]:
        if MARKS not in self.present:
            return {}
        sql = f"SELECT stream, sequence FROM {self.database.qualified(MARKS)} WHERE job = $1 AND stream = ANY($2)"
        return dict(self.database.run(sql, self.job, list(streams)))

    def has_marks(self) -> bool:
        sql = f"SELECT FROM {self.database.qualified(MARKS)} WHERE job = $1 LIMIT 1"
        return MARKS in self.present and bool(self.database.run(sql, self.job))

    def advance(self, marks: Mapping[str, int]) -> dict[str, int]:
        """Saves these marks, and returns those that were there. The caller holds the job's lock."""
        if MARKS not in self.present or not marks:
            return {}
        run, table, saved = self.database.run, self.database.qualified(MARKS), self.marks(marks)
        run(
            f"INSERT INTO {table} AS saved (job, stream, sequence) SELECT $1, * FROM unnest($2::text[], $3::bigint[]) "
            "ON CONFLICT (job, stream) DO UPDATE SET sequence = greatest(saved.sequence, excluded.sequence)",
            self.job,
            list(marks),
            list(marks.values()),
        )
        return saved

    def rewind(self) -> None:
        """Moves the marks that are inside the replacement's ranges to just below them."""
        replacement = self.origins.replacement
        if marks := self.origins.rewound(self.marks(replacement.ranges if replacement else ())):
            self.database.run(
                f"UPDATE {self.database.qualified(MARKS)} SET sequence = mark "
                "FROM unnest($2::text[], $3::bigint[]) AS rewound (name, mark) WHERE job = $1 AND stream = name",
                self.job,
                list(marks),
                list(marks.values()),
            )

    def note_unrecorded(self, jobs: list[str]) -> None:
        """What these jobs have written so far has no origin."""
        table = self.database.qualified(MARKS)
        self.database.run(
            f"INSERT INTO {table} (job, stream, sequence) SELECT job, $2 || stream, sequence FROM {table} "
            "WHERE job = ANY($1) AND NOT starts_with(stream, $2) "
            "ON CONFLICT (job, stream) DO UPDATE SET sequence = excluded.sequence",
            jobs,
            _UNRECORDED,
        )

    def unrecorded(self, streams: Iterable[str]) -> dict[str, int]:
        marks = self.marks(_UNRECORDED + stream for stream in streams)
        return {stream.removeprefix(_UNRECORDED): mark for stream, mark in marks.items()}

    def forget_marks(self) -> None:
        if MARKS in self.present:
            self.database.run(f"DELETE FROM {self.database.qualified(MARKS)} WHERE job = $1", self.job)

    def forget_tombstones(self, table: str) -> None:
        if TOMBSTONES in self.present:
            self.database.run(f"DELETE FROM {self.database.qualified(TOMBSTONES)} WHERE table_name = $1", table)

    def notes(self, table: str) -> tuple[bool, str | None]:
        """Whether the sink made this table, and its notes on the columns."""
        if not self.create:
            return False, None
        sql = f"SELECT made, columns FROM {self.database.qualified(TABLES)} WHERE relation = to_regclass($1)"
        found = self.database.run(sql, self.database.qualified(table))
        return found[0] if found else (False, None)

    def note(self, table: str, *, made: bool, columns: str | None) -> None:
        sql = f"UPDATE {self.database.qualified(TABLES)} SET relation = to_regclass($2), made = $3, columns = $4"
        self.enrol(table)
        self.database.run(f"{sql} WHERE name = $1", table, self.database.qualified(table), made, columns)

    def enrol(self, table: str) -> None:
        """Notes that the job writes to this table."""
        # The upsert would lock the line until the commit even if it changed nothing.
        enrolled = f"SELECT FROM {self.database.qualified(TABLES)} WHERE name = $1 AND $2 = ANY(jobs)"
        if self.create and not self.database.run(enrolled, table, self.job):
            self.database.run(
                f"INSERT INTO {self.database.qualified(TABLES)} AS saved (name, made, jobs) "
                "VALUES ($1, false, ARRAY[$2]) ON CONFLICT (name) "
                "DO UPDATE SET jobs = saved.jobs || excluded.jobs WHERE NOT saved.jobs @> excluded.jobs",
                table,
                self.job,
            )

    def writers(self) -> dict[str, list[str]]:
        """The jobs that have written to each table."""
        sql = f"SELECT name, jobs FROM {self.database.qualified(TABLES)}"
        return dict(self.database.run(sql)) if self.create else {}
