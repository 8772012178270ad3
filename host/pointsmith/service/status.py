"""How a job is doing. `status`, /health, the metrics and the log's warnings all take it from here."""

import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pointsmith.base.errors import PointsmithError, counted
from pointsmith.base.secrets import redact
from pointsmith.base.times import clock, iso, to_datetime
from pointsmith.engine.health import Health, Streak
from pointsmith.journal import memory
from pointsmith.journal.database import journal_folder, journal_path
from pointsmith.journal.journal import Backlog, Journal

if TYPE_CHECKING:
    from pointsmith.engine.runtime import JobRuntime

State = Literal["running", "waiting", "paused", "stopped", "broken"]

_LISTENER_BEHIND_SECONDS, _BEHIND_SECONDS = 20, 300
"""A sink is far behind when a commit has waited this long for it. A bulk load's commits are large, and wait longer."""
_REJECTS_IN_A_ROW, _REJECTING_SECONDS = 3, 10
"""A few bad messages among good ones do not make a job unhealthy."""


@dataclass(frozen=True, kw_only=True)
class SinkStatus:
    """What waits in the journal for one sink."""

    name: str
    behind: int
    """Records."""
    behind_seconds: float
    """How long the oldest commit that it lacks has waited."""
    error: str | None


@dataclass(frozen=True, kw_only=True)
class JobStatus:
    """What `pointsmith status --json` prints for a job. Times are ISO 8601 texts."""

    name: str
    state: State
    healthy: bool
    error: str | None
    """The first of the `problems`."""
    problems: dict[str, str]
    """Why it is unhealthy, by cause: `files`, `source`, `journal`, `inbox`, `sink NAME`, `run` or `rejects`."""
    last_message: str | None
    messages_last_minute: int | None
    """Those that were processed. None unless some process runs it."""
    inbox: int
    """The messages that wait to be processed."""
    sinks: list[SinkStatus]
    paused: bool
    connected: bool | None
    """None unless it is a listener that some process runs."""
    source_lag: int | None
    journal_bytes: int
    last_run: dict[str, Any] | None
    next_run: str | None
    pid: int | None
    served: bool
    """Whether that process is `serve`."""
    file: str | None
    """The job file that `serve` has loaded."""

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        """The reverse of `dataclasses.asdict`."""
        values: dict[str, Any] = fields | {"sinks": [SinkStatus(**sink) for sink in fields["sinks"]]}
        return cls(**values)


@dataclass(frozen=True)
class Live:
    """What only the process that runs the job knows."""

    runtime: "JobRuntime"
    state: State
    listens: bool
    broken: str | None = None
    failure: str | None = None
    """Why its last run failed, or its next cannot start."""
    next_run: float | None = None
    served: bool = False
    file: Path | None = None


@dataclass
class _Saved:
    """What the journal says."""

    inbox: int = 0
    inbox_since: int | None = None
    backlogs: dict[int, Backlog] = field(default_factory=dict)
    last_message: int | None = None
    last_run: dict[str, Any] | None = None
    size: int = 0
    error: str | None = None


def status_of(store: Path, name: str, live: Live | None = None, broken: str | None = None) -> JobStatus:
    """It does not open the store, which another program may hold."""
    health = live.runtime.health if live else Health()
    saved, broken = _read(store, name), live.broken if live else broken
    sinks = [
        SinkStatus(
            name=backlog.name or "store",
            behind=backlog.records,
            behind_seconds=round(max(clock() - backlog.since, 0) / 1e6, 1) if backlog.since else 0.0,
            # A full disk keeps an error out of the journal.
            error=health.sink_errors.get(sink, backlog.error) if live and live.runtime.deliveries else backlog.error,
        )
        for sink, backlog in saved.backlogs.items()
    ]
    last_errors: list[str] = saved.last_run["errors"] if saved.last_run else []
    causes = {
        "files": broken,
        "source": health.source_error,
        "decoder": health.decoder_error,
        "journal": saved.error or health.inbox_blocked or health.commits_blocked,
        "inbox": _inbox_behind(saved) if live and live.state == "running" else None,
        **{
            f"sink {sink.name}": sink.error
            or _far_behind(sink, live)
            or _all_fail(health.refusals.get(sink_id), f"{_who(sink)} is refusing every record")
            for sink_id, sink in zip(saved.backlogs, sinks, strict=True)
        },
        "run": live.failure if live else next(iter(last_errors), None),
        "rejects": _all_fail(health.rejects, "Every message is being rejected") if live else _all_were_rejected(saved),
    }
    problems = {cause: redact(text) for cause, text in causes.items() if text}
    return JobStatus(
        name=name,
        state=live.state if live else "broken" if broken else "stopped",
        healthy=not problems,
        error=next(iter(problems.values()), None),
        problems=problems,
        last_message=iso_time(health.last_message or saved.last_message),
        messages_last_minute=health.processed.total if live else None,
        inbox=saved.inbox,
        sinks=sinks,
        paused=os.path.exists(pause_mark(store, name)),
        connected=_is_connected(live) if live and live.listens else None,
        source_lag=health.source_lag,
        journal_bytes=saved.size,
        last_run=saved.last_run,
        next_run=iso_time(round(live.next_run * 1e6)) if live and live.next_run else None,
        pid=os.getpid() if live else None,
        served=bool(live and live.served),
        file=os.path.abspath(live.file) if live and live.file else None,
    )


def pause_mark(store: Path, name: str) -> Path:
    """An empty file, which is there while the job is paused."""
    return journal_path(store, name).with_suffix(".paused")


def journal_names(store: Path) -> Iterator[str]:
    """The jobs that have run on the store."""
    for path in journal_folder(store).glob("*.sqlite"):
        name = path.stem.rpartition("-")[0]  # If it is damaged, this is near enough to name it.
        with suppress(PointsmithError), _reading(path) as journal:
            name = journal.fact("job") if journal else ""
        if name and journal_path(store, name) == path:  # Not one that was set aside.
            yield name


def past_runs(store: Path, name: str) -> list[dict[str, Any]]:
    with _reading(journal_path(store, name)) as journal:
        return journal.runs() if journal else []


def iso_time(micros: int | None) -> str | None:
    return None if micros is None else iso(to_datetime(micros))


@contextmanager
def _reading(path: Path) -> Iterator[Journal | None]:
    """On a connection of its own, so that it neither waits for the job nor holds it up."""
    if not path.exists():
        yield None
        return
    with closing(Journal(path, read_only=True)) as journal:
        yield None if journal.database.is_new else journal


def _read(store: Path, name: str) -> _Saved:
    try:
        with _reading(journal_path(store, name)) as journal:
            if journal is None:
                return _Saved()
            last_message = journal.note(memory.LAST_MESSAGE)
            return _Saved(
                inbox=journal.inbox.count(),
                inbox_since=journal.inbox.oldest(),
                backlogs=journal.backlogs(),
                last_message=int(last_message) if last_message else None,
                last_run=next(iter(journal.runs(1)), None),
                size=journal.size(),
            )
    except (PointsmithError, OSError) as error:
        return _Saved(error=str(error))


def _is_connected(live: Live) -> bool:
    runtime = live.runtime
    is_reading = not receiver.ended if (receiver := runtime.receiver) else bool(runtime.deliveries)
    return is_reading and not runtime.health.source_error and (runtime.health.connected or not live.failure)


def _far_behind(sink: SinkStatus, live: Live | None) -> str | None:
    deliveries = live.runtime.deliveries if live else None
    if deliveries and deliveries.session.full_refresh:  # Some sinks get a refresh only when it is whole.
        return None
    most_seconds = _LISTENER_BEHIND_SECONDS if live and live.listens else _BEHIND_SECONDS
    if not sink.behind or sink.behind_seconds <= most_seconds:
        return None
    return f"{_who(sink)} is {sink.behind_seconds:,.0f} s behind, with {counted(sink.behind, 'record')} waiting for it."


def _inbox_behind(saved: _Saved) -> str | None:
    if not saved.inbox_since or (seconds := (clock() - saved.inbox_since) / 1e6) <= _BEHIND_SECONDS:
        return None
    return f"The job is {seconds:,.0f} s behind, with {counted(saved.inbox, 'message')} waiting in its inbox."


def _who(sink: SinkStatus) -> str:
    return "The store" if sink.name == "store" else f"The sink {sink.name!r}"


def _all_fail(streak: Streak | None, what: str) -> str | None:
    if not (streak and streak.length):
        return None
    passed = streak.last_passed
    if passed is None or (streak.length >= _REJECTS_IN_A_ROW and time.monotonic() - passed > _REJECTING_SECONDS):
        return f"{what}, {streak.length:,} in a row. The latest: {streak.reason}"
    return None


def _all_were_rejected(saved: _Saved) -> str | None:
    if (run := saved.last_run) and 0 < run["read"] <= run["rejected"] and not any(run["written"].values()):
        return "Every message of its last run was rejected. `pointsmith rejects list` shows why."
    return None
