"""Compares the records that two revisions make of the same messages. Its memory grows only with their series."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import duckdb
import pyarrow as pa

from pointsmith.api.message import Batch
from pointsmith.base.times import iso, to_datetime
from pointsmith.engine.history.lines import Line, Lines, SeriesKey
from pointsmith.records.batch import Records
from pointsmith.records.schemas import SCHEMAS
from pointsmith.records.series import distinct

MOST_EXAMPLES = 3

_SHAPES = {
    "point": (
        "name, entity, tags, epoch_us(time), if(type IN ('float', 'integer'), value, NULL), "
        "type, coalesce(digits, text, if(type = 'boolean', (value != 0)::VARCHAR, NULL)), quality"
    ),
    "property": "type, entity, key, epoch_us(time), NULL, 'json', \"values\", NULL",
    "event": "'', entity, tags, epoch_us(time), NULL, 'text', text, NULL",
    "row": "\"table\", '', '{}', NULL, NULL, 'json', \"values\", NULL",
    "message": (
        "topic, '', '{}', NULL, NULL, 'text', "
        "concat_ws(' ', payload::VARCHAR, key::VARCHAR, headers, if(retain, 'retained', NULL)), NULL"
    ),
}
"""Each kind as a series (a name, an entity and tags), a time, and a value (a number, a type, a text and a quality)."""
_SERIES = "kind, name, entity, tags"
_VALUE = "number, type, text, quality"
_DIFFERENCES = f"""
    CREATE OR REPLACE TABLE differences AS
    WITH records AS (
        SELECT $kind AS kind, side, message, name::VARCHAR AS name, entity::VARCHAR AS entity, tags::VARCHAR AS tags,
            time::BIGINT AS time, number::DOUBLE AS number, type::VARCHAR AS type, text, quality::INT AS quality
        FROM (SELECT -1, message, {{0}} FROM old UNION ALL SELECT 1, message, {{0}} FROM new)
            AS given(side, message, name, entity, tags, time, {_VALUE})
    ), unmatched AS (
        SELECT {_SERIES}, message, time, {_VALUE}, sum(side) AS net FROM records GROUP BY ALL HAVING net != 0
    ), paired AS (
        SELECT {_SERIES}, message, time, sum(greatest(-net, 0)) AS before, sum(greatest(net, 0)) AS after,
            min(struct_pack({_VALUE})) FILTER (net < 0) AS old, min(struct_pack({_VALUE})) FILTER (net > 0) AS new
        FROM unmatched GROUP BY ALL
    )
    SELECT *, least(before, after) AS changed, after - changed AS added, before - changed AS removed,
        abs(new.number - old.number) AS size FROM paired
"""
_TOTALS = f"""
    SELECT {_SERIES}, sum(changed), sum(added), sum(removed), max(size), sum(size), count(size)
    FROM differences GROUP BY ALL
"""
_EXAMPLES = f"""
    SELECT {_SERIES}, message, time, old, new FROM differences WHERE name NOT IN (SELECT unnest($full::VARCHAR[]))
    QUALIFY row_number() OVER (PARTITION BY name, sign(changed), sign(added) ORDER BY message, time) <= {MOST_EXAMPLES}
    ORDER BY message, time
"""
_NAMING = {
    "point": ("name", "entity", "tags"),
    "property": ("type", "entity", "key"),
    "event": (None, "entity", "tags"),
    "row": ("table", None, None),
    "message": ("topic", None, None),
}
_NOT_COMPARED = ("group", "command", "types", "replaces", "stream", "sequence")
_MOST_WITH_EXAMPLES = 1000

Locate = Callable[[int], tuple[str, Batch]]
"""A message's origin, and the message itself, by its number."""


@dataclass(frozen=True, kw_only=True)
class Example:
    """A record or a reject that differs. `old` or `new` is None where there is none."""

    origin: str
    message: Batch
    entity: str = ""
    time: str | None = None
    old: str | None
    new: str | None


@dataclass(kw_only=True)
class SeriesChange:
    """How one series differs. For the kind `row` its name is the table's, and for `message` the topic."""

    kind: str
    name: str
    entity: str
    tags: dict[str, Any]
    before: int = 0
    after: int = 0
    """How many records it has."""
    changed: int = 0
    added: int = 0
    removed: int = 0
    largest_change: float | None = None
    total_change: float = 0.0
    numbers_changed: int = 0
    """Of the changes from one number to another: the largest size, their sum, and how many there are."""
    examples: list[Example] = field(default_factory=list)
    """A few for each name, among all of its series."""
    old_line: Line = field(default_factory=list)
    new_line: Line = field(default_factory=list)
    """If `lines` was asked for: its numbers on each side, thinned for a chart, with their times in microseconds."""

    @property
    def status(self) -> str:
        """`appears`, `vanishes` or `differs`."""
        return "appears" if not self.before else "differs" if self.after else "vanishes"


class Comparison:
    def __init__(self, *, lines: bool = False) -> None:
        self._series: dict[tuple[str, ...], SeriesChange] = {}
        self._shown: dict[tuple[str, str], list[tuple[bool, bool]]] = {}
        self._connection = duckdb.connect(config={"threads": 1, "enable_external_access": False})
        self._lines = Lines(self._connection, self._differing_points) if lines else None

    @property
    def series(self) -> list[SeriesChange]:
        """Those that differ."""
        for key, lines in self._lines.read().items() if self._lines else ():
            change = self._series["point", *key]
            change.old_line, change.new_line = lines
        return [each for _, each in sorted(self._series.items()) if _differs(each)]

    def add(self, old: Records, new: Records, locate: Locate) -> None:
        for kind, *tables in zip(SCHEMAS, old.tables, new.tables, strict=True):
            if not any(map(len, tables)):
                continue
            unneeded = [name for name in _NOT_COMPARED if name in tables[0].column_names]
            before, after = (table.drop_columns(unneeded).unify_dictionaries().combine_chunks() for table in tables)
            is_equal = before.equals(after)
            for key, count in _counts(kind, before):
                change = self._of(key)
                change.before += count
                change.after += count * is_equal
            if not is_equal:
                for key, count in _counts(kind, after):
                    self._of(key).after += count
                self._compare(kind, *_without_equal_rows(before, after), locate)
        if self._lines:
            self._lines.add(old.points, new.points)

    def close(self) -> None:
        self._connection.close()

    def _compare(self, kind: str, old: pa.Table, new: pa.Table, locate: Locate) -> None:
        run = self._connection.execute
        self._connection.register("old", old).register("new", new)
        run(_DIFFERENCES.format(_SHAPES[kind]), {"kind": kind})
        totals = run(_TOTALS).fetchall()
        for *key, changed, added, removed, largest, total, numbers in totals:
            change = self._of(tuple(key))
            change.changed += changed
            change.added += added
            change.removed += removed
            if numbers:
                change.largest_change = max(largest, change.largest_change or 0)
                change.total_change += total
                change.numbers_changed += numbers
        full = [name for (of, name), shown in self._shown.items() if of == kind and len(shown) >= MOST_EXAMPLES]
        if {name for _, name, *_ in totals} <= set(full):
            return
        for *key, message, time, before, after in run(_EXAMPLES, {"full": full}).fetchall():
            if len(self._shown) >= _MOST_WITH_EXAMPLES and (kind, key[1]) not in self._shown:
                continue
            shown, sort = self._shown.setdefault((kind, key[1]), []), (bool(before), bool(after))
            if len(shown) < MOST_EXAMPLES or sort not in shown:
                shown.append(sort)
                origin, batch = locate(message)
                time = None if time is None else iso(to_datetime(time))
                old_text, new_text = _text(before, after), _text(after, before)
                example = Example(origin=origin, message=batch, entity=key[2], time=time, old=old_text, new=new_text)
                self._of(tuple(key)).examples.append(example)

    def _differing_points(self) -> list[SeriesKey]:
        return [
            (key[1], key[2], key[3]) for key, each in self._series.items() if each.kind == "point" and _differs(each)
        ]

    def _of(self, key: tuple[str, ...]) -> SeriesChange:
        if key not in self._series:
            self._series[key] = SeriesChange(kind=key[0], name=key[1], entity=key[2], tags=json.loads(key[3]))
        return self._series[key]


def _differs(series: SeriesChange) -> bool:
    return bool(series.changed or series.added or series.removed)


def _counts(kind: str, table: pa.Table) -> list[tuple[tuple[str, ...], int]]:
    """Of each series' records."""
    columns = [name for name in _NAMING[kind] if name]
    if kind == "point" and len(table):  # A few times as quick.
        numbers, rows = distinct([table[name].combine_chunks() for name in columns])
        found = numbers.value_counts()
        counted = table.select(columns).take(rows.take(found.field("values")))
        counted = counted.append_column("count_all", found.field("counts"))
    else:
        counted = table.group_by(columns, use_threads=False).aggregate([([], "count_all")])
    parts = [
        counted[name].cast(pa.string()).to_pylist() if name else [absent] * len(counted)
        for name, absent in zip(_NAMING[kind], ("", "", "{}"), strict=True)
    ]
    return [((kind, *key), count) for *key, count in zip(*parts, counted["count_all"].to_pylist(), strict=True)]


def _without_equal_rows(old: pa.Table, new: pa.Table) -> tuple[pa.Table, pa.Table]:
    """Most edits leave most records in their places, and comparing those by column is far quicker than a join."""
    import pyarrow.compute as pc

    if len(old) != len(new):
        return old, new
    differs = pa.repeat(False, len(old))
    for before, after in zip(old.columns, new.columns, strict=True):
        if not before.equals(after):
            nulls_differ = pc.xor(before.is_null(), after.is_null())
            differs = pc.or_(differs, pc.coalesce(pc.not_equal(before, after), nulls_differ))
    return old.filter(differs), new.filter(differs)


def _text(value: dict[str, Any] | None, other: dict[str, Any] | None) -> str | None:
    """With its quality, where that is what differs."""
    if value is None:
        return None
    number, kind, text = value["number"], value["type"], value["text"]
    if kind == "text":
        text = json.dumps(text, ensure_ascii=False)
    elif text is None:
        text = "null" if number is None else str(int(number) if kind == "integer" else number)
    return f"{text} (quality {value['quality']})" if other and other["quality"] != value["quality"] else str(text)
