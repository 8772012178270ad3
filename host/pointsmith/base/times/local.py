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


def occurs_twice(moment: datetime, zone: tzinfo) -> bool:
    """Whether it has no offset, and the clocks of `zone` went back over it."""
    if moment.tzinfo is not None:
        return False
    return moment.replace(tzinfo=zone, fold=0).timestamp() < moment.replace(tzinfo=zone, fold=1).timestamp()


def by_arrival(arrival: int, count: Callable[[str], object], earlier: datetime, later: datetime) -> datetime:
    """With its first two arguments bound, a `Pick`: the instant nearer the arrival, if that is within two hours.

    Otherwise nothing tells them apart. It is the earlier, and `count` is given the words for the run's summary.
    """
    nearer = min(earlier, later, key=lambda instant: abs(to_micros(instant) - arrival))
    if abs(to_micros(nearer) - arrival) <= _LIVE:
        return nearer
    count(REPEATED)
    return earlier


def by_abbreviation(moment: datetime, word: str, zone: tzinfo, pick: Pick | None = None) -> datetime:
    """A local time with a word such as CEST. Those mean different things in different places, so `zone` must agree."""
    if word.upper() in ("UTC", "GMT", "Z"):
        return moment.replace(tzinfo=UTC)
    names = [(moment.replace(tzinfo=zone, fold=fold).tzname() or "").upper() for fold in (0, 1)]
    if word.upper() not in names:
        called = " or ".join(dict.fromkeys(names))
        raise ValueError(
            f"at {moment}, the time in {zone} is called {called}, not {word!r}. Set the time zone that the text is in"
        )
    return in_utc(moment.replace(fold=names.index(word.upper())), zone, pick if names[0] == names[1] else None)
