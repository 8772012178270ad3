import sys
from contextlib import closing
from pathlib import Path
from time import strftime
from typing import Annotated

import typer

from pointsmith import library
from pointsmith.base.errors import PointsmithError
from pointsmith.cli.options import FormatOption, NowOption
from pointsmith.records.formats import Format, printer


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
    from pointsmith.cli.console import pairs, say

    params = pairs(param or [], "--param")
    trial = library.Trial(target, files or [], schema=schema, init=init, topic=topic, params=params, now=now)
    if not watch:
        raise typer.Exit(_show(trial, format))
    for _ in trial.watch():
        if sys.stdout.isatty():
            typer.echo("\x1b[2J\x1b[H", nl=False)
        try:
            _show(trial, format)
        except PointsmithError as error:
            say(f"Error: {error}")
        say(f"{strftime('%H:%M:%S')} Watching for changes. Ctrl-C ends it.")


def _show(trial: "library.Trial", format: Format) -> int:
    from pointsmith.cli.console import ConsoleReporter, say, summarize

    with closing(ConsoleReporter(printer(format, sys.stdout))) as reporter:
        summary, warnings = trial.run(reporter)
    for warning in warnings:
        say(warning)
    summarize(reporter.name, summary, verb="printed")
    return summary.exit_status
