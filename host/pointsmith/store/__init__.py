"""The store: one DuckDB file that holds records, rejects, script state and positions."""
