"""Has a cluster's workers read the files. Their batches come back in order, with the payloads left behind.

A call reads a share of the files. If that is too much at once, it leaves the file open and the next call goes on.
"""

from collections import deque
from collections.abc import Generator, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

from pointsmith import Batch, PointsmithError
from pointsmith.api.cluster import Cluster, Future, RemotePayloads, worker_cache
from pointsmith.kit.files import File, FileError, Missing, split_url
from pointsmith.reading.framing import Mark
from pointsmith_plugins.file_job.position import Position, name_of
from pointsmith_plugins.file_job.reading import ListedFile, Reader, ReadPlan

_BYTES_IN_A_CALL = 2**21
_FILES_IN_A_SHARE = 500
_SHARES_IN_FLIGHT = 2
"""For each of the cluster's threads."""

Share = ReadPlan
_Payloads = dict[Hashable, Sequence[bytes]]


class _Place(NamedTuple):
    """How far the first file of a share has been read."""

    batches: int = 0
    mark: Mark | None = None


@dataclass
class _Reading:
    """What one call got of one file."""

    batches: list[tuple[Batch, int]] = field(default_factory=list)
    """Each without its payloads, and their size."""
    error: FileError | None = None
    differs: bool = False
    """Whether the file at that path on the worker's disks is not as it was listed."""
    paused: _Place | None = None


class _Call(NamedTuple):
    share: Share
    readings: Future[list[_Reading]]
    payloads: Future[Any]
    worker: str | None
    """Where its messages are to be processed."""


class RemoteReader:
    """Stands in for a `Reader`. `read` has to be called for each file of the plan, in order."""

    def __init__(self, cluster: Cluster, reader: Reader, plan: Share) -> None:
        self._cluster = cluster
        self._reader = reader
        self._readings = self._in_order(_shares(plan, cluster.size))

    def read(self, listed: ListedFile, position: Position) -> Iterator[Batch]:
        for call, reading in self._readings:
            if reading.differs or isinstance(reading.error, Missing):
                self._check_shared(listed.file, is_missing=not reading.differs)
            for batch, size in reading.batches:
                if length := len(batch.sequences):
                    batch.payloads = RemotePayloads(call.payloads, _key(batch), length, size, batch.origin, call.worker)
                yield batch
            if reading.error:
                raise reading.error
            if not reading.paused:
                return

    def _check_shared(self, listed: File, *, is_missing: bool) -> None:
        """Either the file has changed since it was listed, which the reader copes with, or a worker sees another."""
        now = self._reader.files.stat(listed.url)
        if now and (now.size, now.modified, now.version) == (listed.size, listed.modified, listed.version):
            raise PointsmithError(
                f"A worker of the cluster {'cannot see' if is_missing else 'sees another file at'} "
                f"{name_of(listed.url)}. Put the files in object storage, or on a disk that every machine has at "
                "the same path."
            )

    def _in_order(self, shares: Iterator[Share]) -> Iterator[tuple[_Call, _Reading]]:
        calls: deque[_Call] = deque()
        while True:
            calls += map(self._submit, islice(shares, max(_SHARES_IN_FLIGHT * self._cluster.size - len(calls), 0)))
            if not calls:
                return
            call = calls.popleft()
            readings = call.readings.result()
            paused = readings[-1].paused
            if rest := call.share[len(readings) - bool(paused) :]:
                calls.appendleft(self._submit(rest, paused, call.readings.worker() if paused else None))
            for reading in readings:
                yield call, reading

    def _submit(self, share: Share, place: _Place | None = None, open_on: str | None = None) -> _Call:
        cluster, worker = self._cluster, self._cluster.next_worker()
        call = partial(_read_share, cluster.run_id, self._reader, share, place or _Place())
        both = cluster.submit(call, on=open_on or worker)
        return _Call(share, cluster.submit(itemgetter(0), both), cluster.submit(itemgetter(1), both), worker)


def _shares(plan: Share, threads: int) -> Iterator[Share]:
    most_files = min(_FILES_IN_A_SHARE, -(-len(plan) // threads))
    share: Share = []
    size = 0
    for listed, position in plan:
        if share and (len(share) == most_files or size + listed.file.size > _BYTES_IN_A_CALL):
            yield share
            share, size = [], 0
        share.append((listed, position))
        size += listed.file.size
    if share:
        yield share


def _key(batch: Batch) -> Hashable:
    """The marks hold a checksum of all that came before."""
    return batch.origin, batch.stream, batch.receipt.extent.start, batch.receipt.extent.end


# The rest runs on the cluster.


@dataclass
class _Session:
    """A worker's connections, and the file that it is in the middle of."""

    reader: Reader
    batches: Generator[Batch, None, None] | None = None

    def close(self) -> None:
        if self.batches:
            self.batches.close()
        self.reader.files.close()


def _read_share(run_id: str, reader: Reader, share: Share, place: _Place) -> tuple[list[_Reading], _Payloads]:
    paused = worker_cache.take(run_id, (share[0][0].file.url, place))
    session = paused or worker_cache.take(run_id, _Session) or _Session(reader)
    readings: list[_Reading] = []
    payloads: _Payloads = {}
    total = 0
    for listed, position in share:
        readings.append(reading := _Reading())
        try:
            reading.differs = not place.batches and _differs(listed.file, session.reader)
            session.batches = session.batches or _batches(session.reader, listed, position, place)
            for batch in session.batches:
                place = _Place(place.batches + 1, batch.receipt.extent.end)
                payloads[_key(batch)] = batch.payloads
                reading.batches.append((replace(batch, payloads=()), size := sum(map(len, batch.payloads))))
                total += size + len(batch.envelope or b"")
                if total >= _BYTES_IN_A_CALL and not batch.receipt.last:
                    reading.paused = place
                    worker_cache.put(run_id, (listed.file.url, place), session)
                    return readings, payloads
        except FileError as error:
            reading.error = error
        session.batches, place = None, _Place()
        if total >= _BYTES_IN_A_CALL:
            break
    worker_cache.put(run_id, _Session, session)
    return readings, payloads


def _differs(listed: File, reader: Reader) -> bool:
    found = None if split_url(listed.url)[0] else reader.files.stat(listed.url)
    return found is not None and (found.size, found.modified) != (listed.size, listed.modified)


def _batches(reader: Reader, listed: ListedFile, position: Position, place: _Place) -> Generator[Batch, None, None]:
    """Those after the place. If the worker that had the file open is gone, that means reading it again up to there."""
    batches = reader.read(listed, position)
    passed = deque(islice(batches, place.batches), maxlen=1)
    if place.batches and not (passed and passed[0].receipt.extent.end == place.mark and not passed[0].receipt.last):
        raise FileError(f"{name_of(listed.file.url)} changed while it was being read. The next run goes on with it.")
    yield from batches
