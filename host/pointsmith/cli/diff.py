import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from enum import StrEnum
from itertools import groupby
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pointsmith import library
from pointsmith.base.errors import JobError, counted, shorten
from pointsmith.base.terminal import harmless
from pointsmith.cli.options import JobArgument, RedactOption, SinceOption, StoreOption

if TYPE_CHECKING:
    from pointsmith.library import Difference, Example, SeriesChange

_MOST_NAMES, _MOST_LISTED = 50, 5
_NOT_PRINTED = ("total_change", "numbers_changed", "old_line", "new_line")
_TITLES = {"point": "{}", "property": "property {}", "event": "events", "row": "table {}", "message": "topic {}"}
_UNITS = {"point": "value", "property": "property", "event": "event", "row": "row", "message": "message"}


class Style(StrEnum):
    text = "text"
    json = "json"


def diff(
    job: JobArgument,
    since: SinceOption = None,
    store: StoreOption = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Worker processes for each side.")] = None,
    format: Annotated[Style, typer.Option("--format", help="For a person, or for a program.")] = Style.text,
    save_sample: Annotated[
        bool, typer.Option("--save-sample", help="Save messages that show the differences as test cases.")
    ] = False,
    redact: RedactOption = None,
) -> None:
    """Show what today's files would change in the records of past messages."""
    from pointsmith.cli.console import ConsoleReporter, say, stop_on_signals

    if redact and not save_sample:
        raise JobError("--redact is for the samples that --save-sample writes. Add that, or leave it out.")
    with stop_on_signals() as stop, closing(ConsoleReporter()) as reporter:
        difference = library.diff(job, since=since, store=store, workers=workers, reporter=reporter, stop=stop)
    if format is Style.json:
        print(json.dumps(_as_json(difference), indent=2))
    else:
        print(harmless("\n".join(_lines(reporter.name, difference))))
    if save_sample and (sentences := library.save_differences(job, difference, redact=redact or [], store=store)):
        say("\n".join([*sentences, "The files hold production data. Read them before you commit them."]))
    raise typer.Exit(0 if difference.is_equal else 1)


def _lines(name: str, difference: "Difference") -> Iterator[str]:
    messages = counted(difference.messages, "message")
    if difference.is_equal:
        yield f"{name}: no difference in {messages}"
        return
    yield f"{name}: in {messages}, {_counts(difference.series, 'record') or 'no record changes'}"
    names = [list(alike) for _, alike in groupby(difference.series, lambda series: (series.kind, series.name))]
    names.sort(key=lambda alike: -sum(each.changed + each.added + each.removed for each in alike))
    for alike in names[:_MOST_NAMES]:
        yield from _of_name(alike)
    if len(names) > _MOST_NAMES:
        yield f"\n{counted(len(names) - _MOST_NAMES, 'more name')} differ. --format json lists them all."
    if count := difference.now_passing:
        yield f"\n{counted(count, 'reject')} now {'passes' if count == 1 else 'pass'}"
        yield from (f"  {each.origin}: was {shorten(each.old, 200)}" for each in difference.rejects if each.old)
    if count := difference.now_rejected:
        yield f"\n{counted(count, 'message')} {'is' if count == 1 else 'are'} now rejected"
        yield from (f"  {each.origin}: {shorten(each.new, 200)}" for each in difference.rejects if each.new)


def _of_name(alike: Sequence["SeriesChange"]) -> Iterator[str]:
    kind, examples = alike[0].kind, [example for series in alike for example in series.examples]
    line = f"\n{_TITLES[kind].format(alike[0].name)}: {_counts(alike, _UNITS[kind])}"
    if kind == "point" and (changes := [each for each in examples if each.old and each.new]):
        line += f", such as {_change(changes[0])}"
    yield line
    if numbers := sum(series.numbers_changed for series in alike):
        mean = sum(series.total_change for series in alike) / numbers
        yield f"  by {mean:.6g} on average, and {max(series.largest_change or 0 for series in alike):.6g} at most"
    for status, verb in ("differs", "differ"), ("appears", "appear"), ("vanishes", "vanish"):
        found = [series for series in alike if series.status == status]
        if found and kind in ("row", "message") and status != "differs":
            yield f"  it {status}"
        elif found and kind not in ("row", "message"):
            listed = ", ".join(map(_series, found[:_MOST_LISTED])) + ", ..." * (len(found) > _MOST_LISTED)
            yield f"  {len(found):,} series {status if len(found) == 1 else verb}: {listed}"
    for each in sorted(examples, key=lambda example: example.time or ""):
        where = " at ".join(filter(None, (each.entity, each.time)))
        yield f"  {each.origin}: {where + ': ' if where else ''}{_change(each)}"


def _counts(alike: Sequence["SeriesChange"], unit: str) -> str:
    changed, added, removed = (sum(getattr(each, what) for each in alike) for what in ("changed", "added", "removed"))
    parts = (
        changed and f"{counted(changed, unit)} {'changes' if changed == 1 else 'change'}",
        added and f"{counted(added, unit)} added",
        removed and f"{counted(removed, unit)} removed",
    )
    return ", ".join(part for part in parts if part)


def _series(series: "SeriesChange") -> str:
    return " ".join([series.entity or '""', *(f"{name}={value}" for name, value in series.tags.items())])


def _change(example: "Example") -> str:
    return " -> ".join("(none)" if side is None else shorten(side, 200) for side in (example.old, example.new))


def _as_json(difference: "Difference") -> dict[str, Any]:
    def example(each: "Example") -> dict[str, Any]:
        return {name: value for name, value in vars(each).items() if name != "message"}

    def series(each: "SeriesChange") -> dict[str, Any]:
        fields = {name: value for name, value in vars(each).items() if name not in _NOT_PRINTED}
        mean = each.total_change / each.numbers_changed if each.numbers_changed else None
        return fields | {"status": each.status, "mean_change": mean, "examples": list(map(example, each.examples))}

    counts = ("messages", "changed", "added", "removed", "now_rejected", "now_passing")
    return {name: getattr(difference, name) for name in counts} | {
        "series": list(map(series, difference.series)),
        "rejects": list(map(example, difference.rejects)),
    }
