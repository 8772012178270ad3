"""Hands a table to the browser as CSV."""

import re
from typing import TYPE_CHECKING

from nicegui import run, ui

from pointsmith.kit import counted
from pointsmith.library.browsing import as_csv
from pointsmith_plugins.playground.widgets import tell

if TYPE_CHECKING:
    import pyarrow as pa

MOST_EXPORTED = 100_000


async def export(table: "pa.Table", *name: str) -> None:
    """One row more than `MOST_EXPORTED` shows that the table was cut short."""
    content = await run.io_bound(as_csv, table.slice(0, MOST_EXPORTED))
    ui.download.content(content.encode(errors="replace"), file_name(*name) + ".csv", "text/csv")
    if len(table) > MOST_EXPORTED:
        tell(
            f"The file has only the first {MOST_EXPORTED:,} rows. `pointsmith query --format csv` has no limit.",
            bad=True,
        )
    else:
        tell(f"Exported {counted(len(table), 'row')}.")


def file_name(*parts: str) -> str:
    return re.sub(r"[^\w.-]+", "_", "-".join(filter(None, parts)))[:100].lstrip(".")
