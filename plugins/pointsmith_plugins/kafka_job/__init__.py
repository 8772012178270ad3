"""The Kafka source and sink: `type: kafka`."""

from pointsmith import hookimpl


@hookimpl
def pointsmith_sources() -> dict[str, str]:
    return {"kafka": "pointsmith_plugins.kafka_job.source:KafkaSource"}


@hookimpl
def pointsmith_sinks() -> dict[str, str]:
    return {"kafka": "pointsmith_plugins.kafka_job.sink:KafkaSink"}
