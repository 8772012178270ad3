"""The `delta` sink's settings."""

import re

from pydantic import Field, field_validator

from pointsmith.kit import keep_secret
from pointsmith.kit.files import S3
from pointsmith.tables import (
    TableSinkSettings,
)

_SCHEMES = ("s3", "s3a", "gs", "az", "abfs", "abfss", "file")


class DeltaSettings(TableSinkSettings):
    path: str = Field(min_length=1, description="The folder or URL under which each table gets a folder.")
    s3: S3 = Field(default_factory=S3.model_construct, description="For s3:// paths.")
    storage_options: dict[str, str | bool] = Field({}, repr=False, description="Further options for deltalake.")
    origins: bool = Field(True, description="Whether the sink's tables get the two columns that `--reprocess` needs.")

    @field_validator("path")
    @classmethod
    def _is_supported(cls, path: str) -> str:
        if "://" in path and path.partition("://")[0] not in _SCHEMES:
            raise ValueError(f"this has to be a local folder, or start with one of {', '.join(_SCHEMES)} and ://")
        return path

    @field_validator("storage_options")
    @classmethod
    def _hide_secrets(cls, options: dict[str, str | bool]) -> dict[str, str | bool]:
        for name, value in options.items():
            if isinstance(value, str) and re.search("key|secret|token|password", name, re.IGNORECASE):
                keep_secret(value)
        return options

    def options(self) -> dict[str, str]:
        s3 = self.s3
        options = {
            "aws_access_key_id": s3.access_key,
            "aws_secret_access_key": s3.secret_key and s3.secret_key.get_secret_value(),
            "aws_session_token": s3.session_token and s3.session_token.get_secret_value(),
            "aws_region": s3.region or (s3.endpoint and "us-east-1"),
            "aws_endpoint_url": s3.endpoint,
            "aws_allow_http": (s3.endpoint or "").startswith("http://") or None,
            "aws_skip_signature": s3.anonymous or None,
            **{name.lower(): value for name, value in self.storage_options.items()},
        }
        given = {name: value for name, value in options.items() if value is not None}
        return {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in given.items()}
