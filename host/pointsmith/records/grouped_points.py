"""Points as they go from a worker through the journal: what the points of one write share is there once.

That is a third of the bytes of `Records.points`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import pyarrow as pa

from pointsmith.records.arrays import compute
from pointsmith.records.schemas import CODED, SCHEMAS, VALUE_TYPES, WORKER_SCHEMAS

_POINT = SCHEMAS["point"]
GROUPS = pa.schema(map(_POINT.field, ("entity", "time", "quality", "tags", "message", "group")))
VALUES = pa.schema([("of", pa.int32()), ("type", pa.uint8()), *map(_POINT.field, ("name", "value", "text"))])
"""`of` is the row of the point's group, and `type` a place in `VALUE_TYPES`."""
RARE = pa.schema(map(_POINT.field, ("digits", "command")))
"""Further columns of the values, which are left out where all are null."""


@dataclass(frozen=True)
class GroupedPoints:
    groups: pa.Table
    """In the host, it has `stream` and `sequence` too, and after a transform `replaces`."""
    values: pa.Table

    @classmethod
    def of(cls, points: pa.Table) -> "GroupedPoints":
        """From `Records.points`, with a group for each."""
        types = points["type"].combine_chunks()
        codes = pa.array(map(VALUE_TYPES.index, types.dictionary.to_pylist()), pa.uint8()).take(types.indices)
        own = points.select([*VALUES.names[2:], *RARE.names])
        values = own.add_column(0, "type", codes).add_column(0, "of", pa.arange(0, len(points)).cast(pa.int32()))
        return cls(points.drop_columns(values.column_names[1:]), values)

    @classmethod
    def concat(cls, parts: Sequence["GroupedPoints"]) -> "GroupedPoints":
        starts = accumulate((len(part.groups) for part in parts), initial=0)
        values = [
            part.values.set_column(0, "of", compute("add", part.values["of"], pa.scalar(start, pa.int32())))
            for part, start in zip(parts, starts, strict=False)
        ]
        groups = pa.concat_tables((part.groups for part in parts), promote_options="default").combine_chunks()
        return cls(groups, pa.concat_tables(values, promote_options="default"))

    def check(self) -> None:
        """For a worker's, whose tables are each valid. Raises ValueError unless they can be expanded."""
        if self.groups.schema != GROUPS or [field for field in self.values.schema if field not in RARE] != list(VALUES):
            raise ValueError("a table has other columns")
        if len(set(self.values.column_names)) < self.values.num_columns:
            raise ValueError("a table has a column twice")
        for name, size in ("of", len(self.groups)), ("type", len(VALUE_TYPES)):
            least, most = compute("min_max", self.values[name]).as_py().values()
            if self.values[name].null_count or least is None or least < 0 or most >= size:
                raise ValueError(f"a point's {name!r} is out of range")

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, name: str) -> pa.ChunkedArray:
        """A column of `Records.points`, which is worked out each time."""
        if name in self.groups.column_names:
            return compute("take", self.groups[name], self._owners)
        if name not in self.values.column_names:
            return pa.chunked_array([pa.nulls(len(self), _POINT.field(name).type)])
        if name != "type":
            return self.values[name]
        codes = compute("add", self.values[name], pa.scalar(0, pa.int32()))  # A cast would import pyarrow.compute.
        names = pa.array(VALUE_TYPES)
        return pa.chunked_array(
            (pa.DictionaryArray.from_arrays(each, names, safe=False) for each in codes.chunks), CODED
        )

    @cached_property
    def _owners(self) -> pa.Array:
        """In one piece, so that the groups' columns are too, each with its dictionary once."""
        owners = self.values["of"]
        return owners.chunk(0) if owners.num_chunks == 1 else owners.combine_chunks()

    def expanded(self) -> pa.Table:
        schema = _POINT if "stream" in self.groups.column_names else WORKER_SCHEMAS["point"]
        return pa.table([self[name] for name in schema.names], schema=schema)
