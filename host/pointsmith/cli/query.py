import sys
from typing import Annotated

import typer

from pointsmith.cli.options import DEFAULT_STORE, StoreOption
from pointsmith.records.formats import QueryFormat, print_rows


def query(
    sql: Annotated[str, typer.Argument(metavar="SQL", help="DuckDB SQL on points, properties, events, rejects...")],
    store: StoreOption = DEFAULT_STORE,
    format: Annotated[QueryFormat, typer.Option(help="How rows are printed.")] = QueryFormat.table,
) -> None:
    """Read the store with SQL. It works beside a running job."""
    from pointsmith.store.database import Store, python_rows

    # The store is closed again before anything is printed, so a slow pager holds up no job.
    table = Store(store).query_table(sql)
    print_rows(format, sys.stdout, table.column_names, python_rows(table))
