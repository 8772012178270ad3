"""What the journal knows of each sink: who it is, why it is failing, and what it was in the middle of."""

import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass, field

from pointsmith.journal import frames
from pointsmith.journal.database import Database
from pointsmith.journal.rejects import Rejected, rejects_from_table, rejects_to_table

STORE = 0
"""The store's id. It takes every commit, whether or not it is among the job's sinks."""


@dataclass(frozen=True)
class Attempt:
    """A delivery that may have gone through."""

    checkpoint: str | None = None
    """The sink's own."""
    through: int | None = None
    """The last of its commits, so that a repeat is the same records."""
    refused: list[Rejected] = field(default_factory=list)


class Sinks:
    def __init__(self, database: Database) -> None:
        self._database = database

    def register(self, fingerprints: Mapping[str, str]) -> dict[str, int]:
        """Gives each name its id. A sink keeps its backlog if either its settings or its name stay the same."""
        known = self._database.query("SELECT id, name, fingerprint FROM sinks WHERE id != ? ORDER BY id", STORE)
        ids: dict[str, int] = {}
        for same_name, same_settings in (True, True), (False, True), (True, False):
            for name, fingerprint in fingerprints.items():
                for sink, old_name, old_fingerprint in known:
                    fits = (old_name == name, old_fingerprint == fingerprint) == (same_name, same_settings)
                    if fits and name not in ids and sink not in ids.values():
                        ids[name] = sink
        if {(ids.get(name), name, fingerprint) for name, fingerprint in fingerprints.items()} == set(known):
            return ids
        with self._database.writing() as connection:
            for name, fingerprint in fingerprints.items():
                ids[name] = ids.get(name) or connection.execute("INSERT INTO sinks DEFAULT VALUES").lastrowid or 0
                connection.execute(
                    "UPDATE sinks SET name = ?, fingerprint = ? WHERE id = ?", [name, fingerprint, ids[name]]
                )
            connection.executemany(
                "DELETE FROM sinks WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM pending WHERE sink = ?1)",
                [(sink,) for sink, *_ in known if sink not in ids.values()],
            )
        return ids

    def ids(self) -> set[int]:
        return {sink for (sink,) in self._database.query("SELECT id FROM sinks")}

    def attempt(self, sink: int) -> Attempt:
        [(checkpoint, through, blob)] = self._database.query(
            "SELECT checkpoint, sending, refused FROM sinks WHERE id = ?", sink
        )
        with self._database.explained():
            refused = rejects_from_table(frames.to_table(frames.split(blob)[0])) if blob else []
        return Attempt(checkpoint, through, refused)

    def save_attempt(self, sink: int, attempt: Attempt) -> None:
        blob = frames.join([frames.from_table(rejects_to_table(attempt.refused))]) if attempt.refused else None
        with self._database.writing() as connection:
            connection.execute(
                "UPDATE sinks SET checkpoint = ?, sending = ?, refused = ? WHERE id = ?",
                [attempt.checkpoint, attempt.through, blob, sink],
            )

    def settle(self, connection: sqlite3.Connection, sink: int, checkpoint: str | None) -> None:
        """The attempt went through."""
        connection.execute(
            "UPDATE sinks SET checkpoint = ?, sending = NULL, refused = NULL WHERE id = ?", [checkpoint, sink]
        )

    def set_error(self, sink: int, error: str | None) -> None:
        with self._database.writing() as connection:
            connection.execute("UPDATE sinks SET error = ? WHERE id = ?", [error, sink])
