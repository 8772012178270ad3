"""The tables that hold points, properties and events in a target other than the store."""

from dataclasses import dataclass
from datetime import UTC

import pyarrow as pa

from pointsmith.api.tables import Column
from pointsmith.tables.landing import TableSpec, UnusableTable
from pointsmith.tables.table import Cells, Table, arrow_type
from pointsmith.tables.targets import APPEND

_TYPES = {"time": "timestamp", "value": "double", "quality": "integer", "tags": "json", "key": "json", "values": "json"}


@dataclass(frozen=True)
class SeriesTable:
    """The table for points, for properties or for events. `Records` has its records under the same name."""

    name: str
    kind: str
    columns: tuple[str, ...]
    identity: tuple[str, ...]
    """The columns that make two records duplicates."""

    def prepare(self, table: Table, records: pa.Table, job: str, *, deduplicate: bool) -> pa.Table:
        """The records as the table's columns, if need be only the last of each identity. It makes a missing table."""
        declared = [Column(column, _TYPES.get(column, "text")) for column in self.columns]
        if table.fields is None:
            TableSpec(APPEND, declared, UTC).declare(table)
        stored = {field.name: field for field in table.fields or ()}
        for column in declared:
            allowed = (column.type, "text") if column.type == "json" else (column.type,)
            if column.name not in stored or stored[column.name].type not in allowed:
                raise UnusableTable(
                    f"The table {self.name!r} cannot take this job's {self.name}: it needs a column {column.name!r} "
                    f"of type {column.type}. Add the column, or point the sink at another place."
                )
        records = records.append_column("job", pa.repeat(job, len(records)))
        columns = {column: records[column].cast(arrow_type(stored[column])) for column in self.columns}
        records = pa.table(columns | (table.origins.of(records) if table.origins else {}))
        if not deduplicate:
            return records
        numbered = records.select(self.identity).append_column("place", pa.arange(0, len(records)))
        last = numbered.group_by(self.identity, use_threads=False).aggregate([("place", "max")])["place_max"]
        records = records if len(last) == len(records) else records.take(last.sort())
        if table.origins and table.origins.replacement and not table.origins.replacement.is_latest:
            spared = table.spared(Cells(range(len(records)), records.select(self.identity).to_pydict()))
            records = records.filter([place not in spared for place in range(len(records))])
        return records


_POINT = ("job", "entity", "name", "time", "type", "value", "text", "digits", "quality", "tags")
_PROPERTY = ("job", "entity", "type", "time", "key", "values")
_EVENT = ("job", "entity", "time", "text", "tags")
SERIES = {
    "points": SeriesTable("points", "point", _POINT, ("job", "entity", "name", "time", "tags")),
    "properties": SeriesTable("properties", "property", _PROPERTY, ("job", "entity", "type", "time", "key")),
    "events": SeriesTable("events", "event", _EVENT, _EVENT),
}
"""The `SeriesTable` for `points`, `properties` and `events`, by those names."""


def holds_series(table: Table, name: str) -> bool:
    """Whether the table of this name is one of `SERIES`, rather than a row table."""
    return name in SERIES and {field.name for field in table.fields or ()}.issuperset(SERIES[name].columns)
