from contextlib import closing
from typing import Annotated

import typer

from pointsmith import library
from pointsmith.base.errors import counted
from pointsmith.cli.options import JobArgument, RedactOption, SinceOption, StoreOption


def capture(
    job: JobArgument,
    since: SinceOption = None,
    count: Annotated[int, typer.Option(min=1, help="The most samples to add.")] = 50,
    redact: RedactOption = None,
    store: StoreOption = None,
) -> None:
    """Add samples from past messages: the fewest that cover each shape, block, script line and reject reason."""
    from pointsmith.cli.console import ConsoleReporter, say, stop_on_signals

    with stop_on_signals() as stop, closing(ConsoleReporter()) as reporter:
        captured = library.capture(
            job, since=since, count=count, redact=redact or [], store=store, reporter=reporter, stop=stop
        )
    for sample, adds in captured.samples.items():
        typer.echo(f"{sample}: {adds}")
    added = f"{counted(len(captured.samples), 'sample')} added" if captured.samples else "nothing new"
    say(f"{reporter.name}: {added} from {counted(captured.messages, 'message')}")
    if captured.samples:
        advice = "" if redact else " --redact POINTER replaces a value."
        say(f"The new files hold production data. Read them before you commit them.{advice}")
        say("They expect what the job makes of them now, right or wrong.")
