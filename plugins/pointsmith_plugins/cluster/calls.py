"""What is sent to the workers and the scheduler.

Dask sends a nested function's code with it. So the scheduler needs no Pointsmith, a worker without it can still say
so, and no log shows a call's arguments, which may hold keys.
"""

import pickle
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from pointsmith import PointsmithError
from pointsmith.api.cluster import worker_cache


def describer() -> Callable[[], str]:
    def describe() -> str:
        from importlib.metadata import version

        try:
            import pointsmith  # noqa: F401

            release = f"Pointsmith {version('pointsmith')}"
        except ImportError:
            release = "no Pointsmith"
        return f"{release} on Python {sys.version_info.major}.{sys.version_info.minor}"

    return describe


@cache
def installed() -> str:
    return describer()()


def wrapped(call: Callable[..., Any]) -> Callable[..., Any]:
    pickled, wanted = pickle.dumps(call, pickle.HIGHEST_PROTOCOL), installed()

    def pointsmith(*given: Any) -> Any:
        from pointsmith_plugins.cluster.calls import answer

        return answer(wanted, pickled, *given)

    return pointsmith


def answer(wanted: str, pickled: bytes, *given: Any) -> Any:
    """On a worker, which may have joined after the others were checked."""
    if installed() != wanted:
        raise PointsmithError(f"A worker that joined the cluster has {installed()}, and the job needs {wanted}.")
    try:
        return pickle.loads(pickled)(*given)
    except OSError as error:
        raise PointsmithError(f"One of the cluster's workers failed: {error}") from error


def rescuer() -> Callable[[Any], None]:
    """Dask parks a task while no worker runs, and wakes it only for the worker that it prefers, which may be dead."""

    def rescue(dask_scheduler: Any) -> None:
        parked = {task.key: "processing" for task in dask_scheduler.unrunnable if task.loose_restrictions}
        if parked and dask_scheduler.running:
            dask_scheduler.transitions(parked, stimulus_id="pointsmith-rescue")

    return rescue


def clear_cache(run_id: str) -> None:
    worker_cache.clear(run_id)
