"""`pointsmith test`: a pytest session that has the samples alone, whatever the project's own pytest settings are."""

import os
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import NamedTuple
from unittest.mock import patch

import pytest

from pointsmith.authoring.capture.gaps import describe_gaps
from pointsmith.base.errors import JobError, PointsmithError
from pointsmith.engine.recovery import reading_journal
from pointsmith.jobs.job import Processing
from pointsmith.jobs.paths import job_file, shown
from pointsmith.library.errors import own_errors
from pointsmith.library.stores import StorePath, find_store
from pointsmith.testing import plugin
from pointsmith.testing.collection import OPTIONS, Check, Differs, Options
from pointsmith.testing.coverage import Coverage

_ARGUMENTS = [
    *("--config-file", os.devnull, "--noconftest", "--capture=no", "--assert=plain"),
    *("-pno:terminal", "-pno:cacheprovider", "-pno:doctest", "-pno:faulthandler"),
    *("-o", "python_files=", "-o", "norecursedirs=.* node_modules __pycache__", "-o", "junit_suite_name=pointsmith"),
]
_one_session = Lock()
"""pytest keeps some of a session's state in the process, such as its environment and warning filters."""


class Verdict(NamedTuple):
    """How one case ended."""

    file: Path
    outcome: str
    """passed, updated or failed."""
    details: str


@dataclass
class Verdicts:
    """How all the cases ended."""

    cases: list[Verdict] = field(default_factory=list)
    coverage: list[str] = field(default_factory=list)
    """The lines of the report on coverage."""
    gaps: list[str] = field(default_factory=list)
    """The lines of the report on shapes in the jobs' history that no sample covers."""
    differs: bool = False
    """Whether a case gave other records than expected, which an update would accept."""
    exit_status: int = 0


class _Report:
    """Takes the place of pytest's terminal."""

    def __init__(self, options: Options, on_case: Callable[[Verdict], None] | None) -> None:
        self._options, self._on_case = options, on_case
        self.verdicts = Verdicts()

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_main(self) -> Generator[None, object, object]:
        try:
            return (yield)
        except pytest.UsageError as error:  # pytest would print it.
            problem = str(error.args[0]).splitlines()[0]
            raise JobError(f"Nothing was tested ({problem}). Name jobs, samples, or folders that hold them.") from None

    def pytest_configure(self, config: pytest.Config) -> None:
        config.stash[OPTIONS] = self._options
        config.stash[plugin.EVERY_JOB] = True

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            raise PointsmithError(f"Cannot look through {report.nodeid}: {report.longreprtext.splitlines()[-1]}")

    def pytest_runtest_makereport(self, item: Check, call: pytest.CallInfo[None]) -> None:
        if call.when != "call":
            return
        verdicts = self.verdicts
        if call.excinfo:
            outcome, details = "failed", str(item.repr_failure(call.excinfo))
            verdicts.exit_status = max(verdicts.exit_status, getattr(call.excinfo.value, "exit_status", 1))
            verdicts.differs |= isinstance(call.excinfo.value, Differs)
        else:
            outcome, details = "updated" if item.updated else "passed", item.remark
        verdicts.cases.append(Verdict(shown(item.about), outcome, details))
        if self._on_case:
            self._on_case(verdicts.cases[-1])

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        raise excinfo.value


@own_errors
def run_tests(
    paths: Sequence[str | Path] = (".",),
    *,
    update: bool = False,
    coverage: bool = False,
    keyword: str | None = None,
    junit: str | Path | None = None,
    store: StorePath = None,
    on_case: Callable[[Verdict], None] | None = None,
) -> Verdicts:
    """Checks jobs against their samples' expected records. `paths` are jobs, samples, or folders of them."""
    paths = [path if os.path.exists(path) else job_file(Path(path)).parent for path in paths]
    for path in map(Path, paths):
        if path.suffix == ".py" and path.is_file():
            raise JobError(f"{path} is Python. Name a script's job; your own tests run with `pytest`.")
    arguments = [*_ARGUMENTS, f"--rootdir={Path.cwd()}", f"-k={keyword or ''}"]
    arguments += [f"--junit-xml={junit}"] if junit else []
    options = Options(update=update, coverage=Coverage() if coverage else None)
    report = _Report(options, on_case)
    with _one_session, patch.dict(os.environ, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", PYTEST_ADDOPTS="", PYTEST_PLUGINS=""):
        ended = pytest.main([*arguments, "--", *map(str, paths)], plugins=[plugin, report])
    if ended == pytest.ExitCode.INTERRUPTED:
        raise KeyboardInterrupt
    if not report.verdicts.cases:
        where = f"that matches {keyword!r} " * bool(keyword) + f"in {', '.join(map(str, paths))}"
        raise PointsmithError(f"There is no job or sample {where}. `pointsmith new NAME --from FILE` makes both.")
    report.verdicts.coverage = list(options.coverage.report()) if options.coverage else []
    report.verdicts.gaps = [] if keyword else [line for job in options.jobs for line in _gaps(job, store)]
    return report.verdicts


def _gaps(job: Processing, store: StorePath) -> list[str]:
    """It reads only the journal. One that cannot be read, as when it is a service's own, is no concern of a test."""
    with (
        suppress(PointsmithError, OSError),
        reading_journal(find_store(store, None, job.path), job.name) as journal,
    ):
        return list(describe_gaps(job, journal.history.newest())) if journal else []
    return []
