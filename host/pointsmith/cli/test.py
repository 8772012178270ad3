from collections import Counter
from pathlib import Path
from textwrap import indent
from typing import Annotated

import typer

from pointsmith import library
from pointsmith.base.terminal import harmless
from pointsmith.cli.options import StoreOption


def test(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PATH]...", help="Jobs, samples, or folders of them. Default: the current folder."),
    ] = None,
    update: Annotated[bool, typer.Option("--update", help="Rewrite the expectations, and show what changed.")] = False,
    coverage: Annotated[bool, typer.Option("--coverage", help="List the script lines that no sample reached.")] = False,
    junit: Annotated[
        Path | None, typer.Option("--junit", "--junitxml", metavar="FILE", dir_okay=False, help="Write JUnit XML.")
    ] = None,
    keyword: Annotated[
        str | None, typer.Option("-k", metavar="EXPRESSION", help="Only the cases whose names match, as in pytest.")
    ] = None,
    store: StoreOption = None,
) -> None:
    """Check jobs against their samples' expected records."""
    from pointsmith.cli.console import say

    verdicts = library.run_tests(
        paths or ["."], update=update, coverage=coverage, keyword=keyword, junit=junit, store=store, on_case=_print
    )
    for line in verdicts.coverage + verdicts.gaps:
        print(harmless(line), flush=True)
    counts = Counter(case.outcome for case in verdicts.cases)
    say(", ".join(f"{counts[name]:,} {name}" for name in ("failed", "updated", "passed") if counts[name]))
    if verdicts.differs:
        say("If the new results are right, `pointsmith test --update` makes them the expected ones.")
    raise typer.Exit(verdicts.exit_status)


def _print(case: "library.Verdict") -> None:
    details = f": {case.details}" if case.outcome == "passed" else "\n" + indent(case.details, "  ")
    print(harmless(f"{case.outcome.replace('failed', 'FAILED')} {case.file}{details}"), flush=True)
