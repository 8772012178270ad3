"""Row tables in the store. docs/reference/store-format.md describes their format."""

from pointsmith.store.rows.tables import RowTables

__all__ = ["RowTables"]
