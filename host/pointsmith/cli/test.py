from pathlib import Path
from typing import Annotated

import typer

from pointsmith.base.errors import JobError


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
) -> None:
    """Check jobs against their samples' expected records."""
    from pointsmith.jobs.paths import job_file
    from pointsmith.testing.collection import Options
    from pointsmith.testing.coverage import Coverage
    from pointsmith.testing.session import run_tests

    for path in paths or ():
        if not path.exists():
            job_file(path)  # It says what may have been meant.
        if path.suffix == ".py" and path.is_file():
            raise JobError(f"{path} is Python. Name a script's job; your own tests run with `pytest`.")
    options = Options(update=update, coverage=Coverage() if coverage else None)
    raise typer.Exit(run_tests(paths or [Path()], options, keyword=keyword, junit=junit))
