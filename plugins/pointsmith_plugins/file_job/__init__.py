"""Files in and out: the `file` source and the `file` sink."""

from pointsmith import hookimpl


@hookimpl
def pointsmith_sources() -> dict[str, str]:
    return {"file": "pointsmith_plugins.file_job.source:FileSource"}


@hookimpl
def pointsmith_sinks() -> dict[str, str]:
    return {"file": "pointsmith_plugins.file_job.sink:FileSink"}
