"""Works out from the job file which tables follow a merged parent."""

from collections import Counter
from collections.abc import Mapping, Sequence

from pointsmith import JobError
from pointsmith.kit import did_you_mean
from pointsmith.tables import APPEND, Link, Target, plain_keys
from pointsmith_plugins.tables.inferred import column_name
from pointsmith_plugins.tables.settings import ColumnSettings, TableSettings


def find_links(tables: Sequence[TableSettings], targets: Mapping[str, Target]) -> dict[str, Link]:
    entries = Counter(table.table for table in tables)
    links: dict[str, Link] = {}
    for child in sorted(tables, key=lambda table: len(table.extract)):
        if child.parent is False:
            continue
        above = [table for table in tables if _is_above(table, child)]
        usable = [
            table
            for table in above
            if (table.table in links or targets.get(table.table, APPEND).mode == "merge")
            and entries[table.table] == entries[child.table] == 1
            and targets.get(child.table, APPEND).mode != "replace"
            and child.exclude in (None, table.exclude)
        ]
        if child.parent:
            links[child.table] = _named_link(child, usable, targets, list(entries))
        elif link := _evident_link(child, usable, above, targets):
            links[child.table] = link
    return links


def _named_link(
    child: TableSettings, usable: list[TableSettings], targets: Mapping[str, Target], names: list[str]
) -> Link:
    for parent in usable:
        if parent.table == child.parent and (keys := _by_key(child, parent, targets) or _by_row_id(child, parent)):
            return Link(parent.table, keys)
    hint = "" if child.parent in names else did_you_mean(str(child.parent), names)
    raise JobError(
        f"The table {child.table!r} cannot follow {child.parent!r}.{hint} A parent has mode: merge or follows a table "
        "that has, and the child is extracted from it, has columns for its key or its row id, and is not replaced. "
        "One entry fills each of the two, from the same files."
    )


def _evident_link(
    child: TableSettings, usable: list[TableSettings], above: list[TableSettings], targets: Mapping[str, Target]
) -> Link | None:
    """To the nearest parent that leaves no doubt. Rows that are appended beside a parent's key may be its history."""
    target = targets.get(child.table, APPEND)
    if target.mode == "append" and "mode" in target.model_fields_set:
        return None
    for depth in reversed(range(len(child.extract))):
        is_alone = sum(len(table.extract) == depth for table in above) == 1
        found = []
        for parent in (table for table in usable if len(table.extract) == depth):
            by_key, by_row_id = _by_key(child, parent, targets), _by_row_id(child, parent)
            if by_key and (by_row_id or (target.key and is_alone) or by_key.keys() <= set(target.key)):
                found.append(Link(parent.table, by_key))
            elif by_row_id:
                found.append(Link(parent.table, by_row_id))
        if len(found) == 1:
            return found[0]
    return None


def _is_above(parent: TableSettings, child: TableSettings) -> bool:
    upper, lower = ([step.removesuffix("[]") for step in table.extract] for table in (parent, child))
    return len(upper) < len(lower) and upper == lower[: len(upper)]


def _by_key(child: TableSettings, parent: TableSettings, targets: Mapping[str, Target]) -> dict[str, str]:
    """The child's columns that read what the parent's key does. Empty unless it has them all."""
    key = targets.get(parent.table, APPEND).key
    keys = {own: name for name in key if (own := _copy_of(name, parent, child))}
    return keys if len(keys) == len(key) else {}


def _by_row_id(child: TableSettings, parent: TableSettings) -> dict[str, str]:
    for column in parent.cols:
        is_own_id = _reading(column, parent) == ("row", len(parent.extract), "id")
        if is_own_id and (own := _copy_of(column.name, parent, child)):
            return {own: column.name}
    return {}


def _copy_of(name: str, parent: TableSettings, child: TableSettings) -> str | None:
    """The child's column that has the same value as this one of the parent."""
    declared = next((column for column in parent.cols if column.name == name), None)
    for column in child.cols:
        source, level, data = _reading(column, child)
        if declared and (source, level, data) == _reading(declared, parent):
            return column.name
        is_from_parent = (source, level) == ("data", len(parent.extract)) and isinstance(data, tuple) and data
        if not declared and is_from_parent and (data == (name,) or column_name(data) == name):  # type: ignore[arg-type]
            return column.name
    return None


def _reading(column: ColumnSettings, table: TableSettings) -> tuple[str, int | None, object]:
    """What a column reads, in a form that is the same in any table."""
    if column.source in ("data", "extract"):
        return "data", table.level_of(column), plain_keys(column.data) or column.data
    return column.source, table.level_of(column) if column.source == "row" else None, column.data
