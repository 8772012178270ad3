import shlex
import sys
from contextlib import closing
from typing import Annotated

import typer

from pointsmith.cli.options import DEFAULT_STORE, FormatOption, JobArgument, NowOption, StoreOption
from pointsmith.records.formats import Format, printer

_REJECTS_SHOWN = 10


def run(
    job: JobArgument,
    input_path: Annotated[
        str | None, typer.Option("--input", metavar="PATH", help="Read these files, or -, instead of the job's source.")
    ] = None,
    store: StoreOption = DEFAULT_STORE,
    workers: Annotated[int | None, typer.Option(min=1, help="Worker processes. Default: the cores, up to 4.")] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Spread a file job over this Dask scheduler's workers.")
    ] = None,
    now: NowOption = None,
    reprocess: Annotated[
        bool, typer.Option("--reprocess", help="Read the files again from empty state, and replace their records.")
    ] = False,
    full_refresh: Annotated[
        bool, typer.Option("--full-refresh", help="Load everything again, in place of the job's records and state.")
    ] = False,
    reset_since: Annotated[
        bool, typer.Option("--reset-since", help="Ask an HTTP source for everything again. Records and state stay.")
    ] = False,
    discard: Annotated[
        bool, typer.Option("--discard", help="Let --full-refresh delete records that cannot be read again.")
    ] = False,
    accept_loss: Annotated[
        bool, typer.Option("--accept-loss", help="Go on with a sink that has lost records, as after a restore.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the records. Write, commit and delete nothing.")
    ] = False,
    format: FormatOption = Format.table,
) -> None:
    """Run a job: read its source, and store the records."""
    from pointsmith.cli.console import ConsoleReporter, say, stop_on_signals, summarize
    from pointsmith.engine.run import RunOptions, run_job
    from pointsmith.jobs.loader import load_job
    from pointsmith.store.database import Store

    loaded = load_job(job, input_path=input_path, now=now)
    options = RunOptions(
        workers=workers,
        dry_run=dry_run,
        reprocess=reprocess,
        full_refresh=full_refresh,
        reset_since=reset_since,
        discard=discard,
        accept_loss=accept_loss,
        cluster=cluster,
    )
    # A listener's log is the only place where its rejects show as they come.
    most_rejects = None if dry_run or loaded.source.listens else _REJECTS_SHOWN
    reporter = ConsoleReporter(printer(format, sys.stdout) if dry_run else None, most_rejects)
    with stop_on_signals() as stop, closing(reporter):
        summary = run_job(loaded, Store(store), options, reporter, stop)
    summarize(loaded.name, summary, verb="printed and not stored" if dry_run else "written")
    if summary.rejected and not dry_run:
        elsewhere = "" if store == DEFAULT_STORE else f" --store {shlex.quote(str(store))}"
        say(f"See them with: pointsmith rejects list {shlex.quote(str(job))}{elsewhere}")
    raise typer.Exit(summary.exit_status)
