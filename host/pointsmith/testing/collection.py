"""Jobs and their samples as pytest's nodes. Whatever is wrong with a job fails that job alone."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest

from pointsmith.base.errors import PointsmithError, counted
from pointsmith.base.secrets import redact
from pointsmith.base.terminal import harmless
from pointsmith.jobs.job import Processing
from pointsmith.jobs.loader import load_processing, samples_folder
from pointsmith.jobs.paths import find_jobs, shown
from pointsmith.testing.cases import Case, list_cases, strays
from pointsmith.testing.coverage import Coverage
from pointsmith.testing.running import CaseResult, run_case, update_case

_LOGS_SHOWN = 10


@dataclass
class Options:
    update: bool = False
    coverage: Coverage | None = None
    samples: dict[Path, Path] = field(default_factory=dict)
    """The samples' folders that have been looked up, by job file."""
    jobs: list[Processing] = field(default_factory=list)
    """Those that are tested as a whole."""


OPTIONS = pytest.StashKey[Options]()


class Differs(PointsmithError):
    """A case gave other records than it should."""


class JobFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield from _items(self, self.path)


class SampleFile(pytest.File):
    """A sample that was asked for without its job."""

    def __init__(self, *, jobs: Path, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._jobs = jobs

    def collect(self) -> Iterator[pytest.Item]:
        known = self.config.stash.setdefault(OPTIONS, Options()).samples
        for job in find_jobs(self._jobs):
            if job not in known:
                known[job] = self._jobs.with_name("samples") / job.parent.name
                with suppress(PointsmithError):  # Loading it will tell.
                    known[job] = Path(os.path.abspath(samples_folder(job)))
            is_collected = self.session.isinitpath(job) or self.session.isinitpath(job.parent)
            if not is_collected and Case(self.path) in list_cases(known[job]):
                yield from _items(self, job, only=self.path)


def _items(parent: pytest.File, path: Path, only: Path | None = None) -> Iterator[pytest.Item]:
    options = parent.config.stash.setdefault(OPTIONS, Options())
    try:
        job = load_processing(shown(path))
    except PointsmithError as error:
        yield Problem.from_parent(parent, name="job", about=path, error=error)
        return
    if options.coverage:
        options.coverage.expect(job)
    cases = list_cases(job.samples)
    for case in cases:
        if only is None or Path(os.path.abspath(case.sample)) == only:
            name = case.sample.relative_to(job.samples).with_name(case.name).as_posix()
            twins = [other for other in cases if other.expected == case.expected and other != case]
            if twins:
                text = f"It and {twins[0].sample.name} would share {case.expected.name}. Rename one."
                yield Problem.from_parent(parent, name=case.sample.name, about=case.sample, error=PointsmithError(text))
            else:
                yield CaseItem.from_parent(parent, name=name, job=job, case=case)
    if only is None:
        options.jobs.append(job)
        for file in strays(job.samples):
            text = "No sample has this name. Rename the file, or remove it."
            yield Problem.from_parent(parent, name=file.name, about=file, error=PointsmithError(text))
        if not cases:
            text = (
                f"There are no samples in {shown(job.samples)}. Put messages there, and run `pointsmith test --update`."
            )
            yield Problem.from_parent(parent, name="samples", about=path, error=PointsmithError(text))


class Check(pytest.Item):
    about: Path
    """The file that a report names."""
    remark: str = ""
    """What there is to say when it passes."""
    updated: bool = False

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, PointsmithError | OSError):
            return harmless(redact(str(excinfo.value)))
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, str(shown(self.about))


class Problem(Check):
    def __init__(self, *, about: Path, error: PointsmithError, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.about, self._error = about, error

    def runtest(self) -> None:
        raise self._error


class CaseItem(Check):
    def __init__(self, *, job: Processing, case: Case, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.about, self._job, self._case = case.sample, job, case
        self.extra_keyword_matches.add(job.name)

    def runtest(self) -> None:
        options = self.config.stash[OPTIONS]
        result = run_case(self._job, self._case)
        if options.coverage:
            options.coverage.add(result.outcomes)
        if options.update and update_case(result):
            self.updated = True
            self.remark = f"{self._case.expected.name}: {result.diff()}"
        elif result.expected is None:
            raise PointsmithError(result.problem)
        elif result.differences:
            raise Differs(f"Against {self._case.expected.name}: {result.diff()}{_logs(result)}")
        else:
            rejects = sum(len(outcome.rejects) for outcome in result.outcomes)
            self.remark = counted(len(result.actual) - rejects, "record")
            self.remark += f", {counted(rejects, 'expected reject')}" if rejects else ""


def _logs(result: CaseResult) -> str:
    """The place in the script of the first reject that was not expected, and what the scripts printed."""
    new = {each.actual["message"] - 1 for each in result.differences if each.actual and "reason" in each.actual}
    raised = [each for outcome in result.outcomes for each in outcome.rejects if each.file and each.message in new]
    lines = [f"Rejected {reject.origin}: {reject.reason}" for reject in raised[:1]]
    for outcome in result.outcomes:
        lines += [f"Printed at {outcome.task.origin(message)}: {text}" for message, text in outcome.logs[:_LOGS_SHOWN]]
    return "".join(f"\n{line}" for line in lines[:_LOGS_SHOWN])
