"""What a cluster plugin implements, and what a source or sink implements to use one."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from threading import Event
from typing import Any, Generic, TypeVar

T = TypeVar("T")
Label = TypeVar("Label")


class Held(ABC, Generic[T]):
    """A call's result. It stays on the cluster while this object lives, and is computed again if its worker dies."""

    @abstractmethod
    def done(self) -> bool: ...

    @abstractmethod
    def get(self) -> T:
        """Waits for it, and brings it here, once. Raises what the call raised."""

    @abstractmethod
    def worker(self) -> str | None:
        """One that has it."""


class Cluster(ABC):
    """A connection to workers on other machines. The `pointsmith_clusters` hook gives subclasses."""

    size: int
    """How many calls it runs at once. Known after `connect`."""

    def __init__(self, address: str, patience: float, stop: Event) -> None:
        self.address = address
        self.patience = patience
        """How many seconds to wait while the cluster has no worker."""
        self.stop = stop
        self.run_id = uuid.uuid4().hex

    @abstractmethod
    def connect(self) -> None:
        """Waits until there is a worker, and sets `size`. Raises `PointsmithError`."""

    @abstractmethod
    def submit(self, call: Callable[..., T], *given: Held[Any], on: str | None = None, urgent: bool = True) -> Held[T]:
        """Has a worker, preferably that one, call it with the given values. It has to pickle, and may run twice."""

    @abstractmethod
    def next_worker(self) -> str | None:
        """Each in turn."""

    @abstractmethod
    def close(self) -> None: ...


class Spreads(ABC):
    """A source that can yield `HeldPayloads`, or a sink that can take `HeldRecords` without fetching them."""

    @abstractmethod
    def spread(self, cluster: Cluster) -> None:
        """Called before the cluster is connected and the run begins. Raises `JobError` if the settings forbid it."""


@dataclass(frozen=True, repr=False)
class Parcel(Generic[Label, T]):
    """Contents that stay on the cluster, with a small label for the coordinator."""

    label: Label
    contents: T
    size: int

    def __sizeof__(self) -> int:
        return self.size  # The cluster's memory accounting goes by this.


def label_of(cluster: Cluster, parcel: Held[Parcel[Label, Any]]) -> Held[Label]:
    """Has a worker take the label from a parcel, so that the contents need not be fetched."""
    return cluster.submit(attrgetter("label"), parcel)
