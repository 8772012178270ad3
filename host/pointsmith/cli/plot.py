import sys
from typing import Annotated

import typer

from pointsmith.cli.options import DEFAULT_STORE, StoreOption


def _moment(text: str) -> int:
    from pointsmith.api.setting_types import parse_duration
    from pointsmith.base.times import clock, read_iso, to_micros

    try:
        return to_micros(read_iso(text))
    except ValueError:
        pass
    try:
        if text[-1:].isalpha():
            return clock() - round(parse_duration(text) * 1e6)  # type: ignore[operator]
    except ValueError:
        pass
    raise typer.BadParameter(f"{text!r} is neither an ISO 8601 time, such as 2024-05-01, nor an age, such as 2h.")


def plot(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The points' name.")],
    entity: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this entity. Repeatable.")] = None,
    job: Annotated[str | None, typer.Option(metavar="NAME", help="Only this job's points.")] = None,
    tag: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="Only with this tag. Repeatable.")] = None,
    since: Annotated[
        int | None, typer.Option(parser=_moment, metavar="TIME", help="From this ISO 8601 time, or an age such as 2h.")
    ] = None,
    until: Annotated[int | None, typer.Option(parser=_moment, metavar="TIME", help="Up to this time or age.")] = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Draw a stored series in the terminal: a line for each entity and set of tags."""
    import os
    from shutil import get_terminal_size

    from pointsmith.authoring.series import Selection, read_series
    from pointsmith.cli.charts import MOST_SERIES, draw
    from pointsmith.cli.console import pairs, say
    from pointsmith.store.database import Store

    columns, lines = get_terminal_size((100, 30))
    selection = Selection(name, entity or [], job, pairs(tag or [], "--tag"), since, until)
    series, total = read_series(Store(store), selection, most=MOST_SERIES, steps=2 * columns)
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    typer.echo(draw(name, series, max(columns, 40), min(max(lines - len(series) - 4, 10), 24), colour=colour))
    if total > len(series):
        say(f"Showing {len(series)} of {total:,} series. Choose with --entity, --tag or --job.")
