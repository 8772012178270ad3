from pathlib import Path
from typing import Annotated

import typer

from pointsmith.base.errors import JobError


def check(
    job: Annotated[Path | None, typer.Argument(metavar="[JOB]", help="A job file, or its folder.")] = None,
    print_schema: Annotated[
        bool, typer.Option("--print-schema", help="Print the JSON Schema of job files instead, for an editor.")
    ] = False,
) -> None:
    """Check a job's file, scripts and schemas, and say which sandbox layers are active."""
    if print_schema:
        _print_schema()
    elif job is None:
        raise JobError("Name a job file or its folder, or give --print-schema.")
    else:
        _check(job)


def _print_schema() -> None:
    import json

    from pointsmith.cli.console import say
    from pointsmith.jobs.json_schema import job_schema

    typer.echo(json.dumps(job_schema(warn=lambda text: say(f"Warning: {text}")), indent=2))


def _check(job: Path) -> None:
    from pointsmith.engine.trial import start_up
    from pointsmith.jobs.loader import load_job

    loaded = load_job(job)
    layers = start_up(loaded)
    typer.echo(f"{loaded.name}: the job is valid.")
    typer.echo(f"  sinks: {', '.join(loaded.sinks) or 'none, so its records are discarded'}")
    if loaded.stateful:
        typer.echo("  It keeps state, so it runs in order on one worker.")
    typer.echo("Sandbox layers:\n  language (RestrictedPython): active")
    for layer, problem in layers.items():
        name = f"process ({layer}, time limit)" if layer == "memory limit" else f"kernel ({layer})"
        typer.echo(f"  {name}: {f'NOT active: {problem}' if problem else 'active'}")
