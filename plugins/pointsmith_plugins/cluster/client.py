"""The coordinator's connection to a Dask scheduler."""

import asyncio
import logging
import math
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from itertools import count
from threading import Event
from typing import Any, TypeVar

from pointsmith import JobError, PointsmithError
from pointsmith.api.cluster import Cluster, Future
from pointsmith.kit import require
from pointsmith_plugins.cluster.calls import clear_cache, describer, rescuer, wrapped

T = TypeVar("T")

_LOOK_SECONDS = 1.0
"""How often the list of workers is renewed."""
_STOP_SECONDS = 5.0
"""How long a stopped run waits for one result."""
_LONGEST_CONNECT = 10.0
_NOTHING_LOST = "Nothing is lost: the next run goes on from here."


class DaskCluster(Cluster):
    def __init__(self, address: str, retry_for: float, stop: Event) -> None:
        super().__init__(address, retry_for, stop)
        self._dask = require("distributed", "cluster")
        try:
            self._dask.comm.resolve_address(address)
            usable = self._dask.comm.get_address_host_port(address)[0]
        except ValueError:
            usable = False
        except OSError:
            usable = True  # A name that does not resolve: `connect` says so.
        if not usable:
            raise JobError(f"--cluster needs a scheduler's address, such as tcp://10.0.0.5:8786, not {address!r}.")
        self._client: Any = None
        self._threads: dict[str, int] = {}
        """By worker."""
        self._looked = 0.0
        self._empty_since = math.inf
        self._turns = count()

    def connect(self) -> None:
        logging.getLogger("distributed").setLevel(logging.CRITICAL)  # What matters comes as an exception too.
        warnings.filterwarnings("ignore", "Sending large graph")  # Records from the journal travel in their call.
        try:
            timeout = min(max(self.retry_for, 1), _LONGEST_CONNECT)
            self._client = self._dask.Client(self.address, timeout=timeout, set_as_default=False, name="pointsmith")
        except (OSError, RuntimeError, ValueError, TypeError) as error:
            raise PointsmithError(
                f"Cannot reach a Dask scheduler at {self.address} ({error}). Check the address, and that it runs."
            ) from error
        with self.explained():
            while not self.workers():
                time.sleep(_LOOK_SECONDS / 4)
            describe = describer()
            found = self._client.run(describe, on_error="return")
        for worker, has in sorted(found.items()):
            if has != describe() and not isinstance(has, OSError):
                raise PointsmithError(
                    f"The cluster's worker {worker} has {has}, and this machine has {describe()}. "
                    "Install the same on every worker."
                )
        self.size = sum(self._threads.values())

    def submit(self, call: Callable[..., T], *given: Future[Any], on: str | None = None, rank: int = 0) -> Future[T]:
        arguments = [each.future for each in given if isinstance(each, DaskFuture)]
        place = {"workers": [on], "allow_other_workers": True} if on else {}
        with self.explained():
            future = self._client.submit(wrapped(call), *arguments, pure=False, priority=-rank, **place)
        return DaskFuture(self, future)

    def next_worker(self) -> str | None:
        with self.explained():
            turns = [worker for worker, threads in sorted(self.workers().items()) for _ in range(threads)]
        return turns[next(self._turns) % len(turns)] if turns else None

    def close(self) -> None:
        if self._client:
            if self._client.status == "running":
                with suppress(Exception):  # The workers clear up by themselves a little later.
                    self._client.run(wrapped(partial(clear_cache, self.run_id)), on_error="ignore", callback_timeout=5)
            self._client.close()

    def workers(self) -> dict[str, int]:
        """Raises once there has been none for too long. Dask itself would wait for ever."""
        if time.monotonic() - self._looked > _LOOK_SECONDS:
            self._looked = time.monotonic()
            self._threads = self._client.nthreads()
            self._client.run_on_scheduler(rescuer())
            self._empty_since = math.inf if self._threads else min(self._empty_since, self._looked)
        if not self._threads and (self._looked - self._empty_since >= self.retry_for or self.stop.is_set()):
            raise PointsmithError(
                f"The Dask cluster at {self.address} has no workers. Start some with: dask worker {self.address}"
            )
        return self._threads

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except PointsmithError:
            raise
        except self._dask.KilledWorker as error:
            raise PointsmithError(
                f"One part of the job has cost {error.allowed_failures + 1} of the cluster's workers their lives. "
                f"Look in their logs, and at their memory limit. {_NOTHING_LOST}"
            ) from error
        except ImportError as error:
            raise PointsmithError(
                f"One of the cluster's workers lacks a package ({error}). Install Pointsmith on every worker, with "
                "the extras and plugins that the job uses."
            ) from error
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, OSError | futures.CancelledError):
                raise
            raise PointsmithError(f"The connection to the cluster at {self.address} broke. {_NOTHING_LOST}") from error


class DaskFuture(Future[T]):
    def __init__(self, cluster: DaskCluster, future: Any) -> None:
        self.future = future
        self._cluster = cluster

    @cached_property
    def _fetch(self) -> futures.Future[T]:
        """With no time limit. Dask joins concurrent fetches, so cancelling one would cancel other threads' too."""
        client = self.future.client
        return asyncio.run_coroutine_threadsafe(client.gather(self.future, asynchronous=True), client.loop.asyncio_loop)

    def wait(self) -> bool:
        with self._cluster.explained():
            if futures.wait([self._fetch], _LOOK_SECONDS).done:
                self._fetch.result()
                return True
            self._cluster.workers()
            return False

    def result(self) -> T:
        stopped_for = 0.0
        while not self.wait():
            stopped_for += _LOOK_SECONDS if self._cluster.stop.is_set() and not self.future.done() else 0
            if stopped_for >= _STOP_SECONDS:
                raise PointsmithError(f"Stopped before the end. {_NOTHING_LOST}")
        return self._fetch.result()

    def worker(self) -> str | None:
        with self._cluster.explained():
            holders: list[str] = self.future.client.who_has([self.future])[self.future.key]
        return next(iter(holders), None)
