"""How to sign in to remote storage."""

from typing import Any, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from pointsmith.api.settings import JobPath, Settings
from pointsmith.base.secrets import is_secret_name, keep_secret


class S3(Settings):
    """How to sign in to S3. With no keys, AWS's usual search applies: environment, profile, then the machine's role."""

    access_key: str | None = Field(default=None, description="The access key's id.")
    secret_key: SecretStr | None = Field(default=None, description="The access key's secret.")
    session_token: SecretStr | None = Field(default=None, description="Goes with temporary keys.")
    region: str | None = Field(default=None, description="The bucket's region.")
    endpoint: str | None = Field(default=None, description="The address of a service other than AWS.")
    anonymous: bool = Field(default=False, description="For a public bucket: do not sign in.")

    @model_validator(mode="after")
    def _both_keys(self) -> Self:
        if (self.access_key is None) != (self.secret_key is None):
            raise ValueError("give both `access_key` and `secret_key`, or neither to use the machine's role")
        return self


class Gcs(Settings):
    """With no service account, Google's application default credentials apply."""

    service_account: JobPath | None = Field(default=None, description="The service account's JSON key file.")
    endpoint: str | None = Field(default=None, description="The address of a service other than Google's.")
    anonymous: bool = Field(default=False, description="For a public bucket: do not sign in.")


class Sftp(Settings):
    """The user and port go in the URL. With no password or key file, the SSH agent and ~/.ssh are tried."""

    password: SecretStr | None = Field(default=None, description="The user's password, or the key file's passphrase.")
    key_file: JobPath | None = Field(default=None, description="The user's private key.")
    known_hosts: JobPath | None = Field(
        default=None, description="Holds the server's key. Default: ~/.ssh/known_hosts."
    )


class Access(Settings):
    """The settings `s3`, `gcs`, `sftp` and `storage_options`, for a plugin's settings to inherit."""

    s3: S3 = Field(default_factory=S3, description="For s3:// paths.")
    gcs: Gcs = Field(default_factory=Gcs, description="For gs:// paths.")
    sftp: Sftp = Field(default_factory=Sftp, description="For sftp:// paths.")
    storage_options: dict[str, Any] = Field(
        default={}, repr=False, description="Further arguments for fsspec's file system."
    )

    @field_validator("storage_options")
    @classmethod
    def _hide_secrets(cls, options: dict[str, Any]) -> dict[str, Any]:
        for name, value in options.items():
            if isinstance(value, dict):
                cls._hide_secrets(value)
            elif isinstance(value, str) and is_secret_name(name):
                keep_secret(value)
        return options
