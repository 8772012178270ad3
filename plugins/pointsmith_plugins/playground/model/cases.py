"""A job's test cases: opening their messages, running them on unsaved texts, and making new ones."""

import re
from dataclasses import dataclass, field
from itertools import count

from pointsmith import JobError, PointsmithError
from pointsmith.kit import counted
from pointsmith.library.editing import Case, EditedJob, Stopper
from pointsmith_plugins.playground.model.files import OpenFile
from pointsmith_plugins.playground.model.messages import MOST_MESSAGES, Messages
from pointsmith_plugins.playground.model.preview import printable

_MOST_DIFFERENCES = 100


@dataclass
class CaseReport:
    sample: str
    passed: bool = False
    records: int = 0
    rejects: int = 0
    problem: str = ""
    differences: list[tuple[str, str]] = field(default_factory=list)
    """The first ones: "changed", "missing" or "unexpected", and the wording."""
    left_out: int = 0
    accepted: OpenFile | None = None
    """The expectation that it would pass, ready to be saved."""

    @property
    def gives(self) -> str:
        counts = {"record": self.records, "reject": self.rejects}
        return ", ".join(counted(number, word) for word, number in counts.items() if number) or "no records"


def samples(job: EditedJob) -> dict[str, Case]:
    return {printable(str(case.sample.relative_to(job.samples))): case for case in job.cases()}


def first_sample(job: EditedJob) -> str | None:
    """The one to open a job with: where there is a choice, not one that is meant to be rejected."""
    cases = samples(job)
    return next((name for name, case in cases.items() if not _starts_rejected(case)), next(iter(cases), None))


def _starts_rejected(case: Case) -> bool:
    try:
        with open(case.expected, "rb") as expected:
            return b'"reject"' in expected.readline()
    except OSError:
        return False


def check_samples(job: EditedJob, stopper: Stopper) -> list[CaseReport] | None:
    """None if it was stopped."""
    reports = [_check(job, name, case, stopper) for name, case in samples(job).items() if not stopper.stopped]
    return None if stopper.stopped else reports


def _check(job: EditedJob, name: str, case: Case, stopper: Stopper) -> CaseReport:
    try:
        expectation = _opened(case)
        result = job.run_case(case, stopper)
    except PointsmithError as error:
        return CaseReport(name, problem=printable(str(error)))
    if expectation:
        expectation.text = result.updated.decode()
    rejects = sum(line["kind"] == "reject" for line in result.actual)
    return CaseReport(
        name,
        result.passed,
        len(result.actual) - rejects,
        rejects,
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


def free_case_name(job: EditedJob) -> str:
    names = (f"case-{number}".removesuffix("-1") for number in count(1))
    return next(name for name in names if not _is_taken(job, name))


def check_case_name(job: EditedJob, name: str) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise JobError(f"{name!r} cannot be a case's name: use up to 100 letters, digits, _ and -.")
    if _is_taken(job, name):
        raise JobError(f"The job has a case named {name!r} already. Choose another name.")


def _is_taken(job: EditedJob, name: str) -> bool:
    return any(job.samples.glob(f"{name}.*"))


def new_case(job: EditedJob, name: str, messages: Messages) -> list[OpenFile]:
    """The sample, its settings and its expectation, ready to be saved. A name that is taken gets a number."""
    batches = [each.batch for each in messages.split(job.framing, reads_json=job.reads_json)]
    if not batches:
        raise JobError("There is no message to save. Paste one first.")
    if len(batches) > MOST_MESSAGES:
        raise JobError(f"A case from the page holds up to {MOST_MESSAGES} messages. Copy more into {job.samples}.")
    return [OpenFile(path, content) for path, content in job.draft_case(name, batches, messages.until).items()]
