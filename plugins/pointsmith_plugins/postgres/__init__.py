"""Writes records to PostgreSQL."""

from pointsmith import hookimpl


@hookimpl
def pointsmith_sinks() -> dict[str, str]:
    return {"postgres": "pointsmith_plugins.postgres.sink:PostgresSink"}
