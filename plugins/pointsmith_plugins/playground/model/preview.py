"""What an editor's texts make of its messages, in the same sandboxed worker as a run's."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pointsmith import PointsmithError, Record, Row
from pointsmith.kit import encodable, redact, shorten, to_json
from pointsmith.library import Outcome, Rejected
from pointsmith.library.editing import EditedJob, Framing, Quality, Stopper
from pointsmith.records.formats import cell_text
from pointsmith_plugins.playground.model.files import OpenFile
from pointsmith_plugins.playground.model.job import OpenJob
from pointsmith_plugins.playground.model.messages import MOST_MESSAGES, LocatedMessage, Messages
from pointsmith_plugins.playground.model.outline import JsonNode, kind_of, outline

MOST_ROWS = 1000
_MOST_LOGS = 200
_LONGEST_CELL = 500
_TITLES = {"point": "Points", "property": "Properties", "event": "Events", "message": "Messages"}
_HASHES = ("_row_id", "_parent_id")
"""These columns are shown last, as they tell a reader nothing."""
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
class RecordGrid:
    """Records of one kind, or rows of one table. Cells are text, as a browser would round large integers."""

    title: str
    total: int = 0
    rows: list[dict[str, tuple[str, str]]] = field(default_factory=list)
    """The first ones: each cell's text, and its type as in `JsonNode.kind`."""

    @property
    def columns(self) -> list[str]:
        return list({name: None for row in self.rows for name in row})


@dataclass
class Preview:
    job: EditedJob | None = None
    messages: int = 0
    tree: JsonNode | None = None
    """The first message's, decoded if it is binary."""
    tables: dict[str, RecordGrid] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    logs: list[tuple[int, str]] = field(default_factory=list)
    skips: Counter[str] = field(default_factory=Counter)
    remarks: list[str] = field(default_factory=list)
    """Why a message gave nothing, and what is probably a mistake."""

    @property
    def records(self) -> int:
        return sum(table.total for table in self.tables.values())


class PreviewRun:
    """One trial. It works from a snapshot, so it can run on a thread of its own while the typing goes on."""

    def __init__(self, job: OpenJob, messages: Messages) -> None:
        self._job, self._texts, self._messages = job, job.texts(), messages
        self.stopper = Stopper()

    def run(self) -> Preview:
        preview, located = Preview(), []
        try:
            preview.job = job = EditedJob(self._job.job_file.path, self._texts)
            located = self._messages.split(job.framing, reads_json=job.reads_json)
            batches = [each.batch for each in located[:MOST_MESSAGES]]
            if not self.stopper.stopped:
                add = partial(self._add, preview, located)
                preview.remarks += map(printable, job.try_messages(batches, add, self.stopper, self._messages.until))
            if preview.messages < len(located):
                preview.remarks.append(f"The messages after number {preview.messages:,} were not tried.")
        except PointsmithError as error:
            file, line = self._job.locate(str(error))
            preview.problems.append(Problem("job", printable(str(error)), file=file, line=line))
        except Exception as error:
            fault = f"{type(error).__name__}: {error}\nThis is a fault in Pointsmith or a plugin."
            preview.problems.append(Problem("job", printable(fault)))
        located = located or self._messages.split(Framing())
        preview.tree = preview.tree or (located[0].outline() if located else None)
        return preview

    def _add(self, preview: Preview, located: list[LocatedMessage], outcome: Outcome) -> None:
        preview.messages += outcome.task.messages
        if decoded := outcome.decoded.get(0):
            preview.tree = outline(decoded.partition("\n")[0], 0)
        _tabulate(outcome.records, preview.tables)
        preview.problems += [
            self._problem(reject, located[min(reject.message, len(located) - 1)]) for reject in outcome.rejects
        ]
        preview.logs += [(at + 1, text.rstrip("\n")) for at, text in outcome.logs[: _MOST_LOGS - len(preview.logs)]]
        for _, reason, count in outcome.skips:
            preview.skips[printable(reason)] += count

    def _problem(self, reject: Rejected, located: LocatedMessage) -> Problem:
        span = None
        if reject.pointer is not None and (root := located.outline()):
            value = root.nearest(reject.pointer)
            span = value.start, value.start + len(value.key or value.token) if value.children else value.end
        elif reject.line and not reject.file:
            lines = located.text.split("\n")[: reject.line]
            start = sum(len(line) + 1 for line in lines[:-1]) + (reject.column or 1) - 1
            start = located.start + max(min(start, len(located.text.rstrip()) - 1), 0)
            span = start, start + 1
        file = self._job.file_at(reject.file) if reject.file else None
        return Problem(reject.stage, reject.reason, reject.message + 1, file, reject.line or 0, reject.pointer, span)


def printable(text: str) -> str:
    """Without secrets, and without the halves of surrogate pairs that no page takes."""
    return encodable(redact(text))


def without_place(reason: str) -> str:
    """Its first line, without the file and line that it starts with."""
    return re.sub(r"^.*(, line \d+|:\d+): ", "", reason.partition("\n")[0])


def _tabulate(records: Iterable[Record], tables: dict[str, RecordGrid]) -> None:
    for record in records:
        title = f"Table {record.table}" if isinstance(record, Row) else _TITLES[record.kind]
        table = tables.get(title) or tables.setdefault(title, RecordGrid(title))
        table.total += 1
        if len(table.rows) < MOST_ROWS:
            table.rows.append(_cells(record))


def _cells(record: Record) -> dict[str, tuple[str, str]]:
    if isinstance(record, Row):
        return {name: _cell(record.values[name]) for name in sorted(record.values, key=_HASHES.__contains__)}
    cells = {}
    for name, value in record.as_json().items():
        if name == "value":
            cells[name] = _cell(value)
        elif name == "quality":
            cells[name] = _QUALITIES.get(value, str(value)), "good" if value == Quality.Good else "bad"
        elif isinstance(value, dict):
            cells[name] = shorten(", ".join(f"{k}={cell_text(v)}" for k, v in value.items()), _LONGEST_CELL), name
        elif name in ("retain", "base64"):
            cells[name] = _cell(value)
        elif name != "kind":
            cells[name] = shorten(value or "", _LONGEST_CELL), name if name != "text" else "name"
    return cells


def _cell(value: Any) -> tuple[str, str]:
    """Text keeps its quotes, so that "12" cannot pass for 12."""
    text = to_json(value)
    return shorten(text, _LONGEST_CELL), kind_of(text)
