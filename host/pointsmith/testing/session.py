"""`pointsmith test`: a pytest session that has the samples alone, whatever the project's own pytest settings are."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from textwrap import indent
from unittest.mock import patch

import pytest

from pointsmith.base.errors import JobError, PointsmithError
from pointsmith.cli.console import harmless, say
from pointsmith.jobs.paths import shown
from pointsmith.testing import plugin
from pointsmith.testing.collection import OPTIONS, Check, Differs, Options

_ARGUMENTS = [
    *("--config-file", os.devnull, "--noconftest", "--capture=no", "--assert=plain"),
    *("-pno:terminal", "-pno:cacheprovider", "-pno:doctest", "-pno:faulthandler"),
    *("-o", "python_files=", "-o", "norecursedirs=.* node_modules __pycache__", "-o", "junit_suite_name=pointsmith"),
]


class _Report:
    """Takes the place of pytest's terminal: a line for each case."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.counts: Counter[str] = Counter()
        self.status = 0
        self.differs = False

    def pytest_configure(self, config: pytest.Config) -> None:
        config.stash[OPTIONS] = self.options
        config.stash[plugin.EVERY_JOB] = True

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            raise PointsmithError(f"Cannot look through {report.nodeid}: {report.longreprtext.splitlines()[-1]}")

    def pytest_runtest_makereport(self, item: Check, call: pytest.CallInfo[None]) -> None:
        if call.when != "call":
            return
        if call.excinfo:
            verdict, text = "failed", "\n" + indent(str(item.repr_failure(call.excinfo)), "  ")
            self.status = max(self.status, getattr(call.excinfo.value, "exit_status", 1))
            self.differs |= isinstance(call.excinfo.value, Differs)
        elif item.updated:
            verdict, text = "updated", "\n" + indent(item.remark, "  ")
        else:
            verdict, text = "passed", f": {item.remark}"
        self.counts[verdict] += 1
        print(harmless(f"{verdict.upper() if call.excinfo else verdict} {shown(item.about)}{text}"), flush=True)

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        raise excinfo.value


def run_tests(paths: Sequence[Path], options: Options, *, keyword: str | None, junit: Path | None) -> int:
    """Returns the exit status."""
    arguments = [*_ARGUMENTS, f"--rootdir={Path.cwd()}", f"-k={keyword or ''}"]
    arguments += [f"--junit-xml={junit}"] if junit else []
    report = _Report(options)
    with patch.dict(os.environ, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", PYTEST_ADDOPTS="", PYTEST_PLUGINS=""):
        ended = pytest.main([*arguments, "--", *map(str, paths)], plugins=[plugin, report])
    if ended == pytest.ExitCode.INTERRUPTED:
        raise KeyboardInterrupt
    if ended == pytest.ExitCode.USAGE_ERROR:
        raise JobError("Nothing was tested. Name jobs, samples, or folders that hold them.")
    if not report.counts:
        where = f"that matches {keyword!r} " * bool(keyword) + f"in {', '.join(map(str, paths))}"
        raise PointsmithError(f"There is no job or sample {where}. `pointsmith new NAME --from FILE` makes both.")
    for line in options.coverage.report() if options.coverage else ():
        print(harmless(line), flush=True)
    say(", ".join(f"{report.counts[name]:,} {name}" for name in ("failed", "updated", "passed") if report.counts[name]))
    if report.differs:
        say("If the new results are right, `pointsmith test --update` makes them the expected ones.")
    return report.status
