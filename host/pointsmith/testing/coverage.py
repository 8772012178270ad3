"""Which lines of the jobs' scripts no sample reached."""

from collections.abc import Iterable, Iterator
from importlib.util import decode_source
from pathlib import Path

from pointsmith.base.errors import shorten
from pointsmith.engine.tasks import Outcome
from pointsmith.jobs.job import Processing
from pointsmith.jobs.paths import shown
from pointsmith.scripting.coverage import executable_lines
from pointsmith.scripting.processor import ScriptProcessor


class Coverage:
    def __init__(self) -> None:
        self._reached: dict[Path, set[int]] = {}

    def expect(self, job: Processing) -> None:
        """Before the job runs. A script counts even if no sample runs it, and a helper once for all its jobs."""
        for block in job.blocks:
            if isinstance(block.processor, ScriptProcessor):
                for file in block.processor.note_lines():
                    self._reached.setdefault(file, set())

    def add(self, outcomes: Iterable[Outcome]) -> None:
        for outcome in outcomes:
            for file, lines in outcome.lines.items():
                self._reached.setdefault(Path(file).resolve(), set()).update(lines)

    def report(self) -> Iterator[str]:
        for file, reached in sorted(self._reached.items()):
            lines, source = executable_lines(file), decode_source(file.read_bytes()).split("\n")
            yield f"{shown(file)}: {len(lines & reached)} of {len(lines)} lines reached"
            for line in sorted(lines - reached):
                yield f"  {shown(file)}:{line}: {shorten(source[line - 1].strip())}"
        if not self._reached:
            yield "These jobs have no scripts to cover."
