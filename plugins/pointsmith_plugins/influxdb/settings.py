from typing import Self
from urllib.parse import urlencode, urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from pointsmith.kit.http import Connection, HttpUrl


class InfluxSettings(Connection):
    url: HttpUrl = Field(description="The server's address, such as http://localhost:8086.")
    database: str | None = Field(None, min_length=1, description="Writes to this database, with the v1 API.")
    retention_policy: str | None = Field(None, description="For `database`. Default: the database's own.")
    bucket: str | None = Field(None, min_length=1, description="Writes to this bucket, with the v2 API.")
    org: str | None = Field(None, description="The bucket's organisation.")
    token: SecretStr | None = Field(None, description="An API token, in place of `auth`.")
    measurement: str | None = Field(
        None, min_length=1, description="Puts every name in this measurement, as a field. Default: one for each name."
    )
    batch_size: int = Field(5000, ge=1, description="The most records in one request.")

    @field_validator("url")
    @classmethod
    def _is_the_server(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.query or parts.fragment or parts.path.rstrip("/").endswith("/write"):
            raise ValueError("give the server's address alone, with no /write or query, and set `database` or `bucket`")
        return url.rstrip("/")

    @field_validator("token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr | None) -> SecretStr | None:
        if token is None:
            return None
        text = token.get_secret_value().strip()
        if not (text and text.isascii() and text.isprintable()):
            raise ValueError("the token is empty, or holds a line break or other character that a header cannot")
        return SecretStr(text)

    @model_validator(mode="after")
    def _names_one_api(self) -> Self:
        if bool(self.database) == bool(self.bucket):
            raise ValueError("set either `database` (the v1 API) or `bucket` (the v2 API)")
        if self.bucket and self.retention_policy:
            raise ValueError("`retention_policy` goes with `database`, not `bucket`")
        if self.database and self.org:
            raise ValueError("`org` goes with `bucket`, not `database`")
        if self.token and self.auth:
            raise ValueError("set either `token` or `auth`")
        return self

    @property
    def write_url(self) -> str:
        """Both APIs take nanoseconds by default."""
        query = {"db": self.database, "rp": self.retention_policy, "bucket": self.bucket, "org": self.org}
        path = "write" if self.database else "api/v2/write"
        return f"{self.url}/{path}?{urlencode({name: value for name, value in query.items() if value})}"
