"""What an editor's texts make of its messages, in the same sandboxed worker as a run's."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pointsmith.authoring.advice import Adviser, Remark, why_no_records
from pointsmith.authoring.workbench.draft import Draft
from pointsmith.authoring.workbench.folder import OpenFile
from pointsmith.authoring.workbench.messages import MOST_MESSAGES, Messages, Placed
from pointsmith.authoring.workbench.outline import Value, kind_of
from pointsmith.authoring.workbench.stopping import Stopper
from pointsmith.base.errors import PointsmithError, shorten
from pointsmith.engine.launcher import start_spare
from pointsmith.engine.tasks import Outcome
from pointsmith.engine.trial import start_up, trial
from pointsmith.jobs.job import Processing
from pointsmith.journal.rejects import Rejected, printable
from pointsmith.reading.framing import Framing
from pointsmith.records.formats.cells import cell_text
from pointsmith.records.kinds import Record, Row
from pointsmith.records.values import to_json
from pointsmith.scripting.quality import Quality

MOST_ROWS = 1000
_MOST_LOGS = 200
_LONGEST_CELL = 500
_TITLES = {"point": "Points", "property": "Properties", "event": "Events"}
_QUALITIES = {quality.value: quality.name for quality in Quality}


@dataclass(frozen=True)
class Problem:
    stage: str
    """A reject's stage, or "job" if the job cannot be built or started."""
    text: str
    message: int | None = None
    """Its number in the editor, from 1."""
    file: OpenFile | None = None
    line: int = 0
    pointer: str | None = None
    span: tuple[int, int] | None = None
    """The part of the editor's text that is at fault."""


@dataclass
class Table:
    """Records of one kind, or rows of one table. Cells are text, as a browser would round large integers."""

    title: str
    total: int = 0
    rows: list[dict[str, tuple[str, str]]] = field(default_factory=list)
    """The first ones: each cell's text, and its type as in `Value.kind`."""

    @property
    def columns(self) -> list[str]:
        return list({name: None for row in self.rows for name in row})


@dataclass
class Preview:
    job: Processing | None = None
    messages: int = 0
    tree: Value | None = None
    """The first message's."""
    tables: dict[str, Table] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    logs: list[tuple[int, str]] = field(default_factory=list)
    skips: Counter[str] = field(default_factory=Counter)
    remarks: list[str] = field(default_factory=list)
    """Why a message gave nothing, and what is probably a mistake."""

    @property
    def records(self) -> int:
        return sum(table.total for table in self.tables.values())


class Attempt:
    """One trial. It works from a snapshot, so it can run on a thread of its own while the typing goes on."""

    def __init__(self, draft: Draft, messages: Messages) -> None:
        self._draft, self._texts, self._messages = draft, draft.texts(), messages
        self._adviser = Adviser()
        self.stopper = Stopper()

    def run(self) -> Preview:
        """Call it from a thread that will stay: a spare worker is started for the next one."""
        preview, placed = Preview(), []
        try:
            preview.job = job = self._draft.build(self._texts)
            placed = self._messages.split(job.framing, reads_json=job.reads_json)
            if not placed:
                start_up(job)
            elif not self.stopper.stopped:
                self._try(job, placed, preview)
        except PointsmithError as error:
            file, line = self._draft.blamed(str(error))
            preview.problems.append(Problem("job", printable(str(error)), file=file, line=line))
        except Exception as error:
            fault = f"{type(error).__name__}: {error}\nThis is a fault in Pointsmith or a plugin."
            preview.problems.append(Problem("job", printable(fault)))
        warm_up()
        placed = placed or self._messages.split(Framing())
        preview.tree = placed[0].outline() if placed else None
        return preview

    def _try(self, job: Processing, placed: list[Placed], preview: Preview) -> None:
        since = time.monotonic()
        for outcome in trial(job, (each.batch for each in placed[:MOST_MESSAGES]), started=self.stopper.watch):
            self._add(outcome, placed[outcome.task.first], preview)
            # After one endless loop, every other message would take as long.
            if self.stopper.stopped or (outcome.rejects and time.monotonic() - since > job.context.limits.seconds):
                break
            since = time.monotonic()
        preview.remarks += [printable(_sentence(each)) for each in self._adviser.closing_warnings()]
        if preview.messages < len(placed):
            preview.remarks.append(f"The messages after number {preview.messages:,} were not tried.")

    def _add(self, outcome: Outcome, placed: Placed, preview: Preview) -> None:
        preview.messages += 1
        _tabulate(outcome.records, preview.tables)
        preview.problems += [self._problem(reject, placed) for reject in outcome.rejects]
        preview.logs += [(at + 1, text.rstrip("\n")) for at, text in outcome.logs[: _MOST_LOGS - len(preview.logs)]]
        for _, reason, count in outcome.skips:
            preview.skips[printable(reason)] += count
        found = [f"Message {each.message + 1} gave no record: {each.text}." for each in why_no_records(outcome)]
        found += map(_sentence, self._adviser.warnings(outcome))
        preview.remarks += [text for text in map(printable, found) if text not in preview.remarks]

    def _problem(self, reject: Rejected, placed: Placed) -> Problem:
        span = None
        if reject.pointer is not None and (root := placed.outline()):
            value = root.nearest(reject.pointer)
            span = value.start, value.start + len(value.key or value.token) if value.children else value.end
        elif reject.line and not reject.file:
            lines = placed.text.split("\n")[: reject.line]
            start = sum(len(line) + 1 for line in lines[:-1]) + (reject.column or 1) - 1
            start = placed.start + max(min(start, len(placed.text.rstrip()) - 1), 0)
            span = start, start + 1
        file = self._draft.file_at(reject.file) if reject.file else None
        return Problem(reject.stage, reject.reason, reject.message + 1, file, reject.line or 0, reject.pointer, span)


def _sentence(remark: Remark) -> str:
    return f"{remark.text[0].upper()}{remark.text[1:]}."


def warm_up() -> None:
    """Starts the next trial's worker now. It ends with the calling thread."""
    start_spare()


def _tabulate(records: Iterable[Record], tables: dict[str, Table]) -> None:
    for record in records:
        title = f"Table {record.table}" if isinstance(record, Row) else _TITLES[record.kind]
        table = tables.get(title) or tables.setdefault(title, Table(title))
        table.total += 1
        if len(table.rows) < MOST_ROWS:
            table.rows.append(_row_cells(record.values) if isinstance(record, Row) else _cells(record))


def _row_cells(values: Mapping[str, Any]) -> dict[str, tuple[str, str]]:
    return {name: _cell(value) for name, value in values.items()}


def _cells(record: Record) -> dict[str, tuple[str, str]]:
    cells = {}
    for name, value in record.as_json().items():
        if name == "value":
            cells[name] = _cell(value)
        elif name == "quality":
            cells[name] = _QUALITIES.get(value, str(value)), "good" if value == Quality.Good else "bad"
        elif isinstance(value, dict):
            cells[name] = shorten(", ".join(f"{k}={cell_text(v)}" for k, v in value.items()), _LONGEST_CELL), name
        elif name != "kind":
            cells[name] = shorten(value, _LONGEST_CELL), name if name != "text" else "name"
    return cells


def _cell(value: Any) -> tuple[str, str]:
    """Text keeps its quotes, so that "12" cannot pass for 12."""
    text = to_json(value)
    return shorten(text, _LONGEST_CELL), kind_of(text)
