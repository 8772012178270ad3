"""Works out the `since` value that a run hands to the next."""

from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

from pointsmith.kit import TimeWriter, read_iso, to_datetime, to_micros
from pointsmith.kit.placeholders import Scope
from pointsmith_plugins.json_job.http.settings import Since


def start_of_run(since: Since, scope: Scope) -> str:
    moment = to_datetime(scope.now - round(since.overlap * 1e6))
    return TimeWriter(since.time_format).write(moment.astimezone(scope.zone))


def latest(known: Any, values: Iterable[Any]) -> Any:
    """The greatest, of numbers and ISO times. Other text has no order, as with a sync token: the last one counts."""
    known_rank = _rank(known)
    for value in values:
        if type(value) in (str, int, float) and value != "":
            rank = _rank(value)
            if rank is None or known_rank is None or rank > known_rank:
                known, known_rank = value, rank
    return known


def _rank(value: Any) -> Decimal | int | None:
    with suppress(InvalidOperation):
        if (number := Decimal(str(value))).is_finite():
            return number
    with suppress(ValueError):
        return to_micros(read_iso(str(value)))
    return None
