"""Records that a run does not send: those that no sink takes, and those from the past that would be published."""

from collections import Counter
from collections.abc import Collection, Iterable

import pyarrow as pa

from pointsmith.base.errors import JobError, did_you_mean, shorten
from pointsmith.engine.report import Reporter, Summary
from pointsmith.engine.tasks import Outcome
from pointsmith.jobs.job import Job
from pointsmith.journal.rejects import printable
from pointsmith.records.kinds import CLASSES, NAMED_BY

_PHRASES = {
    "point": ("points", "named"),
    "property": ("properties", "of the type"),
    "event": ("events", ""),
    "row": ("rows", "of"),
    "message": ("messages", "to"),
}
_MOST_NAMED = 10
"""Of each kind. A script may make up any number of names."""


def withheld_sinks(job: Job, resend: Collection[str]) -> list[str]:
    """For a run over past messages: the sinks that publish, but for those that the user has asked for."""
    for name in set(resend) - job.sinks.keys():
        raise JobError(f"The job has no sink {name!r}.{did_you_mean(name, job.sinks)}")
    return [name for name, sink in job.sinks.items() if sink.publishes and name not in resend]


class Unsent:
    """Counts them as skipped, and not as written."""

    def __init__(self, job: Job, summary: Summary, reporter: Reporter) -> None:
        self._routes = {name: job.route(name) for name in job.sinks}
        self._summary, self._reporter = summary, reporter
        self._named: dict[str, set[str]] = {kind: set() for kind in CLASSES}

    def takers(self, kind: str, name: str) -> int:
        return sum(route.takes(kind, name) for route in self._routes.values())

    def count(self, outcome: Outcome, withheld: Collection[str]) -> None:
        for sink in withheld:
            if count := self._routes[sink].count(outcome.records):
                self._skip(
                    f"records of past messages, which the sink {sink!r} publishes only with --resend {sink}", count
                )
        sending = [route for name, route in self._routes.items() if name not in withheld]
        for at, (kind, total) in enumerate(zip(CLASSES, outcome.counts(), strict=True)):
            # A job with no sinks means to discard its records.
            if not total or not self._routes or any(route.takes_all(kind) for route in sending):
                continue
            table = outcome.records.tables[at]
            for name, count in _by_name(kind, table) if len(table) else [("", total)]:
                if not any(route.takes(kind, name) for route in sending):
                    self._summary.written -= Counter({kind: count})
                    if not self.takers(kind, name):
                        self._skip(f"{self._describe(kind, name)}, which no sink takes", count)

    def _describe(self, kind: str, name: str) -> str:
        (plural, link), named = _PHRASES[kind], self._named[kind]
        if len(named) < _MOST_NAMED:
            named.add(name)
        if name not in named:
            return f"other {plural}"
        return f"{plural} {link} {printable(shorten(repr(name)))}" if name else plural

    def _skip(self, reason: str, count: int) -> None:
        if reason not in self._summary.skipped:  # A listener's summary may be years away.
            self._reporter.notice(f"Skipping {reason}.")
        self._summary.skipped[reason] += count


def _by_name(kind: str, table: pa.Table) -> Iterable[tuple[str, int]]:
    if kind not in NAMED_BY:
        return [("", len(table))]
    counts = table[NAMED_BY[kind]].cast(pa.string()).value_counts().to_pylist()
    return [(each["values"], each["counts"]) for each in counts]
