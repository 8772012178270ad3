"""The InfluxDB sink."""

from pointsmith import hookimpl


@hookimpl
def pointsmith_sinks() -> dict[str, str]:
    return {"influxdb": "pointsmith_plugins.influxdb.sink:InfluxSink"}
