"""The `postgres` sink's settings."""

import psycopg
from pydantic import Field, SecretStr, field_validator

from pointsmith.kit import keep_secret
from pointsmith.tables import TableSinkSettings


class PostgresSettings(TableSinkSettings):
    dsn: SecretStr = Field(description="A libpq connection string: postgresql://user:password@host/database.")
    db_schema: str | None = Field(
        None, alias="schema", min_length=1, description="The schema of the tables. Default: the connection's own."
    )
    create: bool = Field(True, description="Whether tables and columns may be created and altered.")
    origins: bool = Field(True, description="Whether the sink's tables get the two columns that `--reprocess` needs.")

    @field_validator("dsn")
    @classmethod
    def _is_readable(cls, dsn: SecretStr) -> SecretStr:
        try:
            parts = psycopg.conninfo.conninfo_to_dict(dsn.get_secret_value())
        except psycopg.Error:
            # libpq's own message quotes the text, password and all.
            raise ValueError(
                "this is not a connection string. Write postgresql://user:password@host/database, "
                "with special characters percent-encoded, or host=... dbname=..."
            ) from None
        keep_secret(str(parts.get("password", "")))
        return dsn
