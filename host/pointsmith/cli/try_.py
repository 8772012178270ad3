import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pointsmith.base.errors import JobError, PointsmithError
from pointsmith.cli.options import FormatOption, NowOption
from pointsmith.records.formats import Format, printer

if TYPE_CHECKING:
    from collections.abc import Callable

    from pointsmith.jobs.job import Processing
    from pointsmith.testing.cases import Case

_STANDARD_INPUT = Path("-")


def try_(
    target: Annotated[Path, typer.Argument(metavar="JOB_OR_SCRIPT", help="A job file, its folder, or a script.")],
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Messages; - is standard input. Default: the samples."),
    ] = None,
    schema: Annotated[Path | None, typer.Option(metavar="FILE", help="Validate with this JSON Schema.")] = None,
    init: Annotated[Path | None, typer.Option(metavar="FILE", help="Run this init script first.")] = None,
    topic: Annotated[str | None, typer.Option(help="The messages' topic.")] = None,
    param: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="What the source would pass along, such as item=A.")
    ] = None,
    now: NowOption = None,
    format: FormatOption = Format.table,
    watch: Annotated[bool, typer.Option("--watch", help="Run again whenever one of the files is saved.")] = False,
) -> None:
    """Print what messages become. Touches no source, sink or store."""
    from pointsmith.cli.console import pairs
    from pointsmith.jobs.loader import load_processing

    def load() -> "Processing":
        return load_processing(target, schema=schema, init=init, now=now)

    overrides: dict[str, Any] = {} if topic is None else {"topic": topic}
    overrides |= {"params": pairs(param, "--param")} if param else {}
    if watch:
        named = [target, *filter(None, (schema, init)), *(files or ())]
        _watch(named, load, files or [], lambda job, cases: _show(job, cases, overrides, format))
    job = load()
    raise typer.Exit(_show(job, _cases(job, files or []), overrides, format))


def _cases(job: "Processing", files: list[Path]) -> "list[Case]":
    from pointsmith.jobs.paths import shown
    from pointsmith.testing.cases import Case, list_cases

    for file in files:
        if file != _STANDARD_INPUT and not file.exists():
            raise JobError(f"There is no file {file}.")
    if not files:
        return list_cases(shown(job.samples)) or [Case(_STANDARD_INPUT)]
    return [case for file in files for case in (list_cases(file) if file.is_dir() else [Case(file)])]


def _show(job: "Processing", cases: "list[Case]", overrides: dict[str, Any], format: Format) -> int:
    from pointsmith.authoring.advice import Adviser
    from pointsmith.cli.console import ConsoleReporter, say, summarize
    from pointsmith.cli.remarks import advise, warn
    from pointsmith.engine.report import Summary
    from pointsmith.engine.trial import trial

    if any(case.sample == _STANDARD_INPUT for case in cases) and sys.stdin.isatty():
        say("Reading messages from standard input. Ctrl-D ends them.")
    batches = (replace(batch, **overrides) for case in cases for batch in case.batches(job, overrides))
    summary, adviser = Summary(), Adviser()
    with closing(ConsoleReporter(printer(format, sys.stdout))) as reporter:
        for outcome in trial(job, batches):
            reporter.processed(outcome)
            for reject in outcome.rejects:
                reporter.rejected(reject)
            advise(outcome, adviser)
            summary.add(outcome)
        if not summary.read:
            reporter.notice(f"There are no messages in {', '.join(str(case.sample) for case in cases) or 'there'}.")
    warn(adviser.closing_warnings())
    summarize(job.name, summary, verb="printed")
    return summary.exit_status


def _watch(
    named: list[Path],
    load: "Callable[[], Processing]",
    files: list[Path],
    show: "Callable[[Processing, list[Case]], int]",
) -> None:
    """Ends only by Ctrl-C, or for wrong usage. A job that cannot be loaded is shown, and awaits its mending."""
    from time import strftime

    from pointsmith.authoring.watching import Watcher
    from pointsmith.base.secrets import redact
    from pointsmith.cli.console import say
    from pointsmith.engine.launcher import start_spare

    if missing := [path for path in named if not path.exists()]:
        raise JobError(f"There is no file {missing[0]} to watch.")
    watcher = Watcher(named[0], named[1:])
    while True:
        if sys.stdout.isatty():
            typer.echo("\x1b[2J\x1b[H", nl=False)
        try:
            job = load()
            watcher.add(*job.files, *(() if files else [job.samples]))
            cases = _cases(job, files)
            if any(case.sample == _STANDARD_INPUT for case in cases):
                raise typer.BadParameter(f"there are no samples in {job.samples}. Name a file.", param_hint="--watch")
            watcher.add(*(case.meta for case in cases))
            show(job, cases)
        except PointsmithError as error:
            say(f"Error: {redact(str(error))}")
            watcher.add_neighbours()
        say(f"{strftime('%H:%M:%S')} Watching for changes. Ctrl-C ends it.")
        start_spare()
        watcher.wait()
