"""For `run --cluster`: a plugin implements `Cluster`, and a source or sink opts in by one of the two mixins.

Payloads stay on the workers, and records go from there to staging files. The coordinator, which is the `pointsmith`
process, has only references to them.
"""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from threading import Event, Lock, Timer
from typing import Any, Generic, TypeVar

from pointsmith.base.errors import PointsmithError
from pointsmith.records.batch import Records

__all__ = [
    "Cluster",
    "ClusterSink",
    "ClusterSource",
    "Future",
    "RemotePayloads",
    "StagedFile",
    "StagedRecords",
    "Staging",
    "worker_cache",
]

T = TypeVar("T")
Payloads = Mapping[Hashable, Sequence[bytes]]

_IDLE_SECONDS = 120
"""A coordinator that is killed cannot clear the workers' caches, so what is left this long is closed."""


class Future(ABC, Generic[T]):
    """A call's result. It stays on the cluster while this object lives, and is computed again if its worker dies."""

    @abstractmethod
    def wait(self) -> bool:
        """Waits a moment, and says whether the result has been fetched. Raises what the call raised."""

    @abstractmethod
    def result(self) -> T:
        """Waits until it is fetched. It gives up a few seconds after the run is stopped."""

    @abstractmethod
    def worker(self) -> str | None:
        """One that has it."""


class Cluster(ABC):
    """A connection to workers on other machines, for any thread. The `pointsmith_clusters` hook gives subclasses."""

    size: int
    """How many calls it runs at once. Known after `connect`."""

    def __init__(self, address: str, retry_for: float, stop: Event) -> None:
        self.address = address
        self.retry_for = retry_for
        """How many seconds to wait while the cluster has no worker."""
        self.stop = stop
        self.run_id = uuid.uuid4().hex

    @abstractmethod
    def connect(self) -> None:
        """Waits until there is a worker, and sets `size`. Raises `PointsmithError`."""

    @abstractmethod
    def submit(self, call: Callable[..., T], *given: Future[Any], on: str | None = None, rank: int = 0) -> Future[T]:
        """Has a worker, preferably that one, call it with the given results. The lowest rank goes first.

        The call has to pickle, and may run twice.
        """

    @abstractmethod
    def next_worker(self) -> str | None:
        """Each in turn."""

    @abstractmethod
    def close(self) -> None: ...


class ClusterSource(ABC):
    """A source that has the workers read, and yields batches of `RemotePayloads`."""

    @abstractmethod
    def use_cluster(self, cluster: Cluster) -> None:
        """Called before the cluster is connected and the run begins. Raises `JobError` if the settings forbid it."""


@dataclass(frozen=True)
class RemotePayloads(Sequence[bytes]):
    """A batch's payloads, which are on a worker. They are fetched only if something looks inside."""

    read: Future[Payloads]
    key: Hashable
    """Stands for these very bytes, so that a source which has changed shows when a lost worker's reading is redone."""
    length: int
    size: int
    origin: str
    worker: str | None
    """Where to process them."""

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: Any) -> Any:
        return find_payloads(self.read.result(), self.key, self.origin)[index]


def find_payloads(read: Payloads, key: Hashable, origin: str) -> Sequence[bytes]:
    if key not in read:
        raise PointsmithError(
            f"A worker was lost, and {origin} has changed since it read that. "
            "Nothing is lost: the next run goes on from here."
        )
    return read[key]


class Staging(ABC):
    """A folder that every machine reaches. It has to pickle. It raises `PointsmithError`, as a sink does."""

    @abstractmethod
    def write(self, name: str, data: bytes) -> None:
        """Durably."""

    @abstractmethod
    def read(self, name: str) -> bytes: ...

    @abstractmethod
    def exists(self, name: str) -> bool: ...

    @abstractmethod
    def delete(self, names: Sequence[str] | None = None) -> None:
        """Those files, or the whole folder. What is not there is passed over."""


class ClusterSink(ABC):
    """A sink that has the workers write. If all of a job's sinks do, `write` is given `StagedRecords`."""

    cluster: Cluster | None = None
    """The host sets it before `begin`. A run without one may still deliver what an earlier run staged."""

    @abstractmethod
    def staging(self, name: str) -> Staging:
        """A folder of that name in the sink's own storage. This connects to nothing."""


@dataclass(frozen=True)
class StagedFile:
    """Holds some consecutive messages and their records."""

    name: str
    first_message: int
    messages: int
    counts: Sequence[int]
    """For each of the tables of `Records`."""
    rows: Mapping[str, int]
    """By table, in the order of their first rows."""


class StagedRecords(Records):
    """Records in staging files, which are read only if something looks inside. It can be sent to a worker."""

    def __init__(self, files: Sequence[StagedFile], read: Callable[[StagedFile], Records]) -> None:
        self.files = files
        self._read = read

    def counts(self) -> list[int]:
        return [sum(file.counts[kind] for file in self.files) for kind in range(len(Records.__dataclass_fields__))]

    def only(self, files: Sequence[StagedFile]) -> "StagedRecords":
        """The records in those of its files."""
        return StagedRecords(files, self._read)

    @cached_property
    def _loaded(self) -> Records:
        return Records.concat([self._read(file) for file in self.files])

    def __getattr__(self, name: str) -> Any:
        if name not in Records.__dataclass_fields__:
            raise AttributeError(name)
        return getattr(self._loaded, name)


class WorkerCache:
    """Holds things that have a `close`, such as an open file or a started sandbox."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._things: dict[Timer, tuple[str, Hashable, Any]] = {}

    def put(self, run_id: str, key: Hashable, thing: Any) -> None:
        timer = Timer(_IDLE_SECONDS, lambda: self._close(timer))
        timer.daemon = True
        with self._lock:
            self._things[timer] = run_id, key, thing
        timer.start()

    def take(self, run_id: str, key: Hashable) -> Any:
        with self._lock:
            for timer, entry in self._things.items():
                if entry[:2] == (run_id, key):
                    timer.cancel()
                    return self._things.pop(timer)[2]
        return None

    def clear(self, run_id: str) -> None:
        with self._lock:
            timers = [timer for timer, entry in self._things.items() if entry[0] == run_id]
        for timer in timers:
            self._close(timer)

    def _close(self, timer: Timer) -> None:
        timer.cancel()
        with self._lock:
            entry = self._things.pop(timer, None)
        if entry:
            entry[2].close()


worker_cache = WorkerCache()
"""What a worker keeps open between calls: `put(run_id, key, thing)`, `take(run_id, key)` or None, `clear(run_id)`."""
