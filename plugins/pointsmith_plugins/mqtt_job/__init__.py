"""The MQTT source and sink: `type: mqtt`."""

from pointsmith import hookimpl


@hookimpl
def pointsmith_sources() -> dict[str, str]:
    return {"mqtt": "pointsmith_plugins.mqtt_job.source:MqttSource"}


@hookimpl
def pointsmith_sinks() -> dict[str, str]:
    return {"mqtt": "pointsmith_plugins.mqtt_job.sink:MqttSink"}
