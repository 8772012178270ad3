"""Shows what files of messages become, with no source, sink or store."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pointsmith.api.message import Batch
from pointsmith.authoring.advice import Adviser, Remark, why_no_records
from pointsmith.base.errors import JobError, PointsmithError, shorten
from pointsmith.engine.report import Summary
from pointsmith.engine.tasks import Outcome
from pointsmith.engine.ticks import tick
from pointsmith.engine.trial import trial
from pointsmith.jobs.fetched import read_fetched
from pointsmith.jobs.job import Processing
from pointsmith.jobs.loader import load_processing
from pointsmith.jobs.paths import job_file, shown
from pointsmith.library.errors import own_errors
from pointsmith.library.reporting import Reporter
from pointsmith.testing.cases import Case, list_cases

if TYPE_CHECKING:
    from pointsmith.authoring.watching import Watcher

_STANDARD_INPUT = Case(Path("-"))
_MOST_EXPLAINED, _LONGEST_DECODED = 10, 2000


@dataclass
class Trial:
    """What `pointsmith try` runs: a job or a script, on `files`, or else on its samples or standard input."""

    target: str | Path
    files: Sequence[str | Path] = ()
    _: KW_ONLY
    schema: Path | None = None
    init: Path | None = None
    topic: str | None = None
    params: Mapping[str, str] | None = None
    now: int | None = None
    _watcher: "Watcher | None" = field(default=None, init=False, repr=False)

    @own_errors
    def run(self, reporter: Reporter | None = None) -> tuple[Summary, list[str]]:
        """Gives the reporter the records and rejects. Returns the counts, and warnings on the trial as a whole."""
        reporter = reporter or Reporter()
        try:
            job = load_processing(self.target, schema=self.schema, init=self.init, now=self.now)
            cases = self._cases(job)
            copies = read_fetched(case.fetched for case in cases if case != _STANDARD_INPUT)
            job = replace(job, sample_fetched=copies)
            reporter.started(job.name, listens=False)
            if _STANDARD_INPUT in cases and sys.stdin.isatty():
                reporter.advice("Reading messages from standard input. Ctrl-D ends them.")
            given: dict[str, Any] = {} if self.topic is None else {"topic": self.topic}
            given |= {"params": self.params} if self.params else {}
            until = _until(cases[-1]) if cases else None
            outcomes = trial(job, _batches(job, cases, given), until=self.now if until is None else until)
            summary, warnings = review(outcomes, reporter)
        except PointsmithError:
            if self._watcher:
                self._watcher.add_neighbours()
            raise
        if not summary.read:
            reporter.notice(f"There are no messages in {', '.join(str(case.sample) for case in cases) or 'there'}.")
        return summary, warnings

    def watch(self) -> Iterator[None]:
        """Yields at once, and then each time that a file is saved which the last `run` used."""
        from pointsmith.authoring.watching import Watcher

        target = Path(self.target)
        target = target if target.suffix or target.exists() else job_file(target).parent
        named = [Path(path) for path in (target, self.schema, self.init, *self.files) if path]
        if missing := [path for path in named if not path.exists()]:
            raise JobError(f"There is no file {missing[0]} to watch.")
        self._watcher, job = Watcher(named[0], named[1:]), None
        with suppress(PointsmithError):  # `run` tells of it, and it may be mended.
            job = load_processing(self.target, schema=self.schema, init=self.init)
        if job:
            self._cases(job)
        while True:
            yield
            self._watcher.wait()

    def _cases(self, job: Processing) -> list[Case]:
        cases = [] if self.files else list_cases(shown(job.samples)) or [_STANDARD_INPUT]
        for file in map(Path, self.files):
            if file != _STANDARD_INPUT.sample and not file.exists():
                raise JobError(f"There is no file {file}.")
            cases += list_cases(file) if file.is_dir() else [Case(file)]
        if self._watcher:
            self._watcher.add(*job.files, *(() if self.files else [job.samples]))
            if _STANDARD_INPUT in cases:
                raise JobError(f"There are no samples in {job.samples} to watch. Name a file.")
            self._watcher.add(*(case.meta for case in cases))
        return cases


def _batches(job: Processing, cases: Sequence[Case], given: Mapping[str, Any]) -> Iterator[Batch]:
    for number, case in enumerate(cases, 1):
        yield from (replace(batch, **given) for batch in case.batches(job, given))
        if number < len(cases) and (until := _until(case)) is not None:
            yield tick(until)


def _until(case: Case) -> int | None:
    return case.read_meta().until_micros if case.meta.is_file() else None


def review(outcomes: Iterable[Outcome], reporter: Reporter) -> tuple[Summary, list[str]]:
    """Reports the outcomes, why messages gave nothing, and what looks like a mistake."""
    summary, adviser = Summary(), Adviser()
    for outcome in outcomes:
        summary.add(outcome)
        for message, text in outcome.decoded.items():
            reporter.advice(f"Decoded {outcome.task.origin(message)}: {shorten(text, _LONGEST_DECODED)}")
        reporter.processed(outcome)
        for reject in outcome.rejects:
            reporter.rejected(reject)
        empty = why_no_records(outcome)
        for remark in empty[:_MOST_EXPLAINED]:
            reporter.advice(f"No records from {remark.origin}: {remark.text}.")
        if len(empty) > _MOST_EXPLAINED:
            reporter.advice(f"No records from {len(empty) - _MOST_EXPLAINED:,} more.")
        for remark in adviser.warnings(outcome):
            reporter.advice(_warning(remark))
    return summary, list(map(_warning, adviser.closing_warnings()))


def _warning(remark: Remark) -> str:
    return f"Warning: {remark.origin}: {remark.text}."
