"""The table that `crawl --table` would make of an array in a message."""

from dataclasses import dataclass
from typing import Any

from pointsmith.authoring.shapes import Path, Shape, path_text, table_entry, table_names
from pointsmith.authoring.shapes.job import flow, job_text, table_lines
from pointsmith.authoring.workbench.draft import INBOX
from pointsmith.authoring.workbench.outline import Steps
from pointsmith.authoring.workbench.snippets import with_table
from pointsmith.base.errors import JobError, encodable


@dataclass(frozen=True)
class TableOffer:
    shape: Shape
    path: Path
    name: str

    @classmethod
    def of(cls, messages: list[Any], array: Steps, job_name: str) -> "TableOffer":
        """`array` is in the first of the decoded `messages`. All of them count for the columns."""
        path: Path = (*(None if isinstance(step, int) else step for step in array), None)
        path = path[1:] if isinstance(messages[0], list) else path  # A root list holds the records.
        shape = Shape.of(messages)
        try:
            shape.at(path)
        except KeyError:
            raise JobError("This array is empty, so it says nothing of a table's columns.") from None
        return cls(shape, path, table_names([path], job_name)[path])

    @property
    def rows_from(self) -> str:
        return path_text(self.path) if self.path else "record"

    @property
    def entry(self) -> list[str]:
        """Its lines in a job file."""
        return list(table_lines(self.shape, self.path, {self.path: self.name}))

    def as_job(self) -> str:
        return encodable(job_text(INBOX, self.shape, {self.path: self.name}))

    def added_to(self, job: str) -> str:
        return encodable(with_table(job, self.entry, flow(table_entry(self.shape, self.path, self.name))))
