import sys
from typing import Annotated

import typer

from pointsmith import library
from pointsmith.base.errors import JobError
from pointsmith.cli.options import StoreOption


def _moment(text: str) -> int:
    try:
        return library.parse_moment(text)
    except JobError as error:
        raise typer.BadParameter(str(error)) from None


def plot(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The points' name.")],
    entity: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this entity. Repeatable.")] = None,
    job: Annotated[str | None, typer.Option(metavar="NAME", help="Only this job's points.")] = None,
    tag: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="Only with this tag. Repeatable.")] = None,
    since: Annotated[
        int | None, typer.Option(parser=_moment, metavar="TIME", help="From this ISO 8601 time, or an age such as 2h.")
    ] = None,
    until: Annotated[int | None, typer.Option(parser=_moment, metavar="TIME", help="Up to this time or age.")] = None,
    store: StoreOption = None,
) -> None:
    """Draw a stored series in the terminal: a line for each entity and set of tags."""
    import os
    from shutil import get_terminal_size

    from pointsmith.cli.charts import MOST_SERIES, draw
    from pointsmith.cli.console import pairs, say

    columns, lines = get_terminal_size((100, 30))
    selection = library.Selection(name, entity or [], job, pairs(tag or [], "--tag"), since, until)
    series, total = library.read_series(selection, most=MOST_SERIES, steps=2 * columns, store=store)
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    typer.echo(draw(name, series, max(columns, 40), min(max(lines - len(series) - 4, 10), 24), colour=colour))
    if total > len(series):
        say(f"Showing {len(series)} of {total:,} series. Choose with --entity, --tag or --job.")
