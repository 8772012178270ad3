"""The settings of the Kafka source and sink, and the librdkafka properties that they stand for."""

import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, field_validator, model_validator

from pointsmith import Duration, Settings
from pointsmith.kit import keep_secret
from pointsmith.kit.publishing import TopicPublishing, server_address
from pointsmith.kit.tls import Tls
from pointsmith.reading.framing import Packing

_SECRET_PROPERTY = re.compile(r"password|passphrase|secret|key\.pem|\.config$")
_SERVERS = {"bootstrap.servers": "set `servers`", "metadata.broker.list": "set `servers`"}
TOPIC_NAME = re.compile(r"[a-zA-Z0-9._-]+")


def _split(value: object) -> object:
    """No address or topic name holds a comma, but a pattern may."""
    if isinstance(value, str):
        return [value] if value.startswith("^") else [part.strip() for part in value.split(",")]
    return value


def selects(wanted: str, topic: str) -> bool:
    """Whether an entry of the `topic` setting takes a topic. A pattern passes over Kafka's own topics."""
    if wanted.startswith("^"):
        return not topic.startswith("__") and re.match(wanted, topic) is not None
    return wanted == topic


def _check_topic(topic: str) -> str:
    if topic.startswith("^"):
        try:
            re.compile(topic)
        except re.error as error:
            raise ValueError(f"{topic!r} is not a regular expression: {error}") from None
    elif not TOPIC_NAME.fullmatch(topic):
        raise ValueError(f"{topic!r} is not a topic's name. A pattern is a regular expression that starts with ^")
    return topic


_OneOrMore = BeforeValidator(_split, json_schema_input_type=str | list[str])


class Sasl(Settings):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = Field(
        default="PLAIN", description="How the password is proved."
    )
    username: str = Field(min_length=1, description="The user, or an API key.")
    password: SecretStr = Field(min_length=1, description="The user's password.")


class Connection(Settings):
    _OWN_PROPERTIES: ClassVar[dict[str, str]]
    """Those that `properties` cannot set, and why."""

    servers: Annotated[list[Annotated[str, Field(min_length=1)]], Field(min_length=1), _OneOrMore] = Field(
        description="Brokers to start from, each as host:port."
    )
    timeout: Duration = Field(default=10, gt=0, description="How long to wait for a broker's answer.")
    tls: Tls | None = Field(default=None, description="Encrypts the connection. {} trusts the system's authorities.")
    sasl: Sasl | None = Field(default=None, description="Signs in with a name and password.")
    properties: dict[str, bool | int | str] = Field(default={}, description="Any other librdkafka properties.")

    @field_validator("properties")
    @classmethod
    def _usable(cls, properties: dict[str, bool | int | str]) -> dict[str, bool | int | str]:
        for name, value in properties.items():
            if _SECRET_PROPERTY.search(name):
                keep_secret(str(value))
            if name in cls._OWN_PROPERTIES:
                raise ValueError(f"{name} cannot be set here: {cls._OWN_PROPERTIES[name]}")
        if properties and (fault := _first_fault(properties)):
            raise ValueError(f"{fault}. The names are librdkafka's, some of which differ from the Java client's")
        return properties

    @property
    def addresses(self) -> set[str]:
        """For the job's `inputs`."""
        found = (re.fullmatch(r"(?:\w+://)?(.*?)(?::(\d{1,5}))?", server, re.DOTALL) for server in self.servers)
        return {server_address("kafka", match[1], int(match[2] or 9092)) for match in found if match}

    def connection(self) -> dict[str, Any]:
        """The properties of any client: the user's own come last, and win."""
        protocol = ("sasl_" if self.sasl else "") + ("ssl" if self.tls else "plaintext")
        config: dict[str, Any] = {
            "bootstrap.servers": ",".join(self.servers),
            "security.protocol": protocol,
            "client.id": "pointsmith",
            "allow.auto.create.topics": False,
            "enable.metrics.push": False,
            "reconnect.backoff.max.ms": 2000,
            "log_level": 7 if "debug" in self.properties else 0,
        }
        if tls := self.tls:
            config["enable.ssl.certificate.verification"] = tls.verify
            config["ssl.endpoint.identification.algorithm"] = "https" if tls.verify else "none"
            files = {"ca": tls.ca_file, "certificate": tls.cert_file, "key": tls.key_file or tls.cert_file}
            config |= {f"ssl.{name}.location": str(path) for name, path in files.items() if path}
            if tls.key_password:
                config["ssl.key.password"] = tls.key_password.get_secret_value()
        if sasl := self.sasl:
            config["sasl.mechanism"] = sasl.mechanism
            config["sasl.username"] = sasl.username
            config["sasl.password"] = sasl.password.get_secret_value()
        return config | self.properties


class KafkaSettings(Packing, Connection):
    _OWN_PROPERTIES: ClassVar[dict[str, str]] = _SERVERS | {
        "group.id": "set `group_id`",
        "auto.offset.reset": "set `offset_reset`",
        "enable.auto.commit": "offsets are committed after their records",
        "enable.partition.eof": "the source has to see where partitions end",
    }

    topic: Annotated[list[Annotated[str, AfterValidator(_check_topic)]], Field(min_length=1), _OneOrMore] = Field(
        description="A topic, a regular expression that starts with ^, or a list of those."
    )
    group_id: str | None = Field(
        default=None, min_length=1, description="The consumer group. Without one, this host reads every partition."
    )
    state_per_host: bool = Field(
        default=False, description="Lets hosts share a job with state, each with state for its own messages."
    )
    offset_reset: Literal["earliest", "latest", "last_n"] = Field(
        default="earliest", description="Where to start with no saved offset. last_n applies on every run."
    )
    last_count: int | None = Field(default=None, ge=1, description="For last_n: the messages of each partition.")
    listen: bool = Field(default=False, description="Run until stopped, not just to the end as of the start.")
    ignore_invalid: bool = Field(default=True, description="False stops at a bad message, its offset uncommitted.")
    batch_size: int | None = Field(default=None, ge=1, description="The most messages in one commit.")
    schema_registry: bool = Field(default=False, description="Remove the five bytes of Schema Registry framing.")

    @model_validator(mode="after")
    def _count_goes_with_last_n(self) -> Self:
        if self.offset_reset == "last_n" and self.last_count is None:
            raise ValueError("`offset_reset: last_n` needs `last_count`")
        return self

    @property
    def uses_group(self) -> bool:
        return bool(self.group_id) and self.offset_reset != "last_n"


class KafkaSinkSettings(TopicPublishing, Connection):
    _OWN_PROPERTIES: ClassVar[dict[str, str]] = _SERVERS | {
        **dict.fromkeys(("acks", "request.required.acks", "enable.idempotence"), "the sink is always idempotent"),
        "transactional.id": "the sink uses no transactions",
        "delivery.report.only.error": "the sink has to hear of each message",
    }


def _first_fault(properties: dict[str, bool | int | str]) -> str | None:
    """Lets librdkafka judge the properties. The unknown name after them stops it before it builds a client."""
    from confluent_kafka import Consumer, KafkaException

    stop = "pointsmith.stop"
    try:
        Consumer({"group.id": "check", **properties, stop: "here"})
    except KafkaException as error:
        if stop not in (fault := str(error.args[0].str())):
            return fault
    except (TypeError, ValueError) as error:
        return str(error)
    return None
