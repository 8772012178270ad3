"""For sinks that keep tables, and processors that declare them: column types, and landing and merging rows."""

from typing import TYPE_CHECKING

from pointsmith.base.lazy import on_first_use

if TYPE_CHECKING:
    from pointsmith.api.tables import Column, Columns, Target, type_name
    from pointsmith.records.batch import by_replacing, has_revisions
    from pointsmith.tables.children import ChildColumns, JobTables, Link, RowLander
    from pointsmith.tables.columns import convert, show
    from pointsmith.tables.expressions import check_expression, compile_expression, only_selects, plain_keys
    from pointsmith.tables.fields import EXACT_IN_DOUBLE, StoredColumn, text_of, to_notes, with_notes
    from pointsmith.tables.landing import TableSpec, UnusableTable
    from pointsmith.tables.merge import key_text
    from pointsmith.tables.names import NameRules, quoted
    from pointsmith.tables.origins import Origins
    from pointsmith.tables.series import SERIES, SeriesTable, holds_series
    from pointsmith.tables.sink import TableSink, TableSinkSettings
    from pointsmith.tables.table import Cells, Table, arrow_type
    from pointsmith.tables.targets import APPEND, delete_columns, delete_test, replaced_tables
else:
    __getattr__ = on_first_use(__name__)

__all__ = [
    "APPEND",
    "EXACT_IN_DOUBLE",
    "SERIES",
    "Cells",
    "ChildColumns",
    "Column",
    "Columns",
    "JobTables",
    "Link",
    "NameRules",
    "Origins",
    "RowLander",
    "SeriesTable",
    "StoredColumn",
    "Table",
    "TableSink",
    "TableSinkSettings",
    "TableSpec",
    "Target",
    "UnusableTable",
    "arrow_type",
    "by_replacing",
    "check_expression",
    "compile_expression",
    "convert",
    "delete_columns",
    "delete_test",
    "has_revisions",
    "holds_series",
    "key_text",
    "only_selects",
    "plain_keys",
    "quoted",
    "replaced_tables",
    "show",
    "text_of",
    "to_notes",
    "type_name",
    "with_notes",
]
