from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from pointsmith.base.errors import PointsmithError
from pointsmith.cli.new import Each, Encoding

_PROBLEMS_SHOWN = 10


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
    from collections import Counter

    from pointsmith.authoring.reading import framing_of, read_messages
    from pointsmith.authoring.schemas import generate_schema, schema_text
    from pointsmith.base.errors import counted
    from pointsmith.cli.console import say

    framing = framing_of(each=each, encoding=encoding)
    counts: Counter[str] = Counter()

    def messages() -> Iterator[Any]:
        for message in (message for file in files for message in read_messages(file, framing)):
            counts["bad" if message.problem else "good"] += 1
            if not message.problem:
                yield message.data
            elif counts["bad"] <= _PROBLEMS_SHOWN:
                say(f"Left out {message.problem}")
        if not counts["good"]:
            raise PointsmithError(f"There is no message to make a schema from in {', '.join(map(str, files))}.")

    typer.echo(schema_text(generate_schema(messages(), strict=strict, required=require or ())), nl=False)
    left_out = f", without {counts['bad']:,} that cannot be read" if counts["bad"] else ""
    say(f"A {'strict' if strict else 'loose'} schema from {counted(counts['good'], 'message')}{left_out}.")
    raise typer.Exit(3 if counts["bad"] else 0)
