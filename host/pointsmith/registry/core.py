"""The host's own decoders, processors, sink and commands. They register through the hooks, like any plugin's."""

from pointsmith.api.hooks import hookimpl


@hookimpl
def pointsmith_decoders() -> dict[str, str]:
    return {
        "json": "pointsmith.reading.decoding:parse_json",
        "text": "pointsmith.reading.decoding:parse_text",
        "bytes": "builtins:bytes",
        "jsonschema": "pointsmith.kit.schema_registry.decoder:JsonSchemaDecoder",
    }


@hookimpl
def pointsmith_processors() -> dict[str, str]:
    return {
        "script": "pointsmith.scripting.processor:ScriptProcessor",
        "skip": "pointsmith.worker.skip:SkipProcessor",
    }


@hookimpl
def pointsmith_sinks() -> dict[str, str]:
    return {"store": "pointsmith.store.sink:StoreSink"}


@hookimpl
def pointsmith_commands() -> dict[str, str]:
    return {
        "new": "pointsmith.cli.new:new",
        "try": "pointsmith.cli.try_:try_",
        "test": "pointsmith.cli.test:test",
        "check": "pointsmith.cli.check:check",
        "run": "pointsmith.cli.run:run",
        "tap": "pointsmith.cli.tap:tap",
        "capture": "pointsmith.cli.capture:capture",
        "diff": "pointsmith.cli.diff:diff",
        "query": "pointsmith.cli.query:query",
        "plot": "pointsmith.cli.plot:plot",
        "rejects": "pointsmith.cli.rejects:rejects",
        "serve": "pointsmith.cli.serve:serve",
        "backup": "pointsmith.cli.backup:backup",
        "status": "pointsmith.cli.status:status",
        "runs": "pointsmith.cli.status:runs",
        "pause": "pointsmith.cli.status:pause",
        "resume": "pointsmith.cli.status:resume",
        "import": "pointsmith.cli.import_:import_",
        "schema": "pointsmith.cli.schema:schema",
        "plugins": "pointsmith.cli.plugins:plugins",
    }
