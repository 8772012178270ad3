"""`--cluster`: each of a cluster's workers runs a supervisor, with a sandboxed process of its own."""

import pickle
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from threading import Event

from pointsmith.api.cluster import (
    Cluster,
    ClusterSink,
    ClusterSource,
    Future,
    Payloads,
    RemotePayloads,
    StagedFile,
    Staging,
    find_payloads,
    worker_cache,
)
from pointsmith.base.errors import JobError, PointsmithError
from pointsmith.engine.pool import Pool
from pointsmith.engine.staging import SinkFiles, stage
from pointsmith.engine.supervisor import Supervisor
from pointsmith.engine.tasks import Outcome, Task
from pointsmith.jobs.job import Job
from pointsmith.journal.commits import Commit, new_id
from pointsmith.journal.rejects import printable
from pointsmith.records.batch import Records
from pointsmith.registry.loading import registry
from pointsmith.worker.wire import SavedState

_COMMIT_BYTES = 2**25
"""More than a local run takes, so that a cluster makes fewer commits in its tables."""
_CALLS_EACH, _BYTES_EACH = 2, 2**23
"""In flight for each of the cluster's threads, so that it has work while an answer is on its way."""
_SHORTEST_CALL_SECONDS = 0.25
_STAGING_PAUSE_SECONDS = 60.0
"""After staging has failed, the records go to the journal for this long."""
_PROCESS = new_id()


def cluster_for(job: Job, address: str, stop: Event) -> Cluster:
    """Not connected yet. The job's source, and the sinks that can, will use it."""
    if not isinstance(job.source, ClusterSource):
        raise JobError("--cluster runs a job with a `file` source, and no other. Leave it out, or use --input.")
    if job.transforms:
        raise JobError(
            "This job has transforms, which must see every point, in order, on one host. Leave out --cluster."
        )
    if job.stateful:
        raise JobError(
            "This job keeps state from one message to the next (app.State, app.ReadPoint, app.TopicInitialization "
            "or timers), so it has to run in order on one worker. Leave out --cluster."
        )
    cluster: Cluster = registry().get("clusters", "dask")(address, job.settings.retry_for, stop)
    job.source.use_cluster(cluster)
    for sink in job.sinks.values():
        if isinstance(sink, ClusterSink):
            sink.cluster = cluster
    return cluster


@dataclass
class _Answer:
    messages: int
    """How many of the task's it covers."""
    outcome: Outcome
    """Without its task, and without its records if they are in `file`."""
    file: StagedFile | None
    by_span: Counter[int]
    layers: dict[str, str | None]
    process: str


@dataclass(kw_only=True)
class _StagedOutcome(Outcome):
    by_span: Counter[int]

    def counts(self) -> Sequence[int]:
        return self.files[0].counts

    def records_by_span(self) -> Counter[int]:
        return self.by_span


class ClusterPool(Pool):
    def __init__(
        self, cluster: Cluster, job: Job, sinks: Sequence[SinkFiles], notice: Callable[[str], None], state: SavedState
    ) -> None:
        """The records are staged if `sinks` are all of the job's, and each has staging and no `only`."""
        # A task's next call may wait behind another's, so each takes half the time between two commits.
        plan = replace(job.plan(), report_seconds=max(job.settings.commit_interval / 2, _SHORTEST_CALL_SECONDS))
        super().__init__(plan, state, _CALLS_EACH * cluster.size)
        self.most_bytes, self.commit_bytes = _BYTES_EACH * cluster.size, _COMMIT_BYTES
        self._cluster, self._notice, self._sinks = cluster, notice, sinks
        self._remote_plan = cluster.submit(partial(bytes, pickle.dumps(plan)))
        folders = [sink.folder for sink in sinks if sink.folder]
        self._folders = folders if len(folders) == len(job.sinks) and not job.only else []
        self._staging_resumes = 0.0
        self._sharing_processes: set[str] = set()
        self._missing_layers: set[str] = set()

    def _new_supervisor(self) -> "_Remote":
        return _Remote(self._outcomes)

    def _outcomes(self, task: Task) -> Iterator[Outcome]:
        """A call gives one outcome, and the rest of the task is sent again. That bounds what a worker holds."""
        while True:
            folders = self._folders if time.monotonic() >= self._staging_resumes else []
            call = self._send(task, folders)
            while not call.wait():
                if self._closed:
                    return
            answer = call.result()
            self._note_layers(answer.layers)
            if folders and (len(answer.outcome.records) or (answer.file and not self._sees(answer, answer.file))):
                self._staging_resumes = time.monotonic() + _STAGING_PAUSE_SECONDS
                if answer.file:
                    continue
            if answer.messages == len(task):
                yield self._outcome(task, answer)
                return
            done, task = task.split(answer.messages)
            yield self._outcome(done, answer)

    def _send(self, task: Task, folders: Sequence[Staging]) -> Future[_Answer]:
        payloads = enumerate(span.batch.payloads for span in task.spans)
        remote = {at: each for at, each in payloads if isinstance(each, RemotePayloads)}
        reads = list(dict.fromkeys(each.read for each in remote.values()))
        keys = {at: (reads.index(each.read), each.key) for at, each in remote.items()}
        spans = [replace(span, batch=replace(span.batch, payloads=(), receipt=None)) for span in task.spans]
        staging = partial(stage, origins=[printable(span.batch.origin) for span in spans], folders=folders)
        call = partial(_process, self._cluster.run_id, replace(task, spans=spans), keys, staging if folders else None)
        worker = next((each.worker for each in reversed(remote.values())), None)
        return self._cluster.submit(call, self._remote_plan, *reads, on=worker, rank=1 + task.first)

    def _sees(self, answer: _Answer, file: StagedFile) -> bool:
        """No commit may name a file on a disk that only its worker has. Each worker's first file is looked for."""
        with suppress(PointsmithError):
            if answer.process in self._sharing_processes or all(each.exists(file.name) for each in self._folders):
                self._sharing_processes.add(answer.process)
        return answer.process in self._sharing_processes

    def _outcome(self, task: Task, answer: _Answer) -> Outcome:
        """Only this process knows the job's secrets."""
        rejects = [reject.redacted() for reject in answer.outcome.rejects]
        logs = [(message, printable(text)) for message, text in answer.outcome.logs]
        outcome = replace(answer.outcome, task=task, rejects=rejects, logs=logs)
        if answer.file:
            outcome.files, outcome.records = [answer.file], self._sinks[0].records([Commit(files=[answer.file])])
            return _StagedOutcome(**vars(outcome), by_span=answer.by_span)
        return outcome

    def _note_layers(self, layers: dict[str, str | None]) -> None:
        """`check` tells of this machine's sandbox only."""
        for layer, reason in layers.items():
            if reason and layer not in self._missing_layers:
                self._missing_layers.add(layer)
                self._notice(f"The sandbox on one of the cluster's workers lacks its {layer} layer: {reason}.")


@dataclass
class _Remote:
    """Stands in for a `Supervisor`. There is no process here to end."""

    run: Callable[[Task], Iterator[Outcome]]

    def kill(self) -> None: ...

    def close(self) -> None: ...


def _process(
    run_id: str,
    task: Task,
    keys: dict[int, tuple[int, Hashable]],
    staging: Callable[[Outcome], StagedFile] | None,
    plan: bytes,
    *reads: Payloads,
) -> _Answer:
    """Runs on the cluster. `keys` says where each span's payloads are among the `reads`."""
    for at, (number, key) in keys.items():
        batch = task.spans[at].batch
        batch.payloads = find_payloads(reads[number], key, batch.origin)
    supervisor: Supervisor = worker_cache.take(run_id, Supervisor) or Supervisor(pickle.loads(plan), {})
    try:
        outcome = next(supervisor.run(task))
    except BaseException:
        supervisor.close()
        raise
    worker_cache.put(run_id, Supervisor, supervisor)
    file = None
    with suppress(PointsmithError):  # The journal then holds the records, and delivery tells what ails the sink.
        file = staging(outcome) if staging and len(outcome.records) else None
    bare = replace(outcome, task=Task([], 0), records=Records.concat([]) if file else outcome.records)
    return _Answer(len(outcome.task), bare, file, outcome.records_by_span(), supervisor.layers, _PROCESS)
