"""The `tls` block of a connection."""

from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from pointsmith.api.settings import JobPath, Settings
from pointsmith.base.errors import JobError

if TYPE_CHECKING:
    import ssl

__all__ = ["Tls"]


def accept_private_authorities(context: "ssl.SSLContext") -> None:
    """From 3.13, Python demands extensions that OpenSSL's own recipe for an authority leaves out, such as keyUsage.

    The chain, its dates and the server's name are still checked, as curl and libpq check them.
    """
    import ssl

    context.verify_flags &= ~ssl.VERIFY_X509_STRICT


class Tls(Settings):
    """Which servers to trust, and the certificate to show them. The files are PEM."""

    verify: bool = Field(default=True, description="Whether the server's certificate and name are checked.")
    ca_file: JobPath | None = Field(default=None, description="The authorities to trust, in place of the system's.")
    cert_file: JobPath | None = Field(
        default=None, description="The client's certificate, for servers that ask for one."
    )
    key_file: JobPath | None = Field(default=None, description="Its private key, unless `cert_file` holds that too.")
    key_password: SecretStr | None = Field(default=None, description="The key's password.")

    @field_validator("ca_file", "cert_file", "key_file")
    @classmethod
    def _exists(cls, path: Path | None) -> Path | None:
        if path and not path.is_file():
            raise ValueError(f"there is no file {path}")
        return path

    @model_validator(mode="after")
    def _key_has_certificate(self) -> Self:
        if (self.key_file or self.key_password) and not self.cert_file:
            raise ValueError("a key needs its certificate: set `cert_file`")
        return self

    def context(self) -> "ssl.SSLContext":
        """A client's context. Raises `JobError` if one of the files cannot be used."""
        import ssl

        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            raise JobError(f"tls.ca_file: {self.ca_file} holds no PEM certificate ({error}).") from None
        accept_private_authorities(context)
        if not self.verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        if self.cert_file:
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
