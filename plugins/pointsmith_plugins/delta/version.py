"""Turns rows into data files. Nothing here reads or writes a table's log, so it can run on any machine."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pointsmith.tables import (
    SERIES,
    Cells,
    NameRules,
    Origins,
    StoredColumn,
    Table,
    arrow_type,
    holds_series,
)
from pointsmith_plugins.delta.folder import Folder
from pointsmith_plugins.delta.types import evaluate, foreign_field, native_type, widen

OWN_FOLDER = "_pointsmith"
"""Inside a table's folder. VACUUM leaves alone what starts with an underscore."""
PLACEHOLDER = pa.field("_empty", pa.string())
"""The only column of a table that has no other, since Delta Lake needs one."""

ORIGINS = pa.schema(dict.fromkeys(Origins.COLUMNS, pa.int64()))

_BYTES_IN_A_FILE = 2**26
_TOMBSTONES = pa.schema([("key", pa.string()), ("ordering", pa.string()), *ORIGINS])


@dataclass(frozen=True)
class DataFile:
    path: str
    size: int
    rows: int | None
    fields: Sequence[StoredColumn]
    """The table's columns when it was written, or when its log was read."""
    times: tuple[datetime, datetime] | None = None
    """For points, properties and events: bounds on their times, if those are known."""


class NextVersion(Table):
    """A table's next version: its columns and its files. `land` changes it, `settle` ends that, and `Log` commits it.

    It can be pickled. To append, it needs none of the files that the table has.
    """

    names = NameRules(forbidden=r"\x00-\x20,;{}()=", reserved=(PLACEHOLDER.name, *Origins.COLUMNS))

    def __init__(self, folder: Folder, fields: list[StoredColumn] | None, columns: Iterable[pa.Field] = ()) -> None:
        self.folder = folder
        self.fields = fields
        self.files: list[DataFile] = []
        self.tombstone_file: str | None = None
        self.prefix = "part"
        """How the names of its new files start."""
        self.written: list[str] = []
        """Every file that it made, including those that it has since replaced."""
        self._columns = {column.name: column for column in columns}
        self._unwritten: list[tuple[list[StoredColumn], pa.Table]] = []
        self._matched: list[DataFile] = []
        self._origins_if_made: Origins | None = None

    @property
    def schema(self) -> pa.Schema:
        names = {field.name for field in self.fields or ()}.union(Origins.COLUMNS if self.has_origins else ())
        columns = [column for name, column in self._columns.items() if name in names]
        return pa.schema(columns if self.fields else [PLACEHOLDER, *columns])

    @property
    def has_origins(self) -> bool:
        return has_origins(self._columns.values())

    def record_origins(self, origins: Origins, *, may_add: bool) -> None:
        """Fills their columns from now on, if it has them or may add them. A new table gets them last."""
        if may_add and self.fields is None:
            self._origins_if_made = origins
        elif may_add and self._columns.keys().isdisjoint(Origins.COLUMNS):
            self._columns |= {column.name: column for column in ORIGINS}
        self.origins = origins if self.has_origins else None

    def fork(self) -> "NextVersion":
        """A copy to go on with, so that this one is still whole if that fails."""
        fork = copy(self)
        fork.files, fork._columns, fork._unwritten = list(self.files), dict(self._columns), list(self._unwritten)
        return fork

    def share(self, files: Iterable[DataFile]) -> "NextVersion":
        """A copy with only these of its files, for another machine to work on."""
        share = self.fork()
        share.files, share.written, share._unwritten, share._matched = list(files), [], [], []
        share.landing = None
        return share

    def take_over(self, given: Iterable[DataFile], share: "NextVersion") -> None:
        """Takes the columns of a settled share, and its files in place of those that it was given."""
        paths = {file.path for file in given}
        self.files = [file for file in self.files if file.path not in paths] + share.files
        self.fields, self._columns, self.tombstone_file = share.fields, share._columns, share.tombstone_file
        self.origins = share.origins
        self.written += share.written

    def reshape(self, fields: list[StoredColumn], expressions: dict[str, str]) -> None:
        self.fields = []
        for field in fields:
            if field.type == "sql":
                self._columns[field.name] = pa.field(field.name, evaluate(expressions[field.name], 0).type)
                field = foreign_field(self._columns[field.name])
            elif native_type(field) != field.native:
                self._columns[field.name] = pa.field(field.name, arrow_type(field))
            self.fields.append(replace(field, native=native_type(field)))
        if self._origins_if_made:
            self.record_origins(self._origins_if_made, may_add=True)

    def insert(self, rows: Cells) -> None:
        self.add(self._as_arrow(rows))

    def add(self, rows: pa.Table) -> None:
        self._unwritten.append((self.fields or [], rows))
        if sum(part.nbytes for _, part in self._unwritten) >= _BYTES_IN_A_FILE:
            self._write_unwritten()

    def settle(self) -> None:
        """Leaves every row in a file whose columns have the table's types."""
        self.landing = None
        self._write_unwritten()
        self.rewrite([file for file in self.files if self.has_outgrown(file)])

    def has_outgrown(self, file: DataFile) -> bool:
        types = {field.name: field.native for field in self.fields or ()}
        return any(types[old.name] != old.native for old in file.fields)

    def rewrite(self, files: Sequence[DataFile], change: Callable[[pa.Table], pa.Table] = lambda rows: rows) -> None:
        paths = {file.path for file in files}
        self.files = [file for file in self.files if file.path not in paths]
        for file in files:
            self._write(map(change, self._read(file, self.schema)))

    def combine(self, files: Sequence[DataFile]) -> None:
        """Puts the rows of these files into as few as will do."""
        paths = {file.path for file in files}
        self.files = [file for file in self.files if file.path not in paths]
        for file in files:
            for rows in self._read(file, self.schema):
                self.add(rows)
        self._write_unwritten()

    def find(self, keys: Cells, columns: list[str]) -> list[Sequence[Any]]:
        self._write_unwritten()
        wanted, names = self._keys(keys), list(keys.columns)
        schema = pa.schema([self._columns[name] for name in dict.fromkeys(names + columns)])
        found: list[Sequence[Any]] = []
        self._matched = []
        for file in self.files:
            before = len(found)
            for rows in self._read(file, schema):
                ours, theirs = _matches(rows.select(names), wanted)
                found += zip(theirs.to_pylist(), *(rows[name].take(ours).to_pylist() for name in columns), strict=True)
            self._matched += [file] * (len(found) > before)
        return found

    def delete(self, keys: Cells) -> None:
        self._write_unwritten()
        self._remove(self._keys(keys), self.files)

    def remove_duplicates(self, identities: pa.Table) -> None:
        """Removes the points, properties or events that have these values. It reads only files near their times."""
        self._write_unwritten()
        first, last = pc.min_max(identities["time"]).as_py().values()
        near = [file for file in self.files if not file.times or (file.times[0] <= last and first <= file.times[1])]
        self._remove(identities, near)

    def remove_job(self, job: str) -> None:
        """Removes a job's points, properties or events."""
        self._remove(pa.table({"job": [job]}), self.files)

    def remove_replaced(self) -> None:
        """Removes the rows and tombstones of the messages that `origins` replaces."""
        if not (origins := self.origins):
            return

        def others(rows: pa.Table) -> pa.Table:
            return rows.filter(pc.invert(origins.covers(rows)))

        def has_any(parts: Iterable[pa.Table]) -> bool:
            return any(pc.any(origins.covers(part)).as_py() for part in parts)

        self.rewrite([file for file in self.files if has_any(self._read(file, ORIGINS))], others)
        if has_any(self._tombstones()):
            self._write_tombstones(map(others, self._tombstones()))

    def count(self, job: str | None) -> int:
        """All rows, or a job's points, properties or events."""
        schema = pa.schema([self._columns["job"]] if job else list(self.schema)[:1])
        parts = (rows for file in self.files for rows in self._read(file, schema))
        return sum(len(rows.filter(pc.field("job") == job) if job else rows) for rows in parts)

    def _remove(self, keys: pa.Table, candidates: Sequence[DataFile]) -> None:
        schema = pa.schema([self._columns[name] for name in keys.column_names])
        keys = keys.cast(schema)
        hit = [file for file in candidates if any(len(_matches(rows, keys)[0]) for rows in self._read(file, schema))]
        self.rewrite(hit, partial(_without, keys))

    def merge(self, key: list[str], inserts: list[Cells], updates: list[Cells], deletes: Cells) -> None:
        """Rewrites each file once, whatever changes in it."""
        gone = pa.concat_tables(self._keys(rows.select(key)) for rows in [deletes, *updates])
        completed = [self._completed(rows, key) for rows in updates]
        self.rewrite(self._matched if len(gone) else (), partial(_without, gone))
        for rows in *completed, *map(self._as_arrow, inserts):
            self.add(rows)

    def keep_tombstones(self, keys: list[str], orders: list[str], places: list[int]) -> None:
        new = _as_tombstones(pa.table({"key": keys, "ordering": orders, **self._origins_at(places)}))
        kept = (part.filter(pc.invert(pc.is_in(part["key"], new["key"]))) for part in self._tombstones())
        self._write_tombstones(part for parts in (kept, [new]) for part in parts)

    def tombstones(self, keys: list[str]) -> dict[str, str]:
        wanted = pa.array(keys, pa.string())
        parts = (part.filter(pc.is_in(part["key"], wanted)) for part in self._tombstones())
        return {row["key"]: row["ordering"] for part in parts for row in part.to_pylist()}

    def _as_arrow(self, rows: Cells) -> pa.Table:
        columns = self.to_arrow(rows) | {name: evaluate(sql, len(rows)) for name, sql in rows.computed.items()}
        return pa.table((columns or {PLACEHOLDER.name: pa.nulls(len(rows))}) | self._origins_at(rows.places))

    def _origins_at(self, places: Sequence[int]) -> dict[str, pa.Array]:
        return self.origins.of(self.landing_at(places)) if self.origins else {}

    def _completed(self, rows: Cells, key: list[str]) -> pa.Table:
        """Rows that update stored ones, with the stored values of the columns that they leave out."""
        new = self._as_arrow(rows)
        if not (absent := [name for name in self.schema.names if name not in new.column_names]):
            return new
        wanted, schema = self._keys(rows.select(key)), pa.schema([self._columns[name] for name in key + absent])
        parts = []
        for stored in (part for file in self._matched for part in self._read(file, schema)):
            ours, theirs = _matches(stored.select(key), wanted)
            columns = [*new.take(theirs).columns, *stored.select(absent).take(ours).columns]
            parts.append(pa.table(columns, names=[*new.column_names, *absent]))
        return pa.concat_tables(parts)

    def _tombstones(self) -> Iterable[pa.Table]:
        parts = self._read_parquet(self.tombstone_file, _TOMBSTONES.names) if self.tombstone_file else ()
        return map(_as_tombstones, parts)

    def _write_tombstones(self, parts: Iterable[pa.Table]) -> None:
        path = f"{OWN_FOLDER}/tombstones-{uuid.uuid4().hex}.parquet"
        self._write_parquet(path, _TOMBSTONES, parts)
        self.tombstone_file = path

    def _keys(self, keys: Cells) -> pa.Table:
        return pa.table(self.to_arrow(keys)).cast(pa.schema([self._columns[name] for name in keys.columns]))

    def _write_unwritten(self) -> None:
        parts, self._unwritten = self._unwritten, []
        if parts:
            self._write([pa.concat_tables(_conformed(rows, fields, self.schema) for fields, rows in parts)])

    def _write(self, parts: Iterable[pa.Table]) -> None:
        path = f"{self.prefix}-{uuid.uuid4().hex}.parquet"
        is_timed = any(holds_series(self, name) for name in SERIES) and self.field("time").type == "timestamp"
        times: list[datetime] = []

        def noted(part: pa.Table) -> pa.Table:
            if is_timed:
                times.extend(filter(None, pc.min_max(part["time"]).as_py().values()))
            return part

        if rows := self._write_parquet(path, self.schema, map(noted, parts)):
            bounds = (min(times), max(times)) if times else None
            self.files.append(DataFile(path, self.folder.size(path), rows, self.fields or [], bounds))

    def _read(self, file: DataFile, schema: pa.Schema) -> Iterator[pa.Table]:
        return (_conformed(rows, file.fields, schema) for rows in self._read_parquet(file.path, schema.names))

    def _write_parquet(self, path: str, schema: pa.Schema, parts: Iterable[pa.Table]) -> int:
        self.written.append(path)
        rows = 0
        with self.folder.create(path) as file, pq.ParquetWriter(file, schema) as writer:
            for part in filter(len, parts):
                writer.write_table(part)
                rows += len(part)
        return rows

    def _read_parquet(self, path: str, names: list[str]) -> Iterator[pa.Table]:
        with self.folder.open(path) as file:
            parquet = pq.ParquetFile(file, pre_buffer=False, coerce_int96_timestamp_unit="us")
            stored = parquet.schema_arrow.names
            for batch in parquet.iter_batches(
                columns=[n for n in names if n in stored] or stored[:1], use_threads=False
            ):
                yield pa.Table.from_batches([batch])


def has_origins(columns: Iterable[pa.Field]) -> bool:
    return sum(column.name in Origins.COLUMNS and column.type == pa.int64() for column in columns) == len(ORIGINS)


def _conformed(rows: pa.Table, fields: Sequence[StoredColumn], schema: pa.Schema) -> pa.Table:
    """Rows that were written for these `fields`, with the columns of a later `schema`."""
    had = {field.name: field for field in fields if field.name in rows.schema.names}

    def values(column: pa.Field) -> Any:
        if column.name in had:
            return widen(rows[column.name], had[column.name], column.type)
        is_origin = column.name in Origins.COLUMNS and column.name in rows.schema.names
        return rows[column.name] if is_origin else pa.nulls(len(rows), column.type)

    return pa.table(list(map(values, schema)), schema=schema)


def _as_tombstones(rows: pa.Table) -> pa.Table:
    """An earlier release's have no origins."""
    given = rows.schema.names
    columns = [rows[one.name] if one.name in given else pa.nulls(len(rows), one.type) for one in _TOMBSTONES]
    return pa.table(columns, schema=_TOMBSTONES)


def _without(keys: pa.Table, rows: pa.Table) -> pa.Table:
    ours, _ = _matches(rows.select(keys.column_names), keys)
    return rows.filter(pc.invert(pc.is_in(pa.arange(0, len(rows)), ours)))


def _matches(ours: pa.Table, theirs: pa.Table) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """The indices of the pairs of equal rows."""
    names = [f"key{number}" for number in range(ours.num_columns)]
    left = ours.rename_columns(names).append_column("ours", pa.arange(0, len(ours)))
    right = theirs.rename_columns(names).append_column("theirs", pa.arange(0, len(theirs)))
    pairs = left.join(right, names, join_type="inner", use_threads=False)
    return pairs["ours"], pairs["theirs"]
