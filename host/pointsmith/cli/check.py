import typer

from pointsmith.cli.options import JobArgument


def check(job: JobArgument) -> None:
    """Check a job's file, scripts and schemas, and say which sandbox layers are active."""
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
