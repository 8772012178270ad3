"""A job's test cases: opening their messages, running them on unsaved texts, and making new ones."""

from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from pointsmith.api.message import Batch
from pointsmith.authoring.workbench.folder import OpenFile
from pointsmith.authoring.workbench.messages import MOST_MESSAGES, Messages, one_by_one
from pointsmith.authoring.workbench.stopping import Stopper
from pointsmith.base.errors import JobError, PointsmithError
from pointsmith.jobs.job import Processing
from pointsmith.journal.rejects import printable
from pointsmith.testing.cases import Case, list_cases
from pointsmith.testing.meta import meta_of
from pointsmith.testing.running import draft_case, run_case

_MOST_DIFFERENCES = 100


@dataclass
class Verdict:
    sample: str
    passed: bool = False
    records: int = 0
    problem: str = ""
    differences: list[tuple[str, str]] = field(default_factory=list)
    """The first ones: "changed", "missing" or "unexpected", and the wording."""
    left_out: int = 0
    accepted: OpenFile | None = None
    """The expectation that it would pass, ready to be saved."""


def samples(job: Processing) -> dict[str, Case]:
    return {printable(str(case.sample.relative_to(job.samples))): case for case in list_cases(job.samples)}


def first_sample(job: Processing) -> str | None:
    """The one to open a job with: where there is a choice, not one that is meant to be rejected."""
    cases = samples(job)
    return next((name for name, case in cases.items() if not _starts_rejected(case)), next(iter(cases), None))


def _starts_rejected(case: Case) -> bool:
    try:
        with open(case.expected, "rb") as expected:
            return b'"reject"' in expected.readline()
    except OSError:
        return False


def sample_messages(job: Processing, case: Case) -> list[Batch]:
    """The first ones, a batch each."""
    return list(islice((one for batch in case.batches(job) for one in one_by_one(batch)), MOST_MESSAGES))


def check_samples(job: Processing, stopper: Stopper) -> list[Verdict] | None:
    """None if it was stopped."""
    verdicts = [_check(job, name, case, stopper) for name, case in samples(job).items() if not stopper.stopped]
    return None if stopper.stopped else verdicts


def _check(job: Processing, name: str, case: Case, stopper: Stopper) -> Verdict:
    try:
        expectation = _opened(case)
        result = run_case(job, case, started=stopper.watch)
    except PointsmithError as error:
        return Verdict(name, problem=printable(str(error)))
    if expectation:
        expectation.text = result.updated.decode()
    return Verdict(
        name,
        result.passed,
        len(result.actual),
        result.problem,
        [(each.change, printable(str(each))) for each in result.differences[:_MOST_DIFFERENCES]],
        max(len(result.differences) - _MOST_DIFFERENCES, 0),
        None if result.passed else expectation,
    )


def _opened(case: Case) -> OpenFile | None:
    """Before the run, so that a change after the diff was made counts as a change on disk."""
    try:
        return OpenFile(case.expected)
    except JobError:
        return None


def new_case(job: Processing, name: str, messages: Messages) -> list[OpenFile]:
    """The sample, its settings and its expectation, ready to be saved. A name that is taken gets a number."""
    batches = [each.batch for each in messages.split(job.framing, reads_json=job.reads_json)]
    if not batches:
        raise JobError("There is no message to save. Paste one first.")
    if len(batches) > MOST_MESSAGES:
        raise JobError(f"A case from the page holds up to {MOST_MESSAGES} messages. Copy more into {job.samples}.")
    payloads, arrivals = [batch.payloads[0] for batch in batches], [_arrival(batch, job) for batch in batches]
    alike = all(each == arrivals[0] for each in arrivals)
    meta: dict[str, Any] = arrivals[0] if alike else {"messages": dict(enumerate(arrivals, 1))}
    if len(batches) > 1:
        meta["format"] = "document" if any(b"\n" in payload for payload in payloads) else "lines"
        payloads.append(b"")
    return [OpenFile(path, content) for path, content in draft_case(job, name, b"\n".join(payloads), meta)[0].items()]


def _arrival(batch: Batch, job: Processing) -> dict[str, Any]:
    """The page's messages have no origin of their own, and need no topic that the job gives them."""
    topic = {"topic": batch.topic} if batch.topic != job.topic else {}
    return topic | {name: value for name, value in meta_of(batch).items() if name not in ("origin", "topic")}
