"""JSON into tables: the `tables` processor, `crawl`, and the importer of json action lists."""

from pointsmith import hookimpl


@hookimpl
def pointsmith_decoders() -> dict[str, str]:
    return {"json-exact": "pointsmith_plugins.tables.processor:decode_exact_json"}


@hookimpl
def pointsmith_processors() -> dict[str, str]:
    return {"tables": "pointsmith_plugins.tables.processor:TablesProcessor"}


@hookimpl
def pointsmith_importers() -> dict[str, str]:
    return {"json-actions": "pointsmith_plugins.tables.importer:ActionImporter"}


@hookimpl
def pointsmith_commands() -> dict[str, str]:
    return {"crawl": "pointsmith_plugins.tables.crawl.command:crawl"}
