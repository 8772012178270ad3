"""The settings of the MQTT source and sink, which share those of the connection."""

import secrets
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, field_validator, model_validator

from pointsmith import Duration, Settings
from pointsmith.kit.publishing import TopicPublishing, server_address
from pointsmith.kit.tls import Tls
from pointsmith.reading.framing import Packing
from pointsmith_plugins.mqtt_job.filters import unshared


def new_client_id() -> str:
    return f"pointsmith{secrets.token_hex(6)}"  # Every broker takes up to 23 letters and digits.


def _check_filter(topic: str) -> str:
    if unshared(topic).startswith("$share/"):
        raise ValueError(f"{topic!r} is not a shared subscription. Write $share/GROUP/FILTER")
    levels = topic.split("/")
    if not topic or "#" in levels[:-1] or any(len(level) > 1 and {"+", "#"} & set(level) for level in levels):
        raise ValueError(f"{topic!r} is not a topic filter: + stands for one whole level, and a last # for the rest")
    return topic


class Broker(Settings):
    host: str = Field(min_length=1, description="The broker's name or address.")
    port: int | None = Field(
        default=None, ge=1, le=65535, description="Default: 1883, or 8883 with `tls`. With `websocket`, 80 or 443."
    )
    protocol: Annotated[Literal["3.1.1", "5"], BeforeValidator(str, Literal["3.1.1", "5", 5])] = Field(
        default="5", description="The version of MQTT."
    )
    username: str | None = Field(default=None, description="The user to sign in as.")
    password: SecretStr | None = Field(default=None, description="The user's password.")
    tls: Tls | None = Field(default=None, description="Encrypts the connection. {} trusts the system's authorities.")
    websocket: str | None = Field(
        default=None, pattern=r"^/[!-~]*$", description="Connects over WebSockets, at this path, such as /mqtt."
    )
    keepalive: Duration = Field(
        default=60, ge=1, le=65535, description="The broker hangs up after 1.5 times this silence."
    )
    timeout: Duration = Field(default=10, gt=0, description="How long to wait for the broker's answer.")

    @field_validator("host")
    @classmethod
    def _is_bare(cls, host: str) -> str:
        if "/" in host or "@" in host or host.count(":") == 1:
            raise ValueError(
                "write the name alone, such as broker.example.com. `port`, `tls` and `websocket` are settings"
            )
        return host

    @model_validator(mode="after")
    def _password_has_user(self) -> Self:
        if self.password and not self.username:
            raise ValueError("`password` needs `username`")
        return self

    @property
    def address(self) -> tuple[str, int]:
        plain, secure = (80, 443) if self.websocket else (1883, 8883)
        return self.host, self.port or (secure if self.tls else plain)

    @property
    def server(self) -> str:
        return server_address("mqtt", *self.address)

    def session(self, client_id: str) -> tuple[str, str]:
        """As an entry of the job's `inputs`."""
        return f"session at {self.server}", client_id


class MqttSettings(Packing, Broker):
    topic: Annotated[
        list[Annotated[str, AfterValidator(_check_filter)]],
        Field(min_length=1),
        BeforeValidator(lambda value: [value] if isinstance(value, str) else value, str | list[str]),
    ] = Field(description="A topic filter or a list of them. $share/GROUP/FILTER shares the messages among hosts.")
    state_per_host: bool = Field(
        default=False, description="Lets a job with state use $share, each host with state for its own messages."
    )
    qos: Literal[0, 1] = Field(default=1, description="With 0, the broker sends each message once and forgets it.")
    retained: Literal["skip", "mark"] = Field(
        default="skip", description="What to do with the old message that a broker sends on each connection."
    )
    client_id: str | None = Field(
        default=None, min_length=1, description="Names the session. Default: made up once, and kept in the store."
    )
    session_expiry: Duration = Field(
        default=7 * 86400, lt=2**32, description="How long an MQTT 5 broker keeps messages for a job that is away."
    )


class MqttSinkSettings(TopicPublishing, Broker):
    retain: bool = Field(default=False, description="With `format`: the broker keeps each topic's last record.")
    client_id: str | None = Field(default=None, min_length=1, description="Default: made up for each connection.")
