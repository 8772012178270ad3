"""The tables that hold points, properties and events in a target other than the store."""

from collections.abc import Iterator
from datetime import UTC

import pyarrow as pa

from pointsmith.base.errors import PointsmithError
from pointsmith.records.batch import Records
from pointsmith.tables.arrow import arrow_type
from pointsmith.tables.columns import Column
from pointsmith.tables.landing import TableSpec, declare
from pointsmith.tables.table import Table
from pointsmith.tables.targets import APPEND

_TYPES = {"time": "timestamp", "value": "double", "quality": "integer", "tags": "json", "key": "json", "values": "json"}
SERIES = {
    "points": ("job", "entity", "name", "time", "type", "value", "text", "digits", "quality", "tags"),
    "properties": ("job", "entity", "type", "time", "key", "values"),
    "events": ("job", "entity", "time", "text", "tags"),
}
KINDS = {"points": "point", "properties": "property", "events": "event"}

IDENTITY = {
    "points": ("job", "entity", "name", "time", "tags"),
    "properties": ("job", "entity", "type", "time", "key"),
    "events": ("job", "entity", "time", "text", "tags"),
}
"""What makes two records duplicates."""


def last_of_each(name: str, records: pa.Table) -> pa.Table:
    """Without the records that a later one replaces. They have the columns that `series_columns` gives."""
    numbered = records.select(IDENTITY[name]).append_column("place", pa.arange(0, len(records)))
    last = numbered.group_by(IDENTITY[name], use_threads=False).aggregate([("place", "max")])["place_max"]
    return records if len(last) == len(records) else records.take(last.sort())


def series_of(records: Records) -> Iterator[tuple[str, pa.Table]]:
    """Each table's name and its records, if it has any."""
    return ((name, table) for name, table in zip(SERIES, records.tables, strict=False) if len(table))


def holds_series(table: Table, name: str) -> bool:
    """Whether this is such a table, rather than a row table of the same name."""
    return name in SERIES and {field.name for field in table.fields or ()}.issuperset(SERIES[name])


def series_columns(table: Table, name: str, records: pa.Table, job: str) -> pa.Table:
    """The records as the table's columns. The table is made if it is not there."""
    declared = [Column(column, _TYPES.get(column, "text")) for column in SERIES[name]]
    if table.fields is None:
        declare(table, TableSpec(APPEND, declared, UTC))
    stored = {field.name: field for field in table.fields or ()}
    for column in declared:
        allowed = (column.type, "text") if column.type == "json" else (column.type,)
        if column.name not in stored or stored[column.name].type not in allowed:
            raise PointsmithError(
                f"The table {name!r} cannot take this job's {name}: it needs a column {column.name!r} of type "
                f"{column.type}. Add the column, or point the sink at another place."
            )
    records = records.append_column("job", pa.repeat(job, len(records)))
    return pa.table({column: records[column].cast(arrow_type(stored[column])) for column in SERIES[name]})
