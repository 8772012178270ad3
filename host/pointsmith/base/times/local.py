"""From a local time to an instant, across the changes of the clocks."""

from collections.abc import Callable
from datetime import UTC, datetime, tzinfo

from pointsmith.base.times.instants import to_micros

Pick = Callable[[datetime, datetime], datetime]
"""Chooses between the earlier and the later instant of a local time that occurred twice."""

REPEATED = "local times that occurred twice, read as the earlier"
_LIVE = 2 * 3600 * 10**6


def in_utc(moment: datetime, zone: tzinfo, pick: Pick | None = None) -> datetime:
    """A time with no offset is in `zone`. If it occurred twice, its `fold` decides, else `pick`, else the earlier."""
    try:
        if moment.tzinfo is not None:
            return moment.astimezone(UTC)
        if zone is UTC:
            return moment.replace(tzinfo=UTC)
        instant = moment.replace(tzinfo=zone).astimezone(UTC)
        # The two folds differ only where the clocks change.
        other = moment.replace(tzinfo=zone, fold=1 - moment.fold).astimezone(UTC)
    except OverflowError:
        raise ValueError(f"{moment} is outside the years 1 to 9999 in UTC") from None
    if instant == other:
        return instant
    if instant.astimezone(zone).replace(tzinfo=None) != moment:
        raise ValueError(f"the time {moment} does not exist in {zone}: the clocks went forward over it")
    return pick(instant, other) if pick and not moment.fold else instant


def by_arrival(arrival: int, count: Callable[[str], object], earlier: datetime, later: datetime) -> datetime:
    """With its first two arguments bound, a `Pick`: the instant nearer the arrival, if that is within two hours.

    Otherwise nothing tells them apart. It is the earlier, and `count` is given the words for the run's summary.
    """
    nearer = min(earlier, later, key=lambda instant: abs(to_micros(instant) - arrival))
    if abs(to_micros(nearer) - arrival) <= _LIVE:
        return nearer
    count(REPEATED)
    return earlier
