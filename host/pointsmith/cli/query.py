import sys
from typing import Annotated

import typer

from pointsmith import library
from pointsmith.cli.options import StoreOption
from pointsmith.records.formats import QueryFormat, print_rows


def query(
    sql: Annotated[str, typer.Argument(metavar="SQL", help="DuckDB SQL on points, properties, events, rejects...")],
    store: StoreOption = None,
    format: Annotated[QueryFormat, typer.Option(help="How rows are printed.")] = QueryFormat.table,
) -> None:
    """Read the store with SQL. It works beside a running job."""
    # The store is closed again before anything is printed, so a slow pager holds up no job.
    table = library.query(sql, store=store)
    print_rows(format, sys.stdout, table.column_names, library.python_rows(table))
