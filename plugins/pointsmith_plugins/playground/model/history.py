"""The words for a diff against history, and for how a reprocess ended."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pointsmith.kit import counted, shorten
from pointsmith.library import Difference, Example, SeriesChange, Summary
from pointsmith_plugins.playground.model.preview import printable, without_place

_TITLES = {"point": "{}", "property": "property {}", "event": "events", "row": "table {}", "message": "topic {}"}


@dataclass(frozen=True)
class Change:
    """A row of the diff's table: a series that differs, or the messages whose fate does."""

    name: str
    where: str
    counts: tuple[int, int, int]
    """How many are changed, added and removed."""
    examples: Sequence[Example]
    series: SeriesChange | None = None

    @property
    def title(self) -> str:
        return " · ".join(filter(None, (self.name, self.where)))

    @property
    def such_as(self) -> str:
        if not (own := self.series.examples if self.series else self.examples):
            return ""
        if self.series:
            return f"{side(own[0].old, 60)} → {side(own[0].new, 60)}"
        return without_place(side(own[0].old or own[0].new))


def changes_of(difference: Difference) -> list[Change]:
    """The rejects first, then the series with the most differences."""
    newly, formerly = ([each for each in difference.rejects if bool(each.new) is now] for now in (True, False))
    rejects = [
        Change("rejects", "now rejected", (0, difference.now_rejected, 0), newly),
        Change("rejects", "now passing", (0, 0, difference.now_passing), formerly),
    ]
    of_name: dict[tuple[str, str], list[Example]] = {}  # A series may have none of its own.
    for each in difference.series:
        of_name.setdefault((each.kind, each.name), []).extend(each.examples)
    series = [
        Change(
            printable(_TITLES[each.kind].format(each.name)),
            printable(" ".join([each.entity, *(f"{name}={value}" for name, value in each.tags.items())]).strip()),
            (each.changed, each.added, each.removed),
            each.examples or of_name[each.kind, each.name],
            each,
        )
        for each in difference.series
    ]
    return [*(each for each in rejects if any(each.counts)), *sorted(series, key=lambda each: -sum(each.counts))]


def summary_of(difference: Difference) -> str:
    counts = {
        "changed": difference.changed,
        "added": difference.added,
        "removed": difference.removed,
        "now rejected": difference.now_rejected,
        "now passing": difference.now_passing,
    }
    found = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)
    return f"{counted(difference.messages, 'message')} · {found or 'no difference'}"


def side(text: str | None, longest: int = 300) -> str:
    """One side of an example."""
    return "(none)" if text is None else shorten(printable(text.partition("\n")[0]), longest)


@dataclass(frozen=True)
class Ending:
    tone: str
    """good, warn or bad."""
    title: str
    details: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, job: str, summary: Summary, notices: Sequence[str], *, stopped: bool) -> "Ending":
        details = [*summary.errors, *notices]
        if summary.errors and summary.written:  # Once the new records count, only a sink can fail.
            return cls("bad", f"Reprocessed {job}, but not every sink has the new records yet", details)
        if summary.errors:
            return cls("bad", f"The reprocess of {job} {'was stopped' if stopped else 'failed'}", details)
        if not summary.read:
            return cls("warn", f"{job} has no message to reprocess in that range", details)
        written = f"{counted(summary.written.total(), 'record')} written"
        rejected = f", {summary.rejected:,} rejected" * bool(summary.rejected)
        details += [f"Skipped {count:,}: {reason}." for reason, count in summary.skipped.most_common(3)]
        title = f"Reprocessed {counted(summary.read, 'message')} of {job}: {written}{rejected}"
        return cls("warn" if rejected else "good", title, details)
