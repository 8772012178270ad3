"""From a message to the rows of one table."""

from collections.abc import Callable
from decimal import Decimal
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

from jmespath.exceptions import JMESPathError

from pointsmith import JobContext, Message, Reject
from pointsmith.kit import exact, shorten
from pointsmith.tables import APPEND, compile_expression, convert, delete_columns, key_text, plain_keys, show
from pointsmith_plugins.tables.inferred import Flattener
from pointsmith_plugins.tables.settings import AUTO, ColumnSettings, TableSettings

if TYPE_CHECKING:
    from pointsmith import Output

Search = Callable[[Any], Any]
Lineage = tuple[tuple[Any, ...], tuple[int, ...]]
"""The record, each extracted child down to the row, and the index of each among its siblings."""

_SEARCH_ERRORS = (JMESPathError, TypeError, ArithmeticError)


class Current:
    """What columns read besides the row and its parents."""

    __slots__ = ("_id", "indexes", "message")

    indexes: tuple[int, ...]

    def start(self, message: Message) -> list[Lineage]:
        """Moves on to a message, and returns its records."""
        self.message, self._id = message, ""
        data = message.data
        if type(data) is dict:
            return [((data,), (0,))]
        if type(data) is not list:
            raise Reject(f"the message is {show(data)}, but rows need an object or a list of objects")
        for index, record in enumerate(data):
            if type(record) is not dict:
                raise Reject(f"the root list holds {show(record)}, but rows need objects", pointer=f"/{index}")
        return [((record,), (index,)) for index, record in enumerate(data)]

    def row_id(self, level: int) -> str:
        """Differs between equal messages, and is the same when one is read again."""
        if not self._id:
            message = self.message
            place = f"{message.stream} {message.sequence} " if message.stream else f"{message.time} {message.sequence} "
            self._id = blake2b(place.encode() + message.payload, digest_size=12).hexdigest()
        return "-".join([self._id, *map(str, self.indexes[: level + 1])])


class Table:
    def __init__(self, settings: TableSettings, job: JobContext, current: Current) -> None:
        self.name = settings.table
        self.exclude = settings.exclude
        self._current = current
        self._steps = [(expression, compile_expression(expression)) for expression in settings.extract]
        self._zone = job.timezone
        key = job.targets.get(settings.table, APPEND).key
        self._columns: list[tuple[str, int, Search, str | None]] = []
        for column in settings.cols:
            if column.type == "sql":
                continue
            level = settings.level_of(column)
            read = _reader(column, level, job, current)
            if column.type == "text" and column.name in key:
                read = _as_key(read)
            self._columns.append((column.name, level, read, None if column.type == AUTO else column.type))
        self._flattener = _flattener(settings, job) if settings.infers else None
        self.only_flattens = bool(self._flattener) and not (self._steps or self._columns or self.exclude)

    def flattened(self, record: dict[str, Any]) -> dict[str, Any]:
        """The one row that `write` gives for it, if the table `only_flattens`."""
        assert self._flattener
        row: dict[str, Any] = {}
        self._flattener.add_columns(record, row)
        return row

    def write(
        self, lineages: list[Lineage], write_row: Callable[[str, dict[str, Any]], None], output: "Output"
    ) -> None:
        for expression, search in self._steps:
            lineages = self._children(lineages, expression, search)
        current, flattener, zone = self._current, self._flattener, self._zone
        pick = output.by_arrival(current.message.time) if self._columns else None
        for values, current.indexes in lineages:
            row: dict[str, Any] = {}
            for name, level, read, declared in self._columns:
                try:
                    value = read(values[level])
                    row[name] = convert(value, declared, zone, pick) if declared else value
                except (ValueError, *_SEARCH_ERRORS) as error:
                    raise self._reject(f"column {name!r}", current.indexes, error) from None
            if flattener:
                flattener.add_columns(values[-1], row)
            write_row(self.name, row)

    def _children(self, parents: list[Lineage], expression: str, search: Search) -> list[Lineage]:
        children: list[Lineage] = []
        for values, indexes in parents:
            try:
                found = search(values[-1])
            except _SEARCH_ERRORS as error:
                raise self._reject(f"extract {expression!r}", indexes, error) from None
            if found is None or found == {}:
                continue
            if type(found) is dict:
                found = [found]
            elif type(found) is not list:
                raise self._reject(f"extract {expression!r}", indexes, f"{show(found)} is not an object or a list")
            children += [((*values, item), (*indexes, index)) for index, item in enumerate(found) if item is not None]
        return children

    def _reject(self, what: str, indexes: tuple[int, ...], reason: object) -> Reject:
        row = f"record {indexes[0] + 1} of the message"
        for (expression, _), index in zip(self._steps, indexes[1:], strict=False):
            row = f"item {index + 1} of {expression} in {row}"
        return Reject(f"table {self.name!r}, {what}: {shorten(str(reason), 200)} ({row})")


def _reader(column: ColumnSettings, level: int, job: JobContext, current: Current) -> Search:
    """The function that gives a column's value, from the record or child at its level."""
    data = column.data
    if column.source == "const":
        value = column.numbers(data)
        return lambda _: value
    if column.source == "row":
        facts: dict[str, Search] = {
            "id": lambda _: current.row_id(level),
            "index": lambda _: current.indexes[level],
            "file": lambda _: current.message.origin,
        }
        return facts[data]
    search = compile_expression(data)
    if column.source == "params":
        params = column.numbers(job.params)
        return _for_each_batch(lambda: current.message.params, lambda own: search(params | exact(own)))
    if column.source == "envelope":
        return _for_each_batch(lambda: current.message.envelope, lambda envelope: search(exact(envelope)))
    return search


def _as_key(read: Search) -> Search:
    """In a text column, 1 and 1.0 would be two keys."""

    def read_key(value: Any) -> Any:
        found = read(value)
        return key_text(convert(found, "decimal")) if type(found) in (float, Decimal) else found

    return read_key


def _for_each_batch(shared: Callable[[], Any], search: Search) -> Search:
    """Searches what the messages of a batch share only once, as it may be large."""
    searched, found = object(), None

    def read(_: Any) -> Any:
        nonlocal searched, found
        if (value := shared()) is not searched:
            searched, found = value, search(value)
        return found

    return read


def _flattener(settings: TableSettings, job: JobContext) -> Flattener:
    """What a declared column holds whole gets no second, inferred column."""
    own = [
        column.data
        for column in settings.cols
        if column.source in ("data", "extract") and settings.level_of(column) == len(settings.extract)
    ]
    omitted = [keys for keys in map(plain_keys, (*settings.omit, *own)) if keys is not None]
    target = job.targets.get(settings.table)
    mentioned = (*target.key, *target.order_by, *delete_columns(target)) if target else ()
    return Flattener(omitted, [column.name for column in settings.cols], mentioned)
