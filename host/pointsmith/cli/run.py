import shlex
import sys
from functools import partial
from typing import Annotated

import typer

from pointsmith import library
from pointsmith.cli.options import FormatOption, JobArgument, NowOption, SinceOption, StoreOption
from pointsmith.records.formats import Format, printer

_REJECTS_SHOWN = 10


def run(
    job: JobArgument,
    input_path: Annotated[
        str | None, typer.Option("--input", metavar="PATH", help="Read these files, or -, instead of the job's source.")
    ] = None,
    store: StoreOption = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Worker processes. Default: the cores, up to 4.")] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Spread a file job over this Dask scheduler's workers.")
    ] = None,
    now: NowOption = None,
    reprocess: Annotated[
        bool, typer.Option("--reprocess", help="Run past messages again, and replace their records.")
    ] = False,
    since: SinceOption = None,
    resend: Annotated[
        list[str] | None,
        typer.Option(metavar="SINK", help="Send the records of past messages to this sink, which keeps the old."),
    ] = None,
    leave_out: Annotated[
        list[str] | None, typer.Option(metavar="SINK", help="With --reprocess: leave this sink as it is.")
    ] = None,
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
    reject_waiting: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SINK", help="Turn what earlier runs left waiting for this sink into rejects. Repeatable."
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the records. Write, commit and delete nothing.")
    ] = False,
    format: FormatOption = Format.table,
) -> None:
    """Run a job: read its source, and store the records."""
    from pointsmith.cli.console import ConsoleReporter, say, to_the_end

    start = partial(
        library.run,
        job,
        store=store,
        input=input_path,
        now=now,
        workers=workers,
        dry_run=dry_run,
        reprocess=reprocess,
        since=since,
        resend=resend or (),
        leave_out=leave_out or (),
        full_refresh=full_refresh,
        reset_since=reset_since,
        discard=discard,
        accept_loss=accept_loss,
        reject_waiting=reject_waiting or (),
        cluster=cluster,
    )
    reporter = ConsoleReporter(printer(format, sys.stdout)) if dry_run else ConsoleReporter(None, _REJECTS_SHOWN)
    summary = to_the_end(start, reporter, verb="printed and not stored" if dry_run else "written")
    if summary.rejected and not dry_run:
        elsewhere = "" if store is None else f" --store {shlex.quote(str(store))}"
        say(f"See them with: pointsmith rejects list {shlex.quote(str(job))}{elsewhere}")
    raise typer.Exit(summary.exit_status)
