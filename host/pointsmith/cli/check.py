import json
from pathlib import Path
from typing import Annotated

import typer

from pointsmith import library
from pointsmith.base.errors import JobError, PointsmithError, counted


def check(
    job: Annotated[Path | None, typer.Argument(metavar="[JOB]", help="A job file, or its folder.")] = None,
    connect: Annotated[
        bool, typer.Option("--connect", help="Also sign in to the source and each sink. Nothing is changed there.")
    ] = False,
    print_schema: Annotated[
        bool, typer.Option("--print-schema", help="Print the JSON Schema of job files instead, for an editor.")
    ] = False,
) -> None:
    """Check a job's file, scripts and schemas, and say which sandbox layers are active."""
    if print_schema:
        schema = library.job_schema(warn=lambda text: typer.echo(f"Warning: {text}", err=True))
        typer.echo(json.dumps(schema, indent=2))
    elif job is None:
        raise JobError("Name a job file or its folder, or give --print-schema.")
    else:
        _check(job)
        if connect:
            _connect(job)


def _check(job: Path) -> None:
    checked = library.check(job)
    typer.echo(f"{checked.name}: the job is valid.")
    typer.echo(f"  sinks: {', '.join(checked.sinks) or 'none, so its records are discarded'}")
    if checked.stateful:
        typer.echo("  It keeps state, so it runs in order on one worker.")
    typer.echo("Sandbox layers:\n  language (RestrictedPython): active")
    for layer, problem in checked.layers.items():
        name = f"process ({layer}, time limit)" if layer == "memory limit" else f"kernel ({layer})"
        typer.echo(f"  {name}: {f'NOT active: {problem}' if problem else 'active'}")


def _connect(job: Path) -> None:
    typer.echo("Connections:")
    failed = 0
    for each in library.check_connections(job):
        if each.error:
            failed, verdict = failed + 1, f"FAILED: {each.error}"
        else:
            verdict = f"ok: {each.found}" if each.found else "not checked: only a run can tell"
        typer.echo(f"  {f'sink {each.sink}' if each.sink else 'source'}: {verdict}")
    if failed:
        raise PointsmithError(f"{counted(failed, 'connection')} failed. Nothing was changed.")
