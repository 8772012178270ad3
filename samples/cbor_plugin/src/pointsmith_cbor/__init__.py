"""Every Pointsmith command imports this module, so cbor2 is left to the jobs that use it."""

from pointsmith import hookimpl

POINTSMITH_API = 1


@hookimpl
def pointsmith_decoders() -> dict[str, str]:
    return {"cbor": "pointsmith_cbor.decoder:decode"}


@hookimpl
def pointsmith_script_helpers() -> dict[str, str]:
    return {"cbor": "pointsmith_cbor.helpers:HELPERS"}
