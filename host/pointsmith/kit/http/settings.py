"""The settings of an HTTP connection."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

from pointsmith.api.setting_types import Duration
from pointsmith.api.settings import Settings
from pointsmith.base.secrets import is_secret_name, keep_secret, redact
from pointsmith.kit.tls import Tls

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def check_url(url: str) -> str:
    """Returns a full http or https address, and raises ValueError for any other text."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError(f"{redact(url)!r} is not a full address. It has to start with http:// or https:// and a host")
    _ = parts.port  # Raises if it is no port number.
    return url


def check_headers(headers: dict[str, str]) -> dict[str, str]:
    """Trims the values, and hides those of headers that carry credentials from all output."""
    trimmed = {name: value.strip() for name, value in headers.items()}
    for name, value in trimmed.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ValueError(f"{name!r} is not a header name")
        if is_secret_name(name):
            keep_secret(value)
            keep_secret(value.rpartition(" ")[2])  # What follows a scheme, such as Bearer.
        if _CONTROL.search(value):
            raise ValueError(f"the header {name} cannot hold a line break or control character")
    return trimmed


HttpUrl = Annotated[str, AfterValidator(check_url)]
"""A setting that is a full http or https address."""
Headers = Annotated[dict[str, str], AfterValidator(check_headers)]

# For each type of sign-in: the settings that it needs, and those that it may have.
_AUTH_SETTINGS = {
    "basic": ({"username", "password"}, set()),
    "bearer": ({"token"}, set()),
    "oauth2": ({"token_url", "client_id", "client_secret"}, {"scope", "token_params", "credentials_in"}),
}


class Auth(Settings):
    """How to sign in."""

    type: Literal["basic", "bearer", "oauth2"] = Field(description="`oauth2` is the client-credentials grant.")
    username: str | None = Field(default=None, description="For basic.")
    password: SecretStr | None = Field(default=None, description="For basic.")
    token: SecretStr | None = Field(default=None, description="For bearer.")
    token_url: HttpUrl | None = Field(default=None, description="For oauth2: where tokens are issued.")
    client_id: str | None = Field(default=None, description="For oauth2.")
    client_secret: SecretStr | None = Field(default=None, description="For oauth2.")
    scope: str | None = Field(default=None, description="For oauth2: scopes, separated by spaces.")
    token_params: dict[str, str] = Field(default={}, description="For oauth2: more form fields, such as `audience`.")
    credentials_in: Literal["header", "body"] = Field(
        default="header", description="For oauth2: where the secret is sent."
    )

    @model_validator(mode="after")
    def _fits_type(self) -> Self:
        needed, optional = _AUTH_SETTINGS[self.type]
        if missing := sorted(name for name in needed if getattr(self, name) is None):
            raise ValueError(f"{self.type} sign-in needs {', '.join(missing)}")
        if stray := sorted(self.model_fields_set - needed - optional - {"type"}):
            raise ValueError(f"{self.type} sign-in does not use {', '.join(stray)}")
        if self.token and not re.fullmatch(r"[ -~]+", self.token.get_secret_value().strip()):
            raise ValueError("the token is empty, or holds a line break or other character that a header cannot")
        return self


class Connection(Settings):
    """How to reach a server."""

    timeout: Duration = Field(default=30, gt=0, description="The longest that the server may stay silent.")
    connect_timeout: Duration = Field(default=10, gt=0, description="The longest wait for a connection.")
    max_connections: int = Field(default=8, ge=1, le=256, description="The most requests under way at once.")
    headers: Headers = Field(default={}, description="Sent with every request.")
    auth: Auth | None = Field(default=None, description="Basic, bearer or OAuth2 sign-in.")
    tls: Tls = Field(default_factory=Tls, description="Own authorities and client certificates.")
