"""Row tables in the store. docs/reference/targets.md describes their format."""

from pointsmith.store.rows.tables import RowTables

__all__ = ["RowTables"]
