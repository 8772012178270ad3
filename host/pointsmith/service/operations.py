"""What a command can ask of a job. Each operation takes and returns JSON values, and runs on a thread of its own."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from threading import Event
from typing import Any

from pointsmith.base.errors import JobError, PointsmithError
from pointsmith.engine.replay import replay_in
from pointsmith.engine.report import Reporter
from pointsmith.engine.reprocess import Request
from pointsmith.engine.run import RunOptions, run_in
from pointsmith.jobs.job import JobDescription
from pointsmith.jobs.loader import JobReference, describe_job, plain_settings
from pointsmith.service.control.wire import tapped_as_json
from pointsmith.service.hosting import HostedJob
from pointsmith.service.log import recent
from pointsmith.service.runner import Runner


def job_argument(job: JobReference) -> dict[str, Any]:
    """A caller's job, for `described`."""
    return {"job": plain_settings(job) if isinstance(job, Mapping) else os.fspath(job), "folder": os.getcwd()}


def described(hosted: HostedJob, job: dict[str, Any], now: int | None = None) -> JobDescription:
    """As its files are now, with this process's environment, so that the caller needs none of the job's secrets."""
    reference = job["job"]
    if job["folder"] != os.getcwd():
        if isinstance(reference, Mapping):
            raise JobError(f"The job {hosted.name!r} is running in {os.getcwd()}. Call from there, or give a job file.")
        reference = os.path.join(job["folder"], reference)
    found = describe_job(reference, now=now)
    if found.name != hosted.name:
        raise JobError(f"The process that runs {hosted.name!r} reads that job's name as {found.name!r}.")
    return found


def _status(hosted: HostedJob, reporter: Reporter, stop: Event) -> dict[str, Any]:
    return asdict(hosted.status())


def _log(hosted: HostedJob, reporter: Reporter, stop: Event) -> list[dict[str, Any]]:
    return recent(hosted.name)


def _pause(hosted: HostedJob, reporter: Reporter, stop: Event) -> bool:
    return _served(hosted).pause(stop)


def _resume(hosted: HostedJob, reporter: Reporter, stop: Event) -> bool:
    return _served(hosted).resume()


def _run_now(hosted: HostedJob, reporter: Reporter, stop: Event) -> None:
    _served(hosted).run_now()


def _replay(
    hosted: HostedJob, reporter: Reporter, stop: Event, *, job: dict[str, Any], ids: list[int], now: int | None
) -> dict[str, Any]:
    built = described(hosted, job, now).build()
    with hosted.beside(stop):
        return replay_in(hosted.runtime, built, ids, reporter, stop).as_json()


def _reprocess(
    hosted: HostedJob,
    reporter: Reporter,
    stop: Event,
    *,
    job: dict[str, Any],
    now: int | None,
    request: dict[str, Any],
    options: dict[str, Any],
) -> dict[str, Any]:
    built = described(hosted, job, now).build()
    options = options | {"reprocess": Request(**request), "reject_waiting": frozenset(options["reject_waiting"])}
    hosted.reload()  # Or the job may carry on with the script whose records have just been replaced.
    with hosted.alone(stop):
        return run_in(hosted.runtime, built, RunOptions(**options), reporter, hosted.or_shutdown(stop)).as_json()


def _tap(hosted: HostedJob, reporter: Reporter, stop: Event, *, topics: list[str]) -> Iterator[Any]:
    """Yields lists of messages, and counts of those that were passed over."""
    with hosted.runtime.taps.opened() as tap:
        reporter.notice(f"Tapping {hosted.name!r} in process {os.getpid()}. The job is {hosted.status().state}.")
        for part in tap.read(topics, stop):
            if part:
                yield part if isinstance(part, int) else list(map(tapped_as_json, part))


def _served(hosted: HostedJob) -> Runner:
    if not isinstance(hosted, Runner):
        raise PointsmithError(f"The job {hosted.name!r} is in a plain `run`. This works only under `pointsmith serve`.")
    return hosted


OPERATIONS: dict[str, Callable[..., Any]] = {
    "status": _status,
    "log": _log,
    "pause": _pause,
    "resume": _resume,
    "run_now": _run_now,
    "tap": _tap,
    "replay": _replay,
    "reprocess": _reprocess,
}
