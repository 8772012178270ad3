"""Decodes Avro."""

from pointsmith import hookimpl


@hookimpl
def pointsmith_decoders() -> dict[str, str]:
    return {"avro": "pointsmith_plugins.avro.decoder:AvroDecoder"}
