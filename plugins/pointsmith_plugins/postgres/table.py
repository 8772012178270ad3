"""One table in PostgreSQL."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import pyarrow as pa
from psycopg import DataError
from psycopg.adapt import PyFormat, Transformer

from pointsmith import PointsmithError
from pointsmith.kit import did_you_mean
from pointsmith.tables import (
    Cells,
    NameRules,
    Origins,
    StoredColumn,
    Table,
    UnusableTable,
    holds_series,
    quoted,
    show,
    to_notes,
    with_notes,
)
from pointsmith_plugins.postgres.bookkeeping import ORIGINS, TOMBSTONES, Bookkeeping
from pointsmith_plugins.postgres.catalog import Traits, native_type, read_columns, read_traits, widening, would_round

EXPIRED_AT_ONCE = 20_000

_SYSTEM_COLUMNS = "tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"


class PostgresTable(Table):
    names = NameRules(longest=63, ignores_case=False, reserved=(*_SYSTEM_COLUMNS, *Origins.COLUMNS))
    unlimited_decimals = True
    holds_nul = False

    wants_origins = False
    """Whether it gets `Origins.COLUMNS` when it is made."""
    traits: Traits
    untyped: list[StoredColumn]
    """The columns that a full refresh has not filled so far. To the rows, they are not there."""

    def __init__(self, bookkeeping: Bookkeeping, name: str) -> None:
        self._bookkeeping = bookkeeping
        self._database = database = bookkeeping.database
        self._run = database.run
        self.name = self.names.choose(name)
        if (
            not database.has(self.name)
            and database.has(self.name.lower())
            and not bookkeeping.notes(self.name.lower())[0]
        ):
            self.name = self.name.lower()  # Its owner wrote the name without quotes.
        self.qualified = database.qualified(self.name)
        self.altered = False
        self._read_fields()
        # Jobs do not touch each other's points, so a long load need not keep the others waiting.
        if not holds_series(self, name):
            database.lock("table", self.name)
            self._read_fields()
        self.can_alter = bookkeeping.create and not self.traits.is_view

    def require(self) -> None:
        """Raises unless rows can go into the table, or it can be made."""
        # An array type gives way to a table that wants its name.
        is_a_type = "SELECT FROM pg_type WHERE oid = to_regtype($1) AND typelem = 0"
        if not self.traits.takes_rows or (self.fields is None and self._run(is_a_type, self.qualified)):
            raise UnusableTable(
                f"In PostgreSQL, {self.qualified} is an index, a sequence, a type or a view that takes no rows. "
                "Choose another name."
            )
        if self.fields is None and not self.can_alter:
            sql = "SELECT table_name FROM information_schema.tables WHERE table_schema = $1"
            hint = did_you_mean(self.name, [name for (name,) in self._run(sql, self._database.schema)])
            raise UnusableTable(
                f"PostgreSQL has no table {self.qualified}.{hint} Create it, or remove `create: false` from the sink."
            )

    def reshape(self, fields: list[StoredColumn], expressions: dict[str, str]) -> None:
        stored = {field.name: field for field in self.fields or ()}
        new = [field for field in fields if field.name not in stored]
        if not self.can_alter:
            hint = did_you_mean(new[0].name, stored)
            advice = "Add it to the view" if self.traits.is_view else "Add it, or remove `create: false` from the sink"
            raise PointsmithError(
                f"The PostgreSQL table {self.qualified} has no column {', '.join(repr(one.name) for one in new)}."
                f"{hint} {advice}."
            )
        self.altered = True
        types = {field.name: self._type(field, expressions) for field in new}
        untyped = {field.name: field.native for field in self.untyped}
        added = [f"{quoted(name)} {native}" for name, native in types.items() if name not in untyped]
        if self.fields is None:
            self._run(f"CREATE TABLE {self.qualified} ({', '.join(added + ORIGINS * self.wants_origins)})")
            self._bookkeeping.forget_tombstones(self.name)
            self.made = True
        else:
            changes = [f"ADD COLUMN {column}" for column in added]
            for name, native in types.items():
                if untyped.get(name, native) != native:
                    changes.append(f"ALTER {quoted(name)} TYPE {native} USING NULL")
            for field in fields:
                if (old := stored.get(field.name)) and (native := native_type(field)) != old.native:
                    changes.append(f"ALTER {quoted(field.name)} TYPE {native} USING {widening(old, field)}")
            if changes:
                self._database.check_deferred()  # A table with checks pending cannot be altered.
                self._run(f"ALTER TABLE {self.qualified} {', '.join(changes)}")
        self._bookkeeping.note(self.name, made=self.made, columns=to_notes(fields))
        self._read_fields()

    def screen(self, rows: Cells, key: list[str]) -> dict[int, str]:
        changed = {}
        for field in self.fields or ():
            if field.name not in rows.columns or field.item_type != "other":
                continue
            condition = would_round(self._database, field, self._casts[field.name])
            if condition is None and len(rows) > 1:
                continue
            # A row that the server refuses comes back alone. Its own error would not name the column.
            condition = condition or f"c1::{self._casts[field.name]}::text IS NULL AND c1 IS NOT NULL"
            source, _, texts = self._incoming(rows.select([field.name]))
            try:
                found = self._run(f"SELECT place - 1, c1 FROM {source} WHERE {condition}", *texts)
            except DataError as error:
                error.add_note(f"the table {self.name!r}: the column {field.name!r}")
                raise
            for index, text in found:
                changed[index] = f"the column {field.name!r}: {show(text)} does not fit the type {field.native}"
        return changed

    @property
    def takes_copy(self) -> bool:
        """COPY passes over rules, and refuses views and row-level security."""
        return not (self.traits.has_rules or self.traits.has_policies)

    def copy_columns(self, records: pa.RecordBatch) -> None:
        """As `insert`, for a table that `takes_copy`, of text and numbers that come with their origins."""
        from pyarrow import csv

        given = [name for name in records.column_names if name not in self.traits.generated]
        text = pa.BufferOutputStream()
        csv.write_csv(records.select(given), text, csv.WriteOptions(include_header=False))  # It quotes all text.
        statement = f"COPY {self.qualified} ({', '.join(map(quoted, given))}) FROM STDIN (FORMAT csv)"
        with self._database.connection.cursor().copy(statement) as copy:
            copy.write(text.getvalue().to_pybytes())

    def insert(self, rows: Cells) -> None:
        rows = self._with_origins(rows)
        given = [name for name in rows.columns if name not in self.traits.generated]
        rows = Cells(rows.places, {name: rows.columns[name] for name in given}, rows.computed)
        if rows.computed or not rows.columns or not self.takes_copy:
            source, values, texts = self._incoming(rows)
            columns = f"({', '.join(map(quoted, values))}) OVERRIDING SYSTEM VALUE" if values else ""
            self._run(
                f"INSERT INTO {self.qualified} {columns} SELECT {', '.join(values.values())} FROM {source}", *texts
            )
            return
        statement = f"COPY {self.qualified} ({', '.join(map(quoted, rows.columns))}) FROM STDIN"
        with self._database.connection.cursor().copy(statement) as copy:
            for row in zip(*rows.columns.values(), strict=True):
                copy.write_row(row)

    def find(self, keys: Cells, columns: list[str]) -> list[Sequence[Any]]:
        source, values, texts = self._incoming(keys)
        wanted = ", ".join(["incoming.place - 1", *(f"stored.{quoted(name)}::text" for name in columns)])
        match = self._matching(values, list(keys.columns))
        return self._run(f"SELECT {wanted} FROM {self.qualified} AS stored JOIN {source} ON {match}", *texts)

    def tombstones(self, keys: list[str]) -> dict[str, str]:
        if TOMBSTONES not in self._bookkeeping.present:
            return {}
        sql = (
            f"SELECT key, ordering FROM {self._database.qualified(TOMBSTONES)} WHERE table_name = $1 AND key = ANY($2)"
        )
        return dict(self._run(sql, self.name, keys))

    def delete(self, keys: Cells) -> None:
        source, values, texts = self._incoming(keys)
        match = self._matching(values, list(values))
        self._run(f"DELETE FROM {self.qualified} AS stored USING {source} WHERE {match}", *texts)

    def index(self, columns: Sequence[str]) -> None:
        """Indexes a table that the sink made and still owns, unless an index starts with these columns."""
        needed = (
            "SELECT FROM pg_class WHERE oid = to_regclass($1) AND pg_has_role(relowner, 'USAGE') AND NOT EXISTS ("
            "SELECT FROM pg_index WHERE indrelid = pg_class.oid AND $2::text[] <@ ARRAY("
            "SELECT attname::text FROM pg_attribute WHERE attrelid = indrelid AND "
            "attnum = ANY(indkey[0:cardinality($2::text[]) - 1])))"
        )
        if self.made and self._run(needed, self.qualified, list(columns)):
            self._database.lock("table", self.name)
            if self._run(needed, self.qualified, list(columns)):
                self._run(f"CREATE INDEX ON {self.qualified} ({', '.join(map(quoted, columns))})")

    def expire(self, job: str, before: datetime) -> None:
        """Deletes a job's older points or events, oldest first, with a transaction for each step."""
        older = f"FROM {self.qualified} WHERE job = $1 AND time > $2::timestamptz AND time < $3"
        start = "-infinity"
        while found := self._run(
            f"SELECT time::text {older} ORDER BY time OFFSET $4 LIMIT 1", job, start, before, EXPIRED_AT_ONCE
        ):
            self._run(f"DELETE {older} AND time <= $4::timestamptz", job, start, before, found[0][0])
            self._database.connection.commit()
            start = found[0][0]
        self._run(f"DELETE {older}", job, start, before)
        self._database.connection.commit()

    def update(self, rows: Cells, key: list[str]) -> None:
        source, values, texts = self._incoming(self._with_origins(rows))
        match, fixed = self._matching(values, key), {*key, *self.traits.generated}
        if sets := ", ".join(f"{quoted(name)} = {sql}" for name, sql in values.items() if name not in fixed):
            self._run(f"UPDATE {self.qualified} AS stored SET {sets} FROM {source} WHERE {match}", *texts)

    def keep_tombstones(self, keys: list[str], orders: list[str], places: list[int]) -> None:
        columns: dict[str, list[Any]] = {"ordering": orders}
        arrays = "$2::text[], $3::text[]"
        if self._bookkeeping.tombstones_have_origins:
            origins = self._bookkeeping.origins.of(self.landing_at(places))
            columns |= {name: each.to_pylist() for name, each in origins.items()}
            arrays += ", $4::bigint[], $5::bigint[]"
        sql = (
            f"INSERT INTO {self._database.qualified(TOMBSTONES)} (table_name, key, {', '.join(columns)}) "
            f"SELECT $1, * FROM unnest({arrays}) ON CONFLICT (table_name, key) "
            f"DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in columns)}"
        )
        self._run(sql, self.name, keys, *columns.values())

    def _read_fields(self) -> None:
        self.made, notes = self._bookkeeping.notes(self.name)
        fields, self._casts = read_columns(self._database, self.name)
        self.traits = read_traits(self._database, self.name)
        fields = with_notes(fields, notes, native_type)
        unnoted = {field.name for field in fields if field.origin == "foreign"}
        self.untyped = [field for field in self._bookkeeping.untyped.get(self.name, ()) if field.name in unnoted]
        has_origins = all(self._casts.get(name) == "bigint" for name in Origins.COLUMNS)
        self.origins = self._bookkeeping.origins if has_origins else None
        hidden = {field.name for field in self.untyped}.union(Origins.COLUMNS if has_origins else ())
        exists = fields or self._database.has(self.name)
        self.fields = [field for field in fields if field.name not in hidden] if exists else None

    def _type(self, field: StoredColumn, expressions: dict[str, str]) -> str:
        if field.type != "sql":
            return native_type(field)
        sql = f"SELECT format_type(pg_typeof((SELECT ({expressions[field.name]}) WHERE false)), -1)"
        return str(self._run(sql)[0][0])

    def _incoming(self, rows: Cells) -> tuple[str, dict[str, str], list[list[str | None]]]:
        """The rows as the relation `incoming`: its SQL, the SQL for each column, and the values to bind."""
        dumper = Transformer(self._database.connection).get_dumper

        def text(value: Any) -> str | None:
            if value is None or type(value) is str:
                return value
            return bytes(dumper(value, PyFormat.TEXT).dump(value) or b"").decode()

        texts = [list(map(text, values)) for values in rows.columns.values()] or [[None] * len(rows)]
        numbers = range(1, len(texts) + 1)
        arrays, names = ", ".join(f"${n}::text[]" for n in numbers), ", ".join(f"c{n}" for n in numbers)
        values = {name: f"incoming.c{n}::{self._casts[name]}" for n, name in enumerate(rows.columns, 1)}
        computed = {name: f"({sql})" for name, sql in rows.computed.items()}
        return f"unnest({arrays}) WITH ORDINALITY AS incoming({names}, place)", values | computed, texts

    def _matching(self, values: dict[str, str], key: list[str]) -> str:
        casts = {name: "::jsonb" * (self._casts[name] == "json") for name in key}  # The type json has no equality.
        return " AND ".join(f"stored.{quoted(name)}{cast} = {values[name]}{cast}" for name, cast in casts.items())

    def _with_origins(self, rows: Cells) -> Cells:
        """Points, properties and events come with theirs."""
        if not self.origins or Origins.COLUMNS[0] in rows.columns:
            return rows
        origins = {name: each.to_pylist() for name, each in self.origins.of(self.landing_at(rows.places)).items()}
        return Cells(rows.places, rows.columns | origins, rows.computed)
