"""Which journal feeds a job's part of the store, and how far it has got."""

import json
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Self

from pointsmith.store import memory

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_KIND, _KEY = "journal", "pairing"


@dataclass(frozen=True)
class Pairing:
    journal: str
    """The journal's id."""
    commit: int
    """The number of the last commit that the store has."""
    complete: bool
    """Whether the journal held nothing else then, so that the job can go on from the store alone."""

    @classmethod
    def load(cls, connection: "DuckDBPyConnection", job: str) -> Self | None:
        text = memory.text(connection, job, _KIND, _KEY)
        return cls(**json.loads(text)) if text else None

    @classmethod
    def load_all(cls, connection: "DuckDBPyConnection") -> dict[str, Self]:
        """By job."""
        found = connection.execute(
            f"SELECT job, value FROM _pointsmith.memory WHERE kind = '{_KIND}' AND key = '{_KEY}'"
        )
        return {job: cls(**json.loads(text)) for job, text in found.fetchall()}

    def as_changes(self) -> dict[str, dict[str, str | None]]:
        return {_KIND: {_KEY: json.dumps(asdict(self))}}
