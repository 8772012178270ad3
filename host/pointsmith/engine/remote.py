"""`--cluster`: a cluster takes the pool's place. Its workers each look after a sandboxed worker of their own."""

import pickle
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from threading import Event
from typing import Any

from pointsmith.api.cluster import Cluster, HeldPart, HeldPayloads, HeldRecords, Parcel, Spreads, label_of, shelf
from pointsmith.base.errors import JobError
from pointsmith.engine.supervisor import Supervisor
from pointsmith.engine.tasks import Outcome, Task
from pointsmith.jobs.job import Job
from pointsmith.journal.rejects import Rejected, printable
from pointsmith.records.batch import Records
from pointsmith.registry.loading import registry
from pointsmith.worker.plan import WorkerPlan

_BYTES_IN_FLIGHT_EACH = 2**23


def cluster_for(job: Job, address: str, stop: Event) -> Cluster:
    """Not connected yet. The job's source, and the sinks that can, will use it."""
    if not isinstance(job.source, Spreads):
        raise JobError("--cluster spreads a job with a `file` source, and no other. Leave it out, or use --input.")
    if job.stateful:
        raise JobError(
            "This job keeps state from one message to the next (app.State, app.ReadPoint or app.TopicInitialization), "
            "so it has to run in order on one worker. Leave out --cluster."
        )
    cluster: Cluster = registry().get("clusters", "dask")(address, job.settings.retry_for, stop)
    for component in job.source, *job.sinks.values():
        if isinstance(component, Spreads):
            component.spread(cluster)
    return cluster


@dataclass(frozen=True)
class _Report:
    """An outcome without its task and its records."""

    messages: int
    counts: Sequence[int]
    rows: dict[str, int]
    by_span: Counter[int]
    rejects: list[Rejected]
    skips: list[tuple[int, str, int]]
    logs: list[tuple[int, str]]
    layers: dict[str, str | None]

    @property
    def seal(self) -> object:
        return self.messages, self.counts, self.rows, [reject.message for reject in self.rejects]


class _RemoteOutcome(Outcome):
    def __init__(self, task: Task, part: HeldPart, report: _Report) -> None:
        # Only this process knows the job's secrets.
        for reject in report.rejects:
            reject.origin, reject.reason = printable(reject.origin), printable(reject.reason)
            reject.metadata["origin"] = printable(reject.metadata["origin"])
        logs = [(message, printable(text)) for message, text in report.logs]
        super().__init__(task, HeldRecords([part]), report.rejects, report.skips, logs)
        self.part = part
        self._by_span = report.by_span

    def counts(self) -> Sequence[int]:
        return self.part.counts

    def records_by_span(self) -> Counter[int]:
        return self._by_span


class RemotePool:
    def __init__(self, cluster: Cluster, plan: WorkerPlan, notice: Callable[[str], None]) -> None:
        self.cluster = cluster
        self.size = cluster.size
        self.most_bytes = cluster.size * _BYTES_IN_FLIGHT_EACH
        pickled = pickle.dumps(plan)
        self.plan = cluster.submit(partial(Parcel, None, pickled, len(pickled)))
        self._notice = notice
        self._missing_layers: set[str] = set()

    def submit(self, task: Task) -> "RemoteTicket":
        return RemoteTicket(self, task)

    def close(self) -> None:
        """Open tasks are dropped with their tickets."""

    def note_layers(self, layers: dict[str, str | None]) -> None:
        """`check` tells of this machine's sandbox only."""
        for layer, reason in layers.items():
            if reason and layer not in self._missing_layers:
                self._missing_layers.add(layer)
                self._notice(f"The sandbox on one of the cluster's workers lacks its {layer} layer: {reason}.")


class RemoteTicket:
    """A call gives one outcome, and the rest of the task is sent again. That bounds what a worker holds."""

    def __init__(self, pool: RemotePool, task: Task) -> None:
        self.task = task
        self.finished = False
        self._pool = pool
        self._send(task)

    def outcomes(self, *, wait: bool) -> Iterator[Outcome]:
        while not self.finished and (wait or self._report.done()):
            task, report = self._sent, self._report.get()
            part = HeldPart(self._parcel, report.seal, report.counts, report.rows)
            self._pool.note_layers(report.layers)
            if report.messages < len(task):
                task, rest = task.split(report.messages)
                self._send(rest)
            else:
                self.finished = True
            yield _RemoteOutcome(task, part, report)

    def _send(self, task: Task) -> None:
        cluster = self._pool.cluster
        held = {at: each for at, span in enumerate(task.spans) if isinstance(each := span.batch.payloads, HeldPayloads)}
        parcels = list(dict.fromkeys(each.parcel for each in held.values()))
        keys = {at: (parcels.index(each.parcel), each.key) for at, each in held.items()}
        spans = [replace(span, batch=replace(span.batch, payloads=(), receipt=None)) for span in task.spans]
        call = partial(_process, cluster.run_id, replace(task, spans=spans), keys)
        worker = next((each.worker for each in reversed(held.values())), None)
        self._sent = task
        self._parcel = cluster.submit(call, self._pool.plan, *parcels, on=worker, urgent=False)
        self._report = label_of(cluster, self._parcel)


def _process(
    run_id: str, task: Task, keys: dict[int, tuple[int, Hashable]], plan: Parcel[None, bytes], *read: Parcel[Any, Any]
) -> Parcel[_Report, Records]:
    """Runs on the cluster. `keys` says where each span's payloads are among those that were `read`."""
    for at, (number, key) in keys.items():
        batch = task.spans[at].batch
        batch.payloads = HeldPayloads.among(read[number], key, batch.origin)
    supervisor: Supervisor = shelf.take(run_id, Supervisor) or Supervisor(pickle.loads(plan.contents), {})
    try:
        outcome = next(supervisor.run(task))
    except BaseException:
        supervisor.close()
        raise
    shelf.put(run_id, Supervisor, supervisor)
    records = outcome.records
    rows = {each["values"]: each["counts"] for each in records.rows["table"].value_counts().to_pylist()}
    report = _Report(
        len(outcome.task),
        outcome.counts(),
        rows,
        outcome.records_by_span(),
        outcome.rejects,
        outcome.skips,
        outcome.logs,
        supervisor.layers,
    )
    return Parcel(report, records, sum(table.nbytes for table in records.tables))
