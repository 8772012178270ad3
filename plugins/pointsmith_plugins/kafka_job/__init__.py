"""The Kafka job: `type: kafka`."""

from pointsmith import hookimpl


@hookimpl
def pointsmith_sources() -> dict[str, str]:
    return {"kafka": "pointsmith_plugins.kafka_job.source:KafkaSource"}
