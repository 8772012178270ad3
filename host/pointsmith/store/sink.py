"""The store as a place for records. It alone among the sinks writes inside the host's own transaction."""

from typing import TYPE_CHECKING

from pydantic import Field

from pointsmith.api.settings import Settings
from pointsmith.api.sink import Refusal, Replacement, Sink
from pointsmith.jobs.model import OnDuplicate

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from pointsmith.records.batch import Records
    from pointsmith.store.rows import RowTables


class StoreSettings(Settings):
    on_duplicate: OnDuplicate | None = Field(default=None, description="Overrides the job's `on_duplicate`.")


class StoreSink(Sink[StoreSettings]):
    stages_refresh = True
    stages_replacement = True

    connection: "DuckDBPyConnection"
    """The host sets it to the open transaction before each call."""
    _rows: "RowTables"

    @property
    def replaces_duplicates(self) -> bool:
        wanted = self.settings.on_duplicate
        return wanted == "replace" if wanted else self.run.replace_duplicates

    def begin(self) -> None:
        from pointsmith.store import records
        from pointsmith.store.rows import RowTables

        self._rows = RowTables(self.job, refresh=self.run.full_refresh, replacement=self.run.replacement)
        self._rows.begin(self.connection)
        if self.run.full_refresh:
            records.stage(self.connection, self._rows.load_prefix)
        if self.run.replacement:  # The host keeps one transaction open until `finish`.
            records.delete(self.connection, self.job.name, self.run.replacement)
            self._rows.delete(self.connection, self.run.replacement)

    def write(self, records: "Records") -> list[Refusal]:
        from pointsmith.store.records import insert

        insert(
            self.connection,
            self.job.name,
            records,
            replace=self.replaces_duplicates,
            redone=self.run.replacement,
            staged=self._rows.load_prefix if self.run.full_refresh else "",
        )
        return self._rows.write(self.connection, records) if len(records.rows) else []

    def cannot_replace(self, replacement: Replacement) -> str | None:
        return self._rows.cannot_replace(self.connection, replacement)

    def expire(self, before: int) -> None:
        from pointsmith.store.records import expire

        expire(self.connection, self.job.name, before)

    def count(self) -> dict[str, int]:
        from pointsmith.store.records import count

        return count(self.connection, self.job.name) | self._rows.count(self.connection)

    def finish(self) -> None:
        from pointsmith.store.records import swap

        if self.run.full_refresh:
            swap(self.connection, self.job.name, self._rows.load_prefix)
        self._rows.finish(self.connection)

    def abort(self) -> None:
        self._rows.abort(self.connection)
