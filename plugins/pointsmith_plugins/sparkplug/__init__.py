"""Sparkplug B, as a host application."""

from pointsmith import hookimpl


@hookimpl
def pointsmith_decoders() -> dict[str, str]:
    return {"sparkplug": "pointsmith_plugins.sparkplug.decoder:SparkplugDecoder"}


@hookimpl
def pointsmith_processors() -> dict[str, str]:
    return {"sparkplug": "pointsmith_plugins.sparkplug.processor:SparkplugProcessor"}
