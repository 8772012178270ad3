from pathlib import Path
from typing import Annotated

import typer

from pointsmith import library

Each = Annotated[
    str | None, typer.Option(metavar="POINTER", help='The array whose elements are the messages; "" is the root.')
]
Encoding = Annotated[
    str | None, typer.Option(metavar="NAME", help="The file's encoding. Default: UTF-8, or its BOM's.")
]


def new(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The source's name.")],
    file: Annotated[
        Path, typer.Option("--from", metavar="FILE", exists=True, dir_okay=False, help="A file of its messages.")
    ],
    each: Each = None,
    whole: Annotated[bool, typer.Option("--whole", help="Never take an array's elements for the messages.")] = False,
    encoding: Encoding = None,
) -> None:
    """Make user_scripts/NAME/ and samples/NAME/ from a file of messages."""
    from pointsmith.cli.console import say, summarize

    class Reporter(library.Reporter):
        def advice(self, text: str) -> None:
            say(text)

        def rejected(self, reject: "library.Rejected") -> None:
            say(f"The test expects a reject at {reject.origin} ({reject.stage}): {reject.reason}")

    made = library.new_job(name, file, each=each, whole=whole, encoding=encoding, reporter=Reporter())
    typer.echo("\n".join(map(str, made.files)))
    summarize(str(made.samples), made.summary, verb="expected")
    say(f"Next: edit {made.folder / 'parser.py'}, and see its points with `pointsmith try {made.folder}`.")
