"""Decodes Protocol Buffers."""

from pointsmith import hookimpl


@hookimpl
def pointsmith_decoders() -> dict[str, str]:
    return {"protobuf": "pointsmith_plugins.protobuf.decoder:ProtobufDecoder"}
