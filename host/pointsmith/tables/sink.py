"""The base of the sinks that keep tables."""

from collections.abc import Mapping
from functools import cached_property
from typing import Literal, TypeVar

from pydantic import Field

from pointsmith.api.settings import Settings
from pointsmith.api.sink import Sink
from pointsmith.base.errors import PointsmithError
from pointsmith.tables.children import JobTables


class TableSinkSettings(Settings):
    """The settings that every `TableSink` has."""

    on_duplicate: Literal["keep", "replace"] | None = Field(None, description="Overrides the job's `on_duplicate`.")


S = TypeVar("S", bound=TableSinkSettings)


class TableSink(Sink[S]):
    """A sink for a database. It saves its marks with the data, and swaps in a full load in `finish`."""

    transactional = True
    stages_refresh = True

    @cached_property
    def tables(self) -> JobTables:
        """What the job says about its tables: modes, merge keys and declared columns."""
        return JobTables(self.job)

    @property
    def is_full_load(self) -> bool:
        """Whether this run replaces tables: all of the job's if `run.full_refresh`, and else `tables.replaced`."""
        return self.run.full_refresh or bool(self.tables.replaced)

    @property
    def starts_over(self) -> bool:
        """Whether this run's records are written whatever the marks say, and show only in `finish`."""
        return self.run.full_refresh or self.run.replacement is not None

    def why_not_replace(self, *, records_origins: bool) -> str | None:
        """For `cannot_replace`: the reasons that lie in the job file."""
        if self.tables.replaced:
            return f"the table {self.tables.replaced[0]!r} has mode: replace, so a plain run loads it all again."
        if not records_origins:
            return "it has `origins: false`, so its records do not say where they came from. Use --full-refresh."
        return None

    @property
    def replaces_duplicates(self) -> bool:
        """Whether a point, property or event replaces a stored one with the same `SeriesTable.identity`."""
        wanted = self.settings.on_duplicate
        return wanted == "replace" if wanted else self.run.replace_duplicates

    def check_marks(self, target: str, saved: Mapping[str, int], delivered: Mapping[str, int]) -> None:
        """Raises if the target has lost records: its `saved` marks are below those of the last commit to it."""
        if any(saved.get(stream, -1) < mark for stream, mark in delivered.items()):
            raise PointsmithError(
                f"{target} lacks records that it had taken: its marks are behind what this job delivered, as after a "
                "restore from an older backup. To load everything again, run the job with --full-refresh. "
                "To go on without those records, run it once with --accept-loss."
            )
