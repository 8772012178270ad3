"""The `tables` processor: several tables from one pass over the input."""

from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from pointsmith import JobContext, JobError, Message, Processor
from pointsmith.kit import parse_json
from pointsmith.tables import ChildColumns, Column, Columns, JobTables, Link
from pointsmith_plugins.tables.links import find_links
from pointsmith_plugins.tables.rows import Current, Table
from pointsmith_plugins.tables.settings import AUTO, TableSettings, TablesSettings

if TYPE_CHECKING:
    from pointsmith import Output


def decode_exact_json(payload: bytes) -> Any:
    """JSON whose fractions keep every digit, as `Decimal`s."""
    return parse_json(payload, exact=True)


class TablesProcessor(Processor[TablesSettings]):
    def __init__(self, settings: TablesSettings, job: JobContext) -> None:
        super().__init__(settings, job)
        links = find_links(settings.tables, job.targets)
        self._has_links = bool(links)
        links = _agreed(links, {table.table for table in settings.tables}, job)
        for table in settings.tables:
            _declare(table, job, links.get(table.table))
        # Through a float, 12.50 would reach a text column as 12.5, and 1.00000000000000001 an integer column as 1.
        if any(
            column.source in ("data", "extract") and column.type != AUTO
            for table in settings.tables
            for column in table.cols
        ):
            self.decode = "json-exact"

    def load(self) -> None:
        self._current = Current()
        self._tables = [Table(table, self.job, self._current) for table in self.settings.tables]
        is_alone = len(self._tables) == 1 and not self._has_links
        self._only_flattened = self._tables[0] if is_alone and self._tables[0].only_flattens else None

    def process(self, message: Message, output: "Output") -> None:
        if (table := self._only_flattened) and type(message.data) is dict:
            output.row(table.name, table.flattened(message.data))
            return
        records = self._current.start(message)
        held: list[tuple[tuple[int, ...], str, dict[str, Any]]] = []
        write_row = partial(self._hold, held) if self._has_links else output.row
        for table in self._tables:
            if table.exclude and table.exclude.search(message.origin):
                output.skip(f"messages from files that the table {table.name!r} excludes")
            else:
                table.write(records, write_row, output)
        # A target knows a row's parent as the last row of that table before it.
        if held:
            for _, name, row in sorted(held, key=itemgetter(0)):
                output.row(name, row)

    def _hold(self, held: list[Any], table: str, row: dict[str, Any]) -> None:
        held.append((self._current.indexes, table, row))


def _agreed(links: dict[str, Link], tables: set[str], job: JobContext) -> dict[str, Link]:
    """A link holds only if every block that fills one of its two tables has it. This drops the others."""
    earlier = JobTables(job).links
    for child, link in earlier.items():
        if links.get(child) != link and tables & {child, link.parent}:
            unlinked = Columns(job.columns[child])
            unlinked.row_keys, job.columns[child] = getattr(job.columns[child], "row_keys", None), unlinked
    return {
        child: link
        for child, link in links.items()
        if earlier.get(child) == link or not job.columns.keys() & {child, link.parent}
    }


def _declare(table: TableSettings, job: JobContext, link: Link | None) -> None:
    """Tells the sinks. Several entries or blocks may fill one table, if they agree on its columns."""
    for other in job.columns:
        if other != table.table and other.lower() == table.table.lower():
            raise JobError(f"The tables {other!r} and {table.table!r} differ only in case, which the store ignores.")
    earlier = job.columns.get(table.table)
    columns = {column.name: column for column in earlier or ()}
    for each in table.cols:
        if each.type != AUTO:
            column = Column(each.name, each.type, str(each.data) if each.type == "sql" else None)
            if columns.setdefault(each.name, column) != column:
                raise JobError(
                    f"The column {each.name!r} of the table {table.table!r} is declared in two different ways."
                )
    declared = Columns(columns.values())
    if link:
        declared = ChildColumns(declared)
        declared.link = link
    job.columns[table.table] = declared
    keys = frozenset[str]() if earlier is None else getattr(earlier, "row_keys", None)
    if keys is not None and not table.infers:
        declared.row_keys = keys | {column.name for column in table.cols if column.type != "sql"}
