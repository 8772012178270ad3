from pathlib import Path
from typing import Annotated

import typer

from pointsmith import library
from pointsmith.base.errors import counted
from pointsmith.cli.new import Each, Encoding


def schema(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...", exists=True, dir_okay=False, allow_dash=True, help="Messages; - is standard input."
        ),
    ],
    strict: Annotated[
        bool, typer.Option("--strict", help="Require the keys that all messages have, and the very types seen.")
    ] = False,
    require: Annotated[
        list[str] | None, typer.Option(metavar="POINTER", help="Require this key, such as /device/id. Repeatable.")
    ] = None,
    each: Each = None,
    encoding: Encoding = None,
) -> None:
    """Print one JSON Schema that all these messages pass."""
    from pointsmith.cli.console import ConsoleReporter, say

    made = library.infer_schema(
        files, strict=strict, require=require or (), each=each, encoding=encoding, reporter=ConsoleReporter()
    )
    typer.echo(made.text, nl=False)
    left_out = f", without {made.left_out:,} that cannot be read" if made.left_out else ""
    say(f"A {'strict' if strict else 'loose'} schema from {counted(made.messages, 'message')}{left_out}.")
    raise typer.Exit(3 if made.left_out else 0)
