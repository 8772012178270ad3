"""Decides a merge: for each key, the row with the highest order wins, and of equals the later."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, date, tzinfo
from decimal import Decimal
from typing import Any

from pointsmith.base.times import EPOCH, parse_iso
from pointsmith.tables.columns import NUMBER
from pointsmith.tables.fields import text_of
from pointsmith.tables.table import Cells, Table

Rank = tuple[tuple[int, Any], ...]
Winners = dict[tuple[str, ...], tuple[int, bool]]
"""For each key that a merge changes: the place of the row that won, and whether that is a deletion."""

_BELOW_MICROSECONDS = re.compile(r"[.,]\d{6}(\d*[1-9])")


def merge(
    table: Table,
    writes: list[Cells],
    deletes: Cells,
    key: list[str],
    order_by: list[str],
    zone: tzinfo,
    before: Callable[[Winners], None] | None = None,
) -> None:
    rank_of = ranking(table, order_by, zone)
    latest: dict[tuple[str, ...], tuple[Rank, int, int, int]] = {}
    parts = [deletes, *writes]
    for part, rows in enumerate(parts):
        ranks = map(rank_of, _tuples(rows, order_by))
        identities = zip(*(map(key_text, rows.columns[name]) for name in key), strict=True)
        for index, (identity, rank) in enumerate(zip(identities, ranks, strict=True)):
            entry = rank, rows.places[index], part, index
            if identity not in latest or entry > latest[identity]:
                latest[identity] = entry
    if not latest:
        return

    columns = {name: [parts[part].columns[name][index] for *_, part, index in latest.values()] for name in key}
    wanted = Cells(range(len(latest)), columns)
    spared = table.spared(wanted)
    stored: dict[int, Rank] = {}
    repeated = set()
    for number, *order in table.find(wanted, order_by):
        if number in stored:
            repeated.add(number)
        stored[number] = max(rank_of(order), stored.get(number, ()))
    keys = list(map(json.dumps, latest))
    deleted = table.tombstones(keys) if order_by else {}

    new: list[list[int]] = [[] for _ in parts]
    known: list[list[int]] = [[] for _ in parts]
    gone, tombstones, winners = [], [], Winners()
    # Appending may have left a key several rows. A table of the user's may hold more in them than a merge writes.
    keeps_one = table.field(key[0]).origin != "foreign"
    for number, (text, (identity, (rank, place, part, index))) in enumerate(zip(keys, latest.items(), strict=True)):
        if rank < stored.get(number, ()) or (text in deleted and rank < rank_of(json.loads(deleted[text]))):
            continue
        if number in spared and rank == stored[number]:
            continue  # The stored row came later.
        winners[identity] = place, part == 0
        is_updated = number in stored and part > 0 and not (keeps_one and number in repeated)
        (known if is_updated else new)[part].append(index)
        if number in stored and not is_updated:
            gone.append(number)
        if part == 0 and order_by:
            order = [text_of(deletes.columns[name][index]) for name in order_by]
            tombstones.append((text, json.dumps(order), place))

    def chosen(indices: list[list[int]]) -> list[Cells]:
        return [rows.take(sorted(some)) for rows, some in zip(writes, indices[1:], strict=True) if some]

    if before and winners:
        before(winners)
    table.merge(key, chosen(new), chosen(known), wanted.take(gone))
    if tombstones:
        table.keep_tombstones(*map(list, zip(*tombstones, strict=True)))


def ranking(table: Table, order_by: list[str], zone: tzinfo) -> Callable[[Iterable[Any]], Rank]:
    """Turns the values of these columns into something to compare."""
    zones = [UTC if table.field(name).type == "local timestamp" else zone for name in order_by]
    return lambda values: tuple(map(_comparable, values, zones))


def key_text(value: Any) -> str:
    """A value as a merge compares it: equal keys give equal text, even after their column has widened."""
    if isinstance(value, Decimal):
        whole, _, fraction = f"{value:f}".partition(".")
        return f"{whole}.{fraction.rstrip('0')}".rstrip(".")
    return text_of(value)


def _tuples(rows: Cells, names: list[str]) -> Iterable[Sequence[Any]]:
    return zip(*(rows.columns[name] for name in names), strict=True) if names else [()] * len(rows)


def _comparable(value: Any, zone: tzinfo) -> tuple[int, Any]:
    """Numbers and times compare as such even in text, where "10" is below "9" and "00.5Z" below "00Z"."""
    if value is None:
        return 0, 0
    if type(value) is int:
        return 1, value
    text = text_of(value)
    if not isinstance(value, date) and NUMBER.fullmatch(text):
        return 1, Decimal(text)
    try:
        moment = parse_iso(text)
    except ValueError:
        return 3, text
    finer = _BELOW_MICROSECONDS.search(text)
    return 2, (moment.replace(tzinfo=moment.tzinfo or zone) - EPOCH, finer[1] if finer else "")
