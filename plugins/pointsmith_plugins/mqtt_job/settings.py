"""The MQTT source's settings."""

import re
from collections.abc import Iterable
from itertools import permutations, zip_longest
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, field_validator, model_validator

from pointsmith import Duration
from pointsmith.kit.tls import Tls
from pointsmith.reading.framing import Packing

_SHARE = re.compile(r"^\$share/[^/+#]+/(?=.)")


def unshared(topic: str) -> str:
    """A shared subscription's filter, without its group."""
    return _SHARE.sub("", topic)


def overlap(first: str, second: str) -> str | None:
    """The filter for the topics that both take, if there are any."""
    one, other = unshared(first).split("/"), unshared(second).split("/")
    if one[0].startswith("$") != other[0].startswith("$"):  # No wildcard stands for $SYS.
        return None
    for depth, (left, right) in enumerate(zip_longest(one, other)):
        if "#" in (left, right):
            return "/".join(one[:depth] + (other if left == "#" else one)[depth:])
        if left is None or right is None or (left != right and "+" not in (left, right)):
            return None
        one[depth] = right if left == "+" else left
    return "/".join(one)


def widest(topics: Iterable[str]) -> list[str]:
    """Without the filters that another one covers, since a broker may send a copy for each filter that matches."""
    groups = {topic: topic.removesuffix(unshared(topic)) for topic in topics}
    covered = {a for a, b in permutations(groups, 2) if groups[a] == groups[b] and overlap(a, b) == unshared(a)}
    return [topic for topic in groups if topic not in covered]


def _check_filter(topic: str) -> str:
    if unshared(topic).startswith("$share/"):
        raise ValueError(f"{topic!r} is not a shared subscription. Write $share/GROUP/FILTER")
    levels = topic.split("/")
    if not topic or "#" in levels[:-1] or any(len(level) > 1 and {"+", "#"} & set(level) for level in levels):
        raise ValueError(f"{topic!r} is not a topic filter: + stands for one whole level, and a last # for the rest")
    return topic


class MqttSettings(Packing):
    host: str = Field(min_length=1, description="The broker's name or address.")
    port: int | None = Field(default=None, ge=1, le=65535, description="Default: 1883, or 8883 with `tls`.")
    topic: Annotated[
        list[Annotated[str, AfterValidator(_check_filter)]],
        Field(min_length=1),
        BeforeValidator(lambda value: [value] if isinstance(value, str) else value, str | list[str]),
    ] = Field(description="A topic filter or a list of them. $share/GROUP/FILTER shares the messages among hosts.")
    state_per_host: bool = Field(
        default=False, description="Lets a job with state use $share, each host with state for its own messages."
    )
    protocol: Annotated[Literal["3.1.1", "5"], BeforeValidator(str, Literal["3.1.1", "5", 5])] = Field(
        default="5", description="The version of MQTT."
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
    username: str | None = Field(default=None, description="The user to sign in as.")
    password: SecretStr | None = Field(default=None, description="The user's password.")
    tls: Tls | None = Field(default=None, description="Encrypts the connection. {} trusts the system's authorities.")
    keepalive: Duration = Field(default=60, ge=1, le=65535, description="The longest silence before a ping.")
    timeout: Duration = Field(default=10, gt=0, description="How long to wait for a connection or a subscription.")

    @field_validator("host")
    @classmethod
    def _is_bare(cls, host: str) -> str:
        if "/" in host or "@" in host or host.count(":") == 1:
            raise ValueError("write the name alone, such as broker.example.com. `port` and `tls` are settings too")
        return host

    @model_validator(mode="after")
    def _password_has_user(self) -> Self:
        if self.password and not self.username:
            raise ValueError("`password` needs `username`")
        return self

    @property
    def address(self) -> tuple[str, int]:
        return self.host, self.port or (8883 if self.tls else 1883)
