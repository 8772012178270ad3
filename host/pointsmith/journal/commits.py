"""A commit: all that some messages gave, and what they changed. It is written whole or not at all."""

import json
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal

from pointsmith.api.cluster import StagedFile
from pointsmith.api.sink import Replacement
from pointsmith.journal import frames
from pointsmith.journal.history import Addition, Rewrite
from pointsmith.journal.memory import Changes
from pointsmith.journal.rejects import Rejected, rejects_from_table, rejects_to_table
from pointsmith.records.batch import SCHEMAS, Records
from pointsmith.records.grouped import GroupedRecords, others_of
from pointsmith.records.grouped_points import GroupedPoints
from pointsmith.records.schemas import empty_table

Ending = Literal["finished", "failed", "swapped"]


def new_id() -> str:
    return uuid.uuid4().hex[:16]


@dataclass(frozen=True, kw_only=True)
class Session:
    """What a sink takes between its `begin` and its `finish`: usually, one run's commits."""

    id: str = field(default_factory=new_id)
    full_refresh: bool = False
    replace_duplicates: bool = False


@dataclass(frozen=True, kw_only=True)
class Expiry:
    """What `retention` removes. Times are microseconds since 1970."""

    records_before: int | None
    rejects_before: int | None
    reject_bytes: int | None
    """The oldest rejects go, until the rest take no more than this."""


@dataclass(frozen=True, kw_only=True)
class Replaced:
    """What `--reprocess` takes out. The journal's parts by the commit's author come in its place."""

    ranges: Mapping[str, Sequence[int]]
    """By stream, the start and stop of the messages' sequences."""
    is_latest: bool
    arrived: Sequence[int] | None = None
    """The first and last arrival of the messages that have no stream. Their rejects are known only by that."""
    record_count: int = 0
    left_out: Sequence[str] = ()
    """The sinks that do not get the new records. What they have refused stays among the rejects."""

    @property
    def replacement(self) -> Replacement:
        return Replacement({stream: range(*ends) for stream, ends in self.ranges.items()}, self.is_latest)


@dataclass(kw_only=True)
class Commit:
    number: int = 0
    """Rises with each commit of the job. The journal sets it."""
    session: Session | None = None
    """None for one that has only notes or rejects."""
    staged: bool = False
    """Whether it is part of a full refresh, and so counts only if that is swapped in."""
    ending: Ending | None = None
    """The last of its session. After a swap, each kind in `memory` has only the keys that are given there."""
    memory: Changes = field(default_factory=dict)

    author: str = ""
    """The run or the replay that made it. Message numbers rise among the commits of one author."""
    revision: str = ""
    first_message: int = 0
    messages: bytes | memoryview = b""
    """The raw messages, from `pack_messages`, if a sink may refuse a record."""
    records: Records = field(default_factory=lambda: Records.concat([]))
    files: list[StagedFile] = field(default_factory=list)
    """From a cluster: the staging files that hold the records and raw messages, in place of this commit."""
    for_store: bool = False
    """Whether the store takes the records. It always takes the rest."""
    rejects: list[Rejected] = field(default_factory=list)

    replayed: list[int] = field(default_factory=list)
    """The ids of the stored rejects that it takes the place of."""
    read_from: dict[str, int] = field(default_factory=dict)
    """The first sequence of each stream. A message from there on that could not be read before has now been read."""
    replaced: Replaced | None = None
    expiry: Expiry | None = None

    history: Addition | None = None
    rewrite: Rewrite | None = None
    """These two go to the journal's history, and to no sink."""

    @property
    def record_count(self) -> int:
        if self.replaced:
            return self.replaced.record_count
        return len(self.records) + sum(sum(file.counts) for file in self.files)


_NOT_IN_HEADER = ("messages", "records", "rejects", "history", "rewrite")
_NESTED = {"session": Session, "replaced": Replaced, "expiry": Expiry}


class PackedCommit:
    """A commit as it is saved. It keeps the records as they are, so that reading it costs next to nothing."""

    def __init__(self, commit: Commit) -> None:
        header = {each.name: getattr(commit, each.name) for each in fields(commit) if each.name not in _NOT_IN_HEADER}
        header = {name: value for name, value in header.items() if value}
        text = json.dumps(header, separators=(",", ":"), default=asdict)
        rejects = frames.from_table(rejects_to_table(commit.rejects)) if commit.rejects else b""
        self._head = [memoryview(frame) for frame in (frames.compress(text.encode()), commit.messages, rejects)]
        self._records = commit.records

    def pieces(self) -> list[Any]:
        """Those of its blob. Of grouped points, the values are in the points' place, and the groups come last."""
        records = self._records
        if isinstance(records, GroupedRecords):
            tables = records.grouped.values, *others_of(records), records.grouped.groups
        else:
            tables = records.tables
        return frames.unjoined([*self._head, *map(frames.from_table, tables)])

    def unpack(self, number: int, *, by_store: bool) -> Commit:
        """What `unpack_commit` gives for its blob."""
        return _unpack(self._head, lambda: self._records, number, by_store)


def pack_commit(commit: Commit) -> bytes:
    return b"".join(PackedCommit(commit).pieces())


def unpack_commit(blob: bytes, number: int, *, by_store: bool) -> Commit:
    """Only the store needs the rejects, and it may not need the records."""
    text, messages, rejects, *tables = frames.split(blob)

    def records() -> Records:
        kinds = zip(SCHEMAS, tables, strict=False)
        points, *others = (frames.to_table(frame) if frame else empty_table(kind) for kind, frame in kinds)
        if len(tables) == len(SCHEMAS):
            return Records(points, *others)
        return GroupedRecords(GroupedPoints(frames.to_table(tables[-1]), points), *others)

    return _unpack([text, messages, rejects], records, number, by_store)


def _unpack(head: Sequence[memoryview], records: Callable[[], Records], number: int, by_store: bool) -> Commit:
    text, messages, rejects = head
    header = json.loads(frames.decompress(text))
    header |= {name: kind(**header[name]) for name, kind in _NESTED.items() if name in header}
    header["files"] = [StagedFile(**file) for file in header.get("files", ())]
    commit = Commit(**header | {"number": number}, messages=messages)
    if by_store and rejects:
        commit.rejects = rejects_from_table(frames.to_table(rejects))
    if commit.for_store or not by_store:
        commit.records = records()
    return commit
