"""Runs a case in a worker of its own, and writes what it gave as its expectation."""

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

from pointsmith.engine.tasks import Outcome
from pointsmith.engine.trial import trial
from pointsmith.errors import JobError
from pointsmith.jobs.document import to_yaml
from pointsmith.jobs.job import Processing
from pointsmith.testing.cases import CLOCK, Case
from pointsmith.testing.diff import Difference, compare, stated_rejects
from pointsmith.testing.expectations import Line, lines_of, read_expected, write_expected

_MOST_SHOWN = 20


@dataclass(frozen=True)
class CaseResult:
    case: Case
    outcomes: list[Outcome]
    actual: list[Line]
    expected: list[Line] | None
    """None if there is no expectation, or it cannot be read."""
    problem: str
    """Which of those two it is."""
    differences: list[Difference]

    @property
    def passed(self) -> bool:
        return self.expected is not None and not self.differences

    def diff(self, most: int = _MOST_SHOWN) -> str:
        """A count of the differences, and the first of them, a line each."""
        counts = Counter(each.change for each in self.differences)
        marks = {"changed": "~", "missing": "-", "unexpected": "+"}
        summary = ", ".join(f"{counts[change]:,} {change} ({mark})" for change, mark in marks.items() if counts[change])
        lines = [summary or "no records", *(f"  {each}" for each in self.differences[:most])]
        return "\n".join(lines + [f"  and {len(self.differences) - most:,} more"] * (len(self.differences) > most))


def run_case(job: Processing, case: Case) -> CaseResult:
    """From empty state, with the clock fixed. A sample or settings that cannot be read raise `PointsmithError`."""
    meta = case.read_meta()
    clock = CLOCK if meta.micros is None else meta.micros
    outcomes = list(trial(job.at(clock), case.batches(job, {"origin": case.sample.name})))
    total = sum(len(outcome.task) for outcome in outcomes)
    if not total:
        raise JobError(f"The sample {case.sample} has no messages, so it tests nothing. Add one, or remove the file.")
    if beyond := [number for number in meta.messages if not 1 <= number <= total]:
        raise JobError(f"{case.meta} names message {beyond[0]}, and the sample has messages 1 to {total}.")
    actual = [line for outcome in outcomes for line in lines_of(outcome)]
    expected, problem = None, f"There is no {case.expected.name}. `pointsmith test --update` writes it."
    try:
        if case.expected.exists():
            expected, problem = read_expected(case.expected), ""
    except JobError as error:
        problem = str(error)
    return CaseResult(case, outcomes, actual, expected, problem, compare(expected or [], actual))


def update_case(result: CaseResult) -> bool:
    """Makes what the case gave its expectation, and returns whether that is a change."""
    if not result.passed:
        # A reject that was stated loosely, and still holds, stays as it was written.
        write_expected(result.case.expected, stated_rejects(result.expected or [], result.actual, as_actual=False))
    return not result.passed


def save_case(job: Processing, name: str, payload: bytes, meta: Mapping[str, Any] | None = None) -> CaseResult:
    """Saves one message, byte for byte, with what the job makes of it now. A name that is taken gets a number.

    `meta` has the settings of a NAME.meta.yaml, such as `topic`.
    """
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise JobError(f"{name!r} cannot be a sample's name: use letters, digits, _ and -.")
    job.samples.mkdir(parents=True, exist_ok=True)
    names = chain([name], (f"{name}-{number}" for number in count(2)))
    free = next(each for each in names if not any(job.samples.glob(f"{each}.*")))
    case = Case(job.samples / f"{free}.{'json' if job.reads_json else 'bin'}")
    with ExitStack() as undo:
        for file in case.sample, case.meta, case.expected:
            undo.callback(file.unlink, missing_ok=True)
        case.sample.write_bytes(payload)
        case.meta.write_bytes(to_yaml({"format": "whole", **(meta or {})}).encode())
        result = run_case(job, case)
        update_case(result)
        undo.pop_all()
    return result
