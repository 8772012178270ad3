from contextlib import nullcontext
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
    source: Annotated[
        str,
        typer.Option(
            "--from",
            metavar="FILE_OR_URL",
            help="A file of its messages, or mqtt://HOST/FILTER, kafka://HOST/TOPIC, http://...",
        ),
    ],
    each: Each = None,
    whole: Annotated[bool, typer.Option("--whole", help="Never take an array's elements for the messages.")] = False,
    encoding: Encoding = None,
    count: Annotated[int | None, typer.Option(min=1, help="Stop listening after this many messages.")] = None,
    seconds: Annotated[float | None, typer.Option(help="The longest that it listens. Default: 30.")] = None,
    setting: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A setting of the source, such as tls.ca_file=ca.pem."),
    ] = None,
) -> None:
    """Make user_scripts/NAME/ and samples/NAME/ from a file of messages, or from a live source."""
    from pointsmith.cli.console import pairs, say, stop_on_signals, summarize

    class Reporter(library.Reporter):
        def advice(self, text: str) -> None:
            say(text)

        def notice(self, text: str) -> None:
            say(text)

        def rejected(self, reject: "library.Rejected") -> None:
            say(f"The test expects a reject at {reject.origin} ({reject.stage}): {reject.reason}")

    with stop_on_signals() if "://" in source else nullcontext() as stop:
        made = library.new_job(
            name,
            source,
            each=each,
            whole=whole,
            encoding=encoding,
            count=count,
            seconds=seconds,
            settings=pairs(setting or [], "--set"),
            reporter=Reporter(),
            stop=stop,
        )
    typer.echo("\n".join(map(str, made.files)))
    summarize(str(made.samples), made.summary, verb="expected")
    scripts = [file for file in made.files if file.suffix == ".py"]
    edited = scripts[0] if len(scripts) == 1 else "the job"
    say(f"Next: edit {edited}, and see its points with `pointsmith try {made.folder}`.")
