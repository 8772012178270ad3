"""Finds the records that PostgreSQL will not take, by writing ever smaller parts under savepoints."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import psycopg
import pyarrow as pa

from pointsmith import Refusal
from pointsmith.kit import read_records, shorten
from pointsmith_plugins.postgres.database import Database, describe

# Bad data, a broken constraint, a view's check option, a value too big for an index, too many columns, a trigger's
# objection, and a value that would widen a column which a view or a default needs as it is.
_RECORD_FAULTS = ("22", "23", "44", "54000", "54011", "P0", "0A000", "42804")
_FOREIGN_KEY = "23503"
_PARTS = 8


class Isolation:
    """`write` writes records of one kind, and `undone` is told whenever its work is taken back."""

    def __init__(
        self, database: Database, kind: str, write: Callable[[pa.Table], list[Refusal]], undone: Callable[[], None]
    ) -> None:
        self._database = database
        self._kind = kind
        self._write = write
        self._undone = undone
        self._refused: list[Refusal] = []

    def run(self, records: pa.Table, may_wait: Callable[[pa.Table], bool]) -> list[Refusal]:
        """A record that lacks its parent, and `may_wait`, is tried again after the rest, which may hold it."""
        while True:
            orphans = []
            for record, error in self._failures(records):
                if error.sqlstate == _FOREIGN_KEY and may_wait(record):
                    orphans.append((record, error))
                else:
                    self._refuse(record, error)
            if len(orphans) in (0, len(records)):
                break
            records = pa.concat_tables(record for record, _ in orphans).combine_chunks()
        for record, error in orphans:
            self._refuse(record, error)
        return self._refused

    def _refuse(self, record: pa.Table, error: psycopg.Error) -> None:
        self._refused.append(Refusal(next(read_records(self._kind, record)), shorten(describe(error), 400)))

    def _failures(self, records: pa.Table) -> Iterator[tuple[pa.Table, psycopg.Error]]:
        try:
            with self._database.connection.transaction():
                refused = self._write(records)
                self._database.check_deferred()
        except psycopg.Error as error:
            if not _is_the_records_fault(error):
                raise
            self._undone()
            if len(records) == 1:
                yield records, error
                return
        else:
            self._refused += refused
            return
        for start, stop in pairwise(_cuts(records["message"].to_pylist())):
            yield from self._failures(records.slice(start, stop - start))


def _is_the_records_fault(error: psycopg.Error) -> bool:
    # A row that a security policy refuses has the same code as a missing grant.
    breaks_policy = error.diag.source_function == "ExecWithCheckOptions"
    return breaks_policy or isinstance(error, psycopg.DataError) or (error.sqlstate or "").startswith(_RECORD_FAULTS)


def _cuts(messages: list[int]) -> list[int]:
    """Between messages if there are several, since the rows of one may need each other."""
    starts = [index for index, (before, message) in enumerate(pairwise(messages), 1) if before != message]
    starts = [0, *(starts or range(1, len(messages)))]
    return [*starts[:: -(-len(starts) // _PARTS)], len(messages)]
