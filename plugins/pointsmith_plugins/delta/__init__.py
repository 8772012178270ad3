"""Writes records to Delta Lake tables."""

from pointsmith import hookimpl


@hookimpl
def pointsmith_sinks() -> dict[str, str]:
    return {"delta": "pointsmith_plugins.delta.sink:DeltaSink"}
