"""The settings of the webhook source."""

from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from pointsmith import Duration, JobError, JobPath, Settings
from pointsmith.reading.framing import Framing

if TYPE_CHECKING:
    import ssl

HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]+$")]


class Basic(Settings):
    username: str = Field(pattern=r"^[^:]+$", description="The user that senders sign in as.")
    password: SecretStr = Field(min_length=1, description="The user's password.")


class Hmac(Settings):
    header: HeaderName = Field(description="Holds the body's signature, in hex or base64, with or without `sha256=`.")
    secret: SecretStr = Field(min_length=1, description="The key that the sender signs with.")
    algorithm: Literal["sha256", "sha1", "sha512"] = Field(default="sha256", description="The hash function.")


class ServerTls(Settings):
    cert_file: JobPath = Field(description="The server's certificate and its chain, as PEM.")
    key_file: JobPath | None = Field(default=None, description="Its private key, unless `cert_file` holds that too.")
    key_password: SecretStr | None = Field(default=None, description="The key's password.")

    @field_validator("cert_file", "key_file")
    @classmethod
    def _exists(cls, path: Path | None) -> Path | None:
        if path and not path.is_file():
            raise ValueError(f"there is no file {path}")
        return path

    def context(self) -> "ssl.SSLContext":
        import ssl

        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        # With no password at all, OpenSSL would ask for one on the terminal.
        password = self.key_password.get_secret_value() if self.key_password else ""
        try:
            context.load_cert_chain(self.cert_file, self.key_file, password)
        except OSError as error:
            raise JobError(
                f"tls.cert_file: cannot use {self.cert_file} ({error}). "
                "Check that it is PEM, that `key_file` is its key, and `key_password`."
            ) from None
        return context


class WebhookSettings(Framing):
    host: str = Field(
        default="127.0.0.1", description="The IP address to listen on: 0.0.0.0 for all of IPv4, or :: for IPv6 too."
    )
    port: int = Field(default=8700, ge=1, le=65535, description="The port to listen on.")
    path: str = Field(default="/", description="Where senders post. What follows it in a request's path is the topic.")
    tls: ServerTls | None = Field(default=None, description="Serves HTTPS, with this certificate.")
    token: SecretStr | None = Field(
        default=None, min_length=1, description="Senders must give it, by default as `Authorization: Bearer TOKEN`."
    )
    token_header: HeaderName | None = Field(default=None, description="The header that holds the bare token instead.")
    token_query: str | None = Field(
        default=None, min_length=1, description="The query parameter that holds it instead."
    )
    basic: Basic | None = Field(default=None, description="Senders must give this user and password.")
    hmac: Hmac | None = Field(default=None, description="Senders must sign each body.")
    idempotency_header: HeaderName | None = Field(
        default=None, description="Holds a key for each request. A request whose key was seen is not stored again."
    )
    idempotency_keys: int = Field(
        default=100_000, ge=1, le=10_000_000, description="How many of the newest keys are remembered."
    )
    timeout: Duration = Field(default=30, gt=0, description="How long a sender may take over a request's body.")
    format: Literal["lines", "document", "whole"] | None = Field(
        default=None,
        description="lines: a message a line. document: a sequence of JSON values. whole: one message for the body. "
        "The default goes by how the body starts, and is whole for other decoders than JSON.",
    )

    @field_validator("host")
    @classmethod
    def _is_address(cls, host: str) -> str:
        try:
            return str(ip_address("127.0.0.1" if host == "localhost" else host))
        except ValueError:
            raise ValueError(
                f"{host!r} is not an IP address. Write one of this machine's, or 0.0.0.0 for all"
            ) from None

    @field_validator("path")
    @classmethod
    def _is_path(cls, path: str) -> str:
        if set(path) & set("?#*{"):
            raise ValueError("write the path alone, such as /uplink. It takes all the paths below it too")
        return "/" + path.strip("/")

    @model_validator(mode="after")
    def _sign_in_is_sound(self) -> Self:
        if not (self.token or self.basic or self.hmac or ip_address(self.host).is_loopback):
            raise ValueError(
                f"on {self.host}, anyone on the network could send messages, so it needs a sign-in. "
                "Set `token`, `basic` or `hmac`"
            )
        if (self.token_header or self.token_query) and not self.token:
            raise ValueError("`token_header` and `token_query` say where the token is, so they need `token`")
        if self.token_header and self.token_query:
            raise ValueError("set `token_header` or `token_query`, but not both")
        if self.token and self.basic and not (self.token_header or self.token_query):
            raise ValueError("`token` and `basic` both use the Authorization header. Set one, or `token_header`")
        return self

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def url(self) -> str:
        return f"{'https' if self.tls else 'http'}://{self.address}{self.path}"
