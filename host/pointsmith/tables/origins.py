"""Each record's origin in a target's table, by which `--reprocess` finds the records of some messages."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from pointsmith.api.sink import Replacement


@dataclass(frozen=True)
class Origins:
    """Fills and reads a table's two `COLUMNS` for one run of a job. They are 64-bit integers, and not its `fields`."""

    COLUMNS: ClassVar[tuple[str, str]] = "_pointsmith_stream", "_pointsmith_sequence"
    """A hash of the job's name and the stream's, and the message's sequence."""

    job: str
    replacement: Replacement | None = None

    def of(self, records: pa.Table) -> dict[str, pa.Array]:
        """The columns for one of the tables of `Records`, or a part of one."""
        streams = records["stream"].cast(pa.string()).combine_chunks().dictionary_encode()
        ids = pa.array(map(self._id, streams.dictionary.to_pylist()), pa.int64()).take(streams.indices)
        return dict(zip(self.COLUMNS, (ids, records["sequence"].combine_chunks()), strict=True))

    @cached_property
    def ranges(self) -> pa.Table:
        """The replacement's, as the columns `stream` (its hash), `start` and `stop`."""
        return range_table(self.replacement, self._id, pa.int64())

    def covers(self, stored: pa.Table) -> pa.ChunkedArray:
        """For each row of a table with the `COLUMNS`, whether its message is one that is replaced."""
        streams, sequences = (stored[name].cast(pa.int64()) for name in self.COLUMNS)
        own = self.ranges.take(pc.index_in(streams, self.ranges["stream"].combine_chunks()))
        return pc.fill_null(pc.and_(pc.less_equal(own["start"], sequences), pc.less(sequences, own["stop"])), False)

    def rewound(self, marks: Mapping[str, int]) -> dict[str, int]:
        """Those of these marks that are inside a range, each moved to just below it."""
        ranges = self.replacement.ranges if self.replacement else {}
        return {stream: ranges[stream].start - 1 for stream, mark in marks.items() if mark in ranges.get(stream, ())}

    def why_not_after(self, unrecorded: Mapping[str, int], target: str) -> str | None:
        """For `cannot_replace`, given the marks up to which records were written with no origin."""
        ranges = self.replacement.ranges if self.replacement else {}
        if all(unrecorded.get(stream, -1) < sequences.start for stream, sequences in ranges.items()):
            return None
        return (
            f"{target} took some of those messages before it recorded where each record came from. "
            "Choose a later --since, or load everything again with --full-refresh."
        )

    def _id(self, stream: str) -> int:
        return int.from_bytes(blake2b(f"{self.job}\0{stream}".encode(), digest_size=8).digest(), signed=True)


def range_table(replacement: Replacement | None, key: Callable[[str], object], key_type: pa.DataType) -> pa.Table:
    """A replacement's ranges, to join with a table that knows each stream by its `key`."""
    ranges = replacement.ranges if replacement else {}
    return pa.table(
        {
            "stream": pa.array(map(key, ranges), key_type),
            "start": pa.array((each.start for each in ranges.values()), pa.int64()),
            "stop": pa.array((each.stop for each in ranges.values()), pa.int64()),
        }
    )
