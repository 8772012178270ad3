"""Which of a job's records each sink gets: those of a kind that it can hold, and that its `only` lets through."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from pointsmith.api.settings import JobContext
from pointsmith.api.sink import Sink
from pointsmith.base.errors import JobError
from pointsmith.jobs.model import SELECTORS, Only
from pointsmith.records.kinds import CLASSES, NAMED_BY
from pointsmith.worker.plan import topic_matches

if TYPE_CHECKING:
    import pyarrow as pa

    from pointsmith.records.batch import Records


@dataclass(frozen=True)
class Route:
    kinds: Collection[str] = tuple(CLASSES)
    only: Only | None = None

    def takes(self, kind: str, name: str) -> bool:
        """`name` is the record's field in `NAMED_BY`."""
        if not self._takes_some(kind):
            return False
        if not (patterns := self._patterns(kind)):
            return True
        if kind == "message":
            return topic_matches(name, patterns)
        return any(fnmatchcase(name, pattern.replace("[", "[[]")) for pattern in patterns)  # As in `motor[0].rpm`.

    def takes_all(self, kind: str) -> bool:
        return self._takes_some(kind) and not self._patterns(kind)

    def select(self, records: "Records") -> "Records":
        from pointsmith.api.cluster import StagedRecords
        from pointsmith.records.batch import Records

        if isinstance(records, StagedRecords) and self.takes_whole(records):
            return records  # They stay in their files.
        return Records(*(self._select(kind, table) for kind, table in zip(CLASSES, records.tables, strict=True)))

    def count(self, records: "Records") -> int:
        """How many `select` gives."""
        return len(records if self.takes_whole(records) else self.select(records))

    def takes_whole(self, records: "Records") -> bool:
        return all(self.takes_all(kind) for kind, count in zip(CLASSES, records.counts(), strict=True) if count)

    def _select(self, kind: str, table: "pa.Table") -> "pa.Table":
        if not len(table) or self.takes_all(kind):
            return table
        if not self._takes_some(kind):
            return table.slice(0, 0)
        import pyarrow as pa
        import pyarrow.compute as pc

        names = table[NAMED_BY[kind]].cast(pa.string())
        taken = [name for name in names.unique().to_pylist() if self.takes(kind, name)]
        return table.filter(pc.is_in(names, pa.array(taken, pa.string())))

    def _takes_some(self, kind: str) -> bool:
        return kind in self.kinds and (not self.only or kind in self.only.chosen_kinds)

    def _patterns(self, kind: str) -> list[str]:
        return getattr(self.only, SELECTORS[kind]) if self.only and kind in SELECTORS else []


def check_route(sink: Sink[Any], only: Only | None, published: Iterable[str]) -> None:
    """Raises JobError. `published` are the topics that the job's processors are known to publish to."""
    for kind in only.chosen_kinds if only else ():
        if kind not in sink.kinds:
            advice = " Give it a `format` to send other records than messages." if sink.publishes else ""
            raise JobError(f"`only` asks for the kind {kind}, and this sink takes {', '.join(sink.kinds)}.{advice}")
    for topic in published:
        if Route(sink.kinds, only).takes("message", topic) and sink.feeds_source(topic):
            raise JobError(
                f"the job would consume its own output: it publishes to {topic!r}, which its source reads. "
                "Publish to another topic, or narrow the source's `topic`."
            )


def with_tables_of(only: Only, context: JobContext) -> JobContext:
    """A sink must neither create nor replace a table whose rows it does not get."""
    route = Route(only=only)
    targets = {name: target for name, target in context.targets.items() if route.takes("row", name)}
    columns = {name: declared for name, declared in context.columns.items() if route.takes("row", name)}
    for name, declared in columns.items():
        if (link := getattr(declared, "link", None)) and link.parent not in columns:
            raise JobError(f"the rows of {name!r} follow those of {link.parent!r}, so add that table too.")
    return replace(context, targets=targets, columns=columns)
