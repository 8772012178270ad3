"""The table that `crawl --table` would make of an array in a message."""

from dataclasses import dataclass
from typing import Any

from pointsmith import JobError
from pointsmith.kit import encodable
from pointsmith.library.editing import KeyPath, Shape, path_text, table_names, table_text, tables_job_text
from pointsmith_plugins.playground.model.job import INBOX
from pointsmith_plugins.playground.model.outline import Steps
from pointsmith_plugins.playground.model.snippets import with_table


@dataclass(frozen=True)
class TableProposal:
    shape: Shape
    path: KeyPath
    name: str

    @classmethod
    def of(cls, messages: list[Any], array: Steps, job_name: str) -> "TableProposal":
        """`array` is in the first of the decoded `messages`. All of them count for the columns."""
        path: KeyPath = (*(None if isinstance(step, int) else step for step in array), None)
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
    def entry(self) -> str:
        return table_text(self.shape, self.path, self.name)

    def as_job(self) -> str:
        return encodable(tables_job_text(INBOX, self.shape, {self.path: self.name}))

    def added_to(self, job: str) -> str:
        return encodable(with_table(job, self.entry))
