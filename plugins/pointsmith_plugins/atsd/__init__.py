"""Axibase network commands: a processor that reads them, and a sink that sends them to ATSD."""

from pointsmith import hookimpl


@hookimpl
def pointsmith_processors() -> dict[str, str]:
    return {"commands": "pointsmith_plugins.atsd.processor:CommandsProcessor"}


@hookimpl
def pointsmith_sinks() -> dict[str, str]:
    return {"atsd": "pointsmith_plugins.atsd.sink:AtsdSink"}
