"""Stand-ins for payloads and records that are on the cluster. They are fetched only if something looks inside.

What a dead worker held is computed again. The coordinator has by then acted on the first result's label, so each use
checks that the second result is the same.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import pyarrow as pa

from pointsmith.api.cluster.cluster import Cluster, Held, Parcel
from pointsmith.base.errors import PointsmithError
from pointsmith.records.batch import Records

T = TypeVar("T")
Payloads = Mapping[Hashable, Sequence[bytes]]

_NOTHING_LOST = "Nothing is lost: the next run goes on from here."


@dataclass(frozen=True)
class HeldPayloads(Sequence[bytes]):
    """A batch's payloads, which are on a worker. They are fetched only if something looks inside."""

    parcel: Held[Parcel[Any, Payloads]]
    key: Hashable
    """Stands for these very bytes, among the parcel's."""
    length: int
    size: int
    origin: str
    worker: str | None
    """Where to process them."""

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: Any) -> Any:
        return self.among(self.parcel.get(), self.key, self.origin)[index]

    @staticmethod
    def among(parcel: Parcel[Any, Payloads], key: Hashable, origin: str) -> Sequence[bytes]:
        if key not in parcel.contents:
            raise PointsmithError(f"A worker was lost, and {origin} has changed since it read that. {_NOTHING_LOST}")
        return parcel.contents[key]


@dataclass(frozen=True)
class HeldPart:
    """One outcome's records."""

    parcel: Held[Parcel[Any, Records]]
    seal: object
    """Equals the `seal` of the parcel's label, unless its messages have given something else since."""
    counts: Sequence[int]
    """For each of the tables of `Records`."""
    rows: Mapping[str, int]
    """By table, in the order of their first rows."""


class HeldRecords(Records):
    """A commit's records, which are on workers. They are fetched only if something looks inside."""

    def __init__(self, parts: Sequence[HeldPart]) -> None:
        self.parts = parts

    def __len__(self) -> int:
        return sum(sum(part.counts) for part in self.parts)

    def submit(self, cluster: Cluster, call: Callable[[Records], T]) -> Held[T]:
        """Has a worker call it with the records."""
        seals = [part.seal for part in self.parts]
        return cluster.submit(partial(_call_with, call, seals), *(part.parcel for part in self.parts))

    @cached_property
    def fetched(self) -> Records:
        return _joined([part.seal for part in self.parts], [part.parcel.get() for part in self.parts])

    @property
    def points(self) -> pa.Table:
        return self.fetched.points

    @property
    def properties(self) -> pa.Table:
        return self.fetched.properties

    @property
    def events(self) -> pa.Table:
        return self.fetched.events

    @property
    def rows(self) -> pa.Table:
        return self.fetched.rows


def _call_with(call: Callable[[Records], T], seals: list[object], *parcels: Parcel[Any, Records]) -> T:
    return call(_joined(seals, parcels))


def _joined(seals: list[object], parcels: Sequence[Parcel[Any, Records]]) -> Records:
    if seals != [parcel.label.seal for parcel in parcels]:
        raise PointsmithError(f"A worker was lost, and its messages gave other records a second time. {_NOTHING_LOST}")
    return Records.concat([parcel.contents for parcel in parcels])
