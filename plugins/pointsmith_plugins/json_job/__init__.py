"""The JSON job: an HTTP source and sink, a declarative mapping, and an importer of Axibase Collector's jobs."""

from pointsmith import hookimpl


@hookimpl
def pointsmith_sources() -> dict[str, str]:
    return {"http": "pointsmith_plugins.json_job.http.source:HttpSource"}


@hookimpl
def pointsmith_sinks() -> dict[str, str]:
    return {"http": "pointsmith_plugins.json_job.http.sink:HttpSink"}


@hookimpl
def pointsmith_processors() -> dict[str, str]:
    return {"mapping": "pointsmith_plugins.json_job.mapping.processor:MappingProcessor"}


@hookimpl
def pointsmith_importers() -> dict[str, str]:
    return {"axibase": "pointsmith_plugins.json_job.axibase_import.importer:AxibaseImporter"}
