"""Converts a Kafka configuration and its consumer."""

from typing import Any

from pointsmith_plugins.json_job.axibase_import.export import Block
from pointsmith_plugins.json_job.axibase_import.imported_job import ImportedJob, given

_SHARED_PROPERTIES = (
    *("client.id", "client.rack", "isolation.level", "check.crcs", "session.timeout.ms", "heartbeat.interval.ms"),
    *("max.poll.interval.ms", "fetch.min.bytes", "fetch.max.bytes", "max.partition.fetch.bytes"),
    *("metadata.max.age.ms", "reconnect.backoff.ms", "reconnect.backoff.max.ms", "connections.max.idle.ms"),
)
"""The properties that mean the same to the Java client and to librdkafka."""


def kafka_source(configuration: Block, consumer: Block | None, imported: ImportedJob) -> dict[str, Any]:
    if consumer is None or not consumer.text("servers"):
        raise ValueError("it has no <consumerConfiguration> with <servers>")
    consumer.ignore("name")
    reset, last_count = configuration.lower("offsetResetStrategy"), configuration.number("lastCount")
    source = given(
        type="kafka",
        servers=[server.strip() for server in consumer.text("servers").split(",") if server.strip()],
        topic=configuration.text("topicName"),
        group_id=configuration.text("groupId"),
        offset_reset=reset,
        last_count=reset == "last_n" and last_count,
        listen=configuration.flag("useListener"),
    )
    source["ignore_invalid"] = configuration.flag("ignoreInvalidCommands")
    protocol = consumer.choice("securityProtocol")
    if protocol.endswith("SSL"):
        source["tls"] = {}
        imported.notes.append("Java key stores are not read. Give PEM files as `tls` ca_file, cert_file and key_file.")
    if protocol.startswith("SASL"):
        source["sasl"] = {"username": imported.secret("SASL user"), "password": imported.secret("SASL password")}
        imported.notes.append("The SASL mechanism is now PLAIN. For another, set `sasl.mechanism`.")
    properties = consumer.pairs("properties")
    if others := [name for name in properties if name not in _SHARED_PROPERTIES]:
        imported.notes.append(
            f"These properties are left out; librdkafka may name them otherwise: {', '.join(others)}."
        )
    return source | given(properties={name: value for name, value in properties.items() if name not in others})
