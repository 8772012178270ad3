import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from pointsmith import library
from pointsmith.base.terminal import harmless
from pointsmith.cli.options import StoreOption
from pointsmith.records.formats import QueryFormat, print_rows

_JOB = typer.Argument(metavar="JOB", help="A job file, its folder, or the job's name.")


def status(
    job: Annotated[Path | None, typer.Argument(metavar="[JOB]", help=_JOB.help)] = None,
    store: StoreOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print an array, with an object for each job.")] = False,
) -> None:
    """Show how each job is doing, and what waits for its sinks."""
    from pointsmith.cli.console import say

    jobs = library.status(job, store=store)
    if as_json:
        typer.echo(json.dumps(list(map(asdict, jobs)), indent=2))
    elif not jobs:
        say("No job has a journal beside this store yet.")
    else:
        columns = ["job", "state", "healthy", "last message", "inbox", "records behind"]
        print_rows(QueryFormat.table, sys.stdout, columns, map(_row, jobs))
        for each in jobs:
            for problem in each.problems.values():
                typer.echo(harmless(f"{each.name}: {problem}"))


def _row(job: "library.JobStatus") -> tuple[object, ...]:
    behind = ", ".join(f"{sink.name} {sink.behind:,}" for sink in job.sinks)
    state = "stopped, paused" if job.paused and job.state == "stopped" else job.state
    last_message = job.last_message[:19] + "Z" if job.last_message else ""
    return job.name, state, "yes" if job.healthy else "no", last_message, job.inbox, behind


def runs(
    job: Annotated[Path, _JOB],
    store: StoreOption = None,
    format: Annotated[QueryFormat, typer.Option(help="How they are printed.")] = QueryFormat.table,
) -> None:
    """List a job's latest 200 runs, oldest first."""
    from pointsmith.cli.console import say

    rows = [
        (
            *(run["ended"], round(run["seconds"], 3), run["status"]),
            *(run["read"], sum(run["written"].values()), run["rejected"], next(iter(run["errors"]), None)),
        )
        for run in reversed(library.runs(job, store=store))
    ]
    if rows:
        print_rows(format, sys.stdout, ["ended", "seconds", "status", "read", "written", "rejected", "error"], rows)
    else:
        say(f"{job}: no run has ended yet")


def pause(job: Annotated[Path, _JOB], store: StoreOption = None) -> None:
    """Pause a job under `serve`. A listener keeps filling its inbox."""
    from pointsmith.cli.console import say

    say(f"{job}: paused" if library.pause(job, store=store) else f"{job}: paused already")


def resume(job: Annotated[Path, _JOB], store: StoreOption = None) -> None:
    """Resume a paused job."""
    from pointsmith.cli.console import say

    say(f"{job}: resumed" if library.resume(job, store=store) else f"{job}: it was not paused")
