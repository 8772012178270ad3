import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from pointsmith.cli.options import FormatOption, NowOption
from pointsmith.errors import JobError
from pointsmith.records.formats import Format, printer


def try_(
    target: Annotated[Path, typer.Argument(metavar="JOB_OR_SCRIPT", help="A job file, its folder, or a script.")],
    files: Annotated[
        list[str] | None,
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
) -> None:
    """Print what messages become. Touches no source, sink or store."""
    from pointsmith.cli.console import ConsoleReporter, summarize
    from pointsmith.engine.report import Summary
    from pointsmith.engine.trial import trial
    from pointsmith.jobs.loader import load_processing
    from pointsmith.toolkit.framing import read_file

    job = load_processing(target, schema=schema, init=init, now=now)
    if not files:
        files = [str(file) for file in sorted(job.samples.glob("*")) if ".expected." not in file.name] or ["-"]
    for file in files:
        if file != "-" and not Path(file).is_file():
            raise JobError(f"There is no file {file}.")
    params = dict(each.partition("=")[::2] for each in param or ())
    batches = (
        replace(batch, topic=job.topic if topic is None else topic, params=params)
        for file in files
        for batch in read_file(file, job.framing, limits=job.context.limits, reads_json=job.reads_json)
    )
    summary = Summary()
    with closing(ConsoleReporter(printer(format, sys.stdout))) as reporter:
        for outcome in trial(job, batches):
            reporter.processed(outcome)
            for reject in outcome.rejects:
                reporter.rejected(reject)
            summary.add(outcome)
    summarize(job.name, summary, verb="printed")
    raise typer.Exit(summary.exit_status)
