"""The MQTT job: `type: mqtt`."""

from pointsmith import hookimpl


@hookimpl
def pointsmith_sources() -> dict[str, str]:
    return {"mqtt": "pointsmith_plugins.mqtt_job.source:MqttSource"}
