"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

from pointsmith.records.formats import Format


def _parse_time(text: str) -> int:
    from pointsmith.base.times import read_iso, to_micros

    try:
        return to_micros(read_iso(text))
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not an ISO 8601 time, such as 2024-05-01T12:00:00Z.") from None


def _parse_since(text: str) -> int:
    from pointsmith import library

    return library.parse_moment(text)


JobArgument = Annotated[
    Path, typer.Argument(metavar="JOB", help="A job file, its folder, or its name in user_scripts/.")
]
StoreOption = Annotated[
    Path | None,
    typer.Option("--store", envvar="POINTSMITH_STORE", metavar="FILE", help="Default: the nearest pointsmith.duckdb."),
]
FormatOption = Annotated[Format, typer.Option("--format", help="How records are printed.")]
NowOption = Annotated[
    int | None, typer.Option("--now", parser=_parse_time, metavar="TIME", help="Fix the clock at this ISO 8601 time.")
]
SinceOption = Annotated[
    int | None,
    typer.Option(
        "--since", parser=_parse_since, metavar="TIME", help="Past messages from this ISO 8601 time, or age such as 7d."
    ),
]
RedactOption = Annotated[
    list[str] | None,
    typer.Option(metavar="POINTER", help="Replace this value in the samples, such as /meters/*/id. Repeatable."),
]
