"""One row table in the store: a view over a table that also knows each row's origin, or a user's own table."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from pointsmith.api.sink import Replacement
from pointsmith.store.arrow import register
from pointsmith.store.rows.catalog import Relation, foreign_field, native_type, widening
from pointsmith.store.rows.constraints import PLACE, conditions
from pointsmith.store.rows.plain import alike_fields, plain_fields
from pointsmith.tables.columns import show
from pointsmith.tables.fields import StoredColumn, to_notes, with_notes
from pointsmith.tables.landing import TableSpec
from pointsmith.tables.merge import ranking
from pointsmith.tables.names import NameRules, quoted
from pointsmith.tables.origins import Origins, range_table
from pointsmith.tables.table import Cells, Table

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

SCHEMA = "_pointsmith"
JOB, STREAM, SEQUENCE = "_pointsmith_job", *Origins.COLUMNS
BOOKKEEPING = f"""
    CREATE TABLE IF NOT EXISTS {SCHEMA}.row_columns (relation VARCHAR, columns VARCHAR);
    CREATE TABLE IF NOT EXISTS {SCHEMA}.row_writers (job VARCHAR, name VARCHAR);
    CREATE TABLE IF NOT EXISTS {SCHEMA}.row_tombstones
        (name VARCHAR, key VARCHAR, ordering VARCHAR, job VARCHAR, stream VARCHAR, sequence BIGINT);
"""
# Rows from format 1 have no sequence, and go only with their whole stream.
_IN_RANGE = (
    "stored.{0} = redone.stream AND "
    f"coalesce(stored.{{1}}, CASE WHEN redone.stop = {Replacement.END} THEN 0 END) "
    "BETWEEN redone.start AND redone.stop - 1"
)


class StoreTable(Table):
    names = NameRules(reserved=(JOB, STREAM, SEQUENCE, PLACE))

    replacement: Replacement | None = None

    def __init__(self, connection: "DuckDBPyConnection", job: str, name: str) -> None:
        self._connection = connection
        self._job = job
        self.public = Relation("main", self.names.choose(name))
        self.name = self.public.name.lower()
        self.is_users = bool(self.public.listed(connection, "duckdb_tables", "1"))
        self.relation = self.public if self.is_users else Relation(SCHEMA, f"rows:{self.name}")
        self._load_prefix = ""
        """Set while it works on the staging copy."""
        self._read_fields()
        shown = self.is_users or self.public.listed(connection, "duckdb_views", "1")
        self.is_users_view = bool(shown) and self.fields is None
        if self.fields is not None and not shown:
            self._show()

    def stage(self, prefix: str, fields: list[StoredColumn] | None) -> None:
        """From now on, works on a staging copy of the table. A missing one is made, empty, with these columns."""
        defaults = self._defaults
        self.relation, self._load_prefix = Relation(SCHEMA, prefix + self.name), prefix
        self._read_fields()
        if self.fields is None and fields is not None:
            self._create(fields, {}, defaults)
            self._note(fields)

    def copy_from(self, staged: "StoreTable") -> None:
        if staged.fields != self.fields:
            self.reshape(staged.fields or [], {})
        names = [field.name for field in self.fields or () if field.name not in self._generated]
        columns = ", ".join([*map(quoted, names), *self._hidden])
        self._execute(f"INSERT INTO {self.relation} ({columns}) SELECT {columns} FROM {staged.relation}")
        tombstones, names = f"{SCHEMA}.row_tombstones", [self.name, staged.relation.name]
        superseded = f"name = $1 AND key IN (SELECT key FROM {tombstones} WHERE name = $2)"
        self._execute(f"DELETE FROM {tombstones} WHERE {superseded}", *names)
        self._execute(f"UPDATE {tombstones} SET name = $1 WHERE name = $2", *names)

    def keep_winners(self, spec: TableSpec) -> None:
        """Where rows that were copied in have the key of another job's row, keeps the one that a merge would."""
        names = {field.key: field.name for field in self.fields or ()}
        key, order_by = ([names.get(one, one) for one in some] for some in (spec.target.key, spec.target.order_by))
        rank = ranking(self, order_by, spec.zone)
        orders = [", ".join(f"{side}.{quoted(name)}::VARCHAR" for name in order_by) for side in ("ours", "theirs")]
        pairs = self._execute(
            f"SELECT ours.rowid, [{orders[0]}], theirs.rowid, [{orders[1]}] "
            f"FROM {self.relation} ours JOIN {self.relation} theirs USING ({', '.join(map(quoted, key))}) "
            f"WHERE ours.{JOB} = $1 AND theirs.{JOB} != $1",
            self._job,
        )
        losers = [ours if rank(new) < rank(old) else theirs for ours, new, theirs, old in pairs]
        self._execute(f"DELETE FROM {self.relation} WHERE rowid IN (SELECT unnest(?::BIGINT[]))", losers)

    def count(self) -> int:
        """The rows that `clear` would remove."""
        if self.fields is None:
            return 0
        where, values = ("", []) if self.is_users else (f"WHERE {JOB} = ?", [self._job])
        return int(self._execute(f"SELECT count(*) FROM {self.relation} {where}", *values)[0][0])

    def is_shared(self) -> bool:
        """Whether it is known to hold rows of another job."""
        sql = f"SELECT 1 FROM {self.relation} WHERE {JOB} != ? LIMIT 1"
        return not self.is_users and self.fields is not None and bool(self._execute(sql, self._job))

    def lacks_sequences(self, messages: Replacement) -> bool:
        """Whether a range starts amid rows of format 1. Those come before all that have a sequence."""
        if self.fields is None:
            return False
        firsts = self._execute(
            f"SELECT {STREAM}, min({SEQUENCE}) FROM {self.relation} WHERE {JOB} = ? GROUP BY 1 "
            f"HAVING count({SEQUENCE}) < count(*)",
            self._job,
        )
        ranges = ((messages.ranges[stream], first) for stream, first in firsts if stream in messages.ranges)
        return any(each != range(Replacement.END) and (first is None or each.start < first) for each, first in ranges)

    def spared(self, keys: Cells) -> set[int]:
        if self.is_users or not self.replacement or self.replacement.is_latest:
            return set()
        ranges = self.replacement.ranges
        return {
            number
            for number, job, stream, sequence in self.find(keys, [JOB, STREAM, SEQUENCE])
            if job != self._job or int(sequence or -1) not in ranges.get(stream, ())
        }

    def clear(self, messages: Replacement | None = None) -> None:
        """Removes the job's rows and tombstones, of these messages or of all. A user's table is emptied whole."""
        where = "WHERE stored.{2} = $1"
        if messages:
            self._connection.register("redone", range_table(messages, str, pa.string()))
            where = f"USING redone {where} AND {_IN_RANGE}"
        if self.is_users:
            self._execute(f"DELETE FROM {self.relation}")
        elif self.fields is not None:
            self._execute(f"DELETE FROM {self.relation} stored {where.format(STREAM, SEQUENCE, JOB)}", self._job)
        sql = f"DELETE FROM {SCHEMA}.row_tombstones stored {where.format('stream', 'sequence', 'job')} AND name = $2"
        self._execute(sql, self._job, self.name)

    def drop_if_empty(self) -> None:
        if not self.is_users and self.fields is not None and not self._execute(f"SELECT 1 FROM {self.public} LIMIT 1"):
            self._execute(f"DROP VIEW {self.public}")
            drop(self._connection, self.relation)

    def reshape(self, fields: list[StoredColumn], expressions: dict[str, str]) -> None:
        if self.fields is None:
            self._create(fields, expressions, {})
        else:
            stored = {field.name: field for field in self.fields}
            for field in fields:
                alter, old = f"ALTER TABLE {self.relation}", stored.get(field.name)
                if old is None:
                    self._execute(f"{alter} ADD COLUMN {quoted(field.name)} {self._type(field, expressions)}")
                elif (native := native_type(field)) != old.native:
                    self._execute(f"{alter} ALTER {quoted(field.name)} TYPE {native} USING {widening(old, field)}")
        self._note(fields)
        if not self.is_users and not self._load_prefix:
            self._show()

    def screen(self, rows: Cells, key: list[str]) -> dict[int, str]:
        if not self.is_users or not rows.columns:
            return {}
        broken: dict[int, str] = {}
        casts = self._offer(rows, "TRY_CAST")
        for number, (name, cast) in enumerate(casts.items()):
            if (field := self.field(name)).item_type == "other":
                failed = f"c{number} IS NOT NULL AND {cast} IS NULL"
                if field.type != "other":
                    failed = f"list_count(c{number}) > list_count({cast})"
                for (index,) in self._execute(f"SELECT {PLACE} FROM incoming WHERE {failed}"):
                    value = show(rows.columns[name][index])
                    broken.setdefault(index, f"the column {name!r}: {value} does not fit the type {field.native}")
        columns = ", ".join(f"{cast} AS {quoted(name)}" for name, cast in casts.items())
        fresh = f"SELECT {PLACE}, {columns} FROM incoming WHERE {PLACE} NOT IN (SELECT unnest($1::BIGINT[]))"
        for text, condition in conditions(self._connection, self.public, self.relation, set(casts), key, self._parent):
            sql = f"WITH fresh AS ({fresh}) SELECT {PLACE} FROM fresh AS this WHERE {condition}"
            broken |= {index: f"it breaks the constraint {text}" for (index,) in self._execute(sql, list(broken))}
        return broken

    def insert_alike(self, texts: pa.Array, places: range) -> bool:
        if self.is_users or not (fields := alike_fields(texts, self.fields or ())):
            return False
        self._offer_texts(texts, places)
        self._insert_texts(fields)
        return True

    def insert_plain(self, texts: pa.Array, places: range) -> bool:
        self._offer_texts(texts, places)
        if self.is_users or not (fields := plain_fields(self._connection, self.fields or ())):
            return False
        self._insert_texts(fields)
        return True

    def _offer_texts(self, texts: pa.Array, places: range) -> None:
        register(self._connection, "incoming", pa.table({"json": texts, **self._origins_at(places)}))

    def _insert_texts(self, fields: list[StoredColumn]) -> None:
        columns = ", ".join([*(quoted(field.name) for field in fields), *self._hidden])
        values = f"unnest(from_json(json, ?)), ?, {STREAM}, {SEQUENCE}"
        sql = f"INSERT INTO {self.relation} ({columns}) SELECT {values} FROM incoming"
        self._execute(sql, json.dumps({field.key: field.native for field in fields}), self._job)

    def insert(self, rows: Cells) -> None:
        values = {name: sql for name, sql in self._values(rows).items() if name not in self._generated}
        if values:
            columns = ", ".join(map(quoted, values))
            self._execute(f"INSERT INTO {self.relation} ({columns}) SELECT {', '.join(values.values())} FROM incoming")
        for _ in () if values else rows.places:
            self._execute(f"INSERT INTO {self.relation} DEFAULT VALUES")

    def find(self, keys: Cells, columns: list[str]) -> list[Sequence[Any]]:
        match = _matching(self._offer(keys), list(keys.columns))
        wanted = ", ".join([f"incoming.{PLACE}", *(f"stored.{quoted(name)}::VARCHAR" for name in columns)])
        return list(self._execute(f"SELECT {wanted} FROM {self.relation} AS stored JOIN incoming ON {match}"))

    def tombstones(self, keys: list[str]) -> dict[str, str]:
        self._connection.register("incoming", pa.table({"key": keys}))
        # A staging copy has its own, and heeds those of other jobs.
        ours = "name = $1 OR (name = $2 AND job != $3)"
        sql = f"SELECT key, ordering FROM {SCHEMA}.row_tombstones WHERE ({ours}) AND key IN (FROM incoming)"
        return dict(self._execute(f"{sql} ORDER BY name = $1", self._load_prefix + self.name, self.name, self._job))

    def delete(self, keys: Cells) -> None:
        match = _matching(self._offer(keys), list(keys.columns))
        self._execute(f"DELETE FROM {self.relation} AS stored USING incoming WHERE {match}")

    def update(self, rows: Cells, key: list[str]) -> None:
        values, fixed = self._values(rows), {*key, *self._generated}
        if sets := ", ".join(f"{quoted(name)} = {sql}" for name, sql in values.items() if name not in fixed):
            self._execute(f"UPDATE {self.relation} AS stored SET {sets} FROM incoming WHERE {_matching(values, key)}")

    def keep_tombstones(self, keys: list[str], orders: list[str], places: list[int]) -> None:
        tombstones = pa.table({"key": keys, "ordering": orders, **self._origins_at(places)})
        self._connection.register("incoming", tombstones)
        table, name = f"{SCHEMA}.row_tombstones", self._load_prefix + self.name
        self._execute(f"DELETE FROM {table} WHERE name = ? AND key IN (SELECT key FROM incoming)", name)
        values = f"?, key, ordering, ?, {STREAM}, {SEQUENCE}"
        self._execute(f"INSERT INTO {table} SELECT {values} FROM incoming", name, self._job)

    @property
    def _hidden(self) -> tuple[str, ...]:
        return () if self.is_users else (JOB, STREAM, SEQUENCE)

    def _parent(self, name: str) -> Relation:
        """The table that a foreign key refers to, or its staging copy if that is to take its place."""
        staged = Relation(SCHEMA, self._load_prefix + name.lower())
        is_staged = self._load_prefix and staged.listed(self._connection, "duckdb_tables", "1")
        return staged if is_staged else Relation(self.public.schema, name)

    def _execute(self, sql: str, *values: object) -> list[Any]:
        return self._connection.execute(sql, values).fetchall()

    def _read_fields(self) -> None:
        self.fields = None
        self._defaults: dict[str, str] = {}
        self._generated: set[str] = set()
        if not self.relation.listed(self._connection, "duckdb_tables", "1"):
            return
        wanted = "column_index, column_name, data_type, is_nullable, column_default, is_generated"
        columns = sorted(self.relation.listed(self._connection, "duckdb_columns", wanted))
        fields = []
        for _, name, native, nullable, default, generated in columns:
            if generated:
                self._generated.add(name)
            if has_default := generated or default is not None:
                self._defaults[name] = "NULL" if generated else default
            if name not in self._hidden:
                fields.append(foreign_field(name, native, required=not nullable, has_default=has_default))
        notes = self._execute(f"SELECT columns FROM {SCHEMA}.row_columns WHERE relation = ?", _noted_as(self.relation))
        self.fields = with_notes(fields, notes[0][0] if notes else None, native_type)

    def _create(self, fields: list[StoredColumn], expressions: dict[str, str], defaults: dict[str, str]) -> None:
        columns = [f"{name} {'BIGINT' if name == SEQUENCE else 'VARCHAR'}" for name in self._hidden]
        for field in fields:
            default = f" DEFAULT {defaults[field.name]}" if field.name in defaults else ""
            columns.append(
                f"{quoted(field.name)} {self._type(field, expressions)}{default}{' NOT NULL' * field.required}"
            )
        self._execute(f"CREATE TABLE {self.relation} ({', '.join(columns)})")

    def _type(self, field: StoredColumn, expressions: dict[str, str]) -> str:
        if field.type == "sql":
            return str(self._execute(f"DESCRIBE SELECT ({expressions[field.name]})")[0][1])
        return native_type(field)

    def _note(self, fields: list[StoredColumn]) -> None:
        self._execute(f"DELETE FROM {SCHEMA}.row_columns WHERE relation = ?", _noted_as(self.relation))
        self._execute(f"INSERT INTO {SCHEMA}.row_columns VALUES (?, ?)", _noted_as(self.relation), to_notes(fields))
        self._read_fields()

    def _show(self) -> None:
        columns = ", ".join(quoted(field.name) for field in self.fields or ()) or "NULL AS _empty"
        self._execute(f"CREATE OR REPLACE VIEW {self.public} AS SELECT {columns} FROM {self.relation}")

    def _origins_at(self, places: Sequence[int]) -> dict[str, pa.ChunkedArray]:
        rows = self.landing_at(places)
        return {STREAM: rows["stream"].cast(pa.string()), SEQUENCE: rows["sequence"]}

    def _offer(self, rows: Cells, cast: str = "CAST", **further: pa.Array) -> dict[str, str]:
        """Makes the rows the view `incoming`, and returns the SQL for each column."""
        arrays = {f"c{number}": array for number, array in enumerate(self.to_arrow(rows).values())}
        self._connection.register("incoming", pa.table(arrays | further | {PLACE: pa.arange(0, len(rows))}))
        natives = {field.name: field.native for field in self.fields or ()}
        return {name: f"{cast}(incoming.c{number} AS {natives[name]})" for number, name in enumerate(rows.columns)}

    def _values(self, rows: Cells) -> dict[str, str]:
        """Like `_offer`, with the columns that are not in the rows."""
        computed = {name: f"({sql})" for name, sql in rows.computed.items()}
        if self.is_users:
            return self._offer(rows) | computed
        origin = {JOB: pa.repeat(self._job, len(rows)), **self._origins_at(rows.places)}
        return self._offer(rows, "CAST", **origin) | computed | {name: f"incoming.{name}" for name in origin}


def drop(connection: "DuckDBPyConnection", relation: Relation) -> None:
    connection.execute(f"DROP TABLE {relation}")
    connection.execute(f"DELETE FROM {SCHEMA}.row_columns WHERE relation = ?", [_noted_as(relation)])


def _noted_as(relation: Relation) -> str:
    return f"{relation.schema}.{relation.name.lower()}"


def _matching(values: dict[str, str], key: list[str]) -> str:
    return " AND ".join(f"stored.{quoted(name)} = {values[name]}" for name in key)
