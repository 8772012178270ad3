"""The `postgres` sink."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from pydantic import Field, SecretStr, field_validator

from pointsmith import Refusal, Settings, Sink
from pointsmith.toolkit.basics import keep_secret
from pointsmith.toolkit.extras import require

if TYPE_CHECKING:
    from pointsmith import Records
    from pointsmith_plugins.postgres.writer import Writer


class PostgresSettings(Settings):
    dsn: SecretStr = Field(description="A libpq connection string: postgresql://user:password@host/database.")
    db_schema: str | None = Field(
        None, alias="schema", min_length=1, description="The schema of the tables. Default: the connection's own."
    )
    create: bool = Field(True, description="Whether tables and columns may be created and altered.")

    @field_validator("dsn")
    @classmethod
    def _is_readable(cls, dsn: SecretStr) -> SecretStr:
        psycopg = require("psycopg", "postgres")
        try:
            parts = psycopg.conninfo.conninfo_to_dict(dsn.get_secret_value())
        except psycopg.Error:
            # libpq's own message quotes the text, password and all.
            raise ValueError(
                "this is not a connection string. Write postgresql://user:password@host/database, "
                "with special characters percent-encoded, or host=... dbname=..."
            ) from None
        keep_secret(parts.get("password", ""))
        return dsn


class PostgresSink(Sink[PostgresSettings]):
    transactional = True

    @cached_property
    def _writer(self) -> "Writer":
        from pointsmith_plugins.postgres.writer import Writer

        return Writer(self.settings, self.job)

    def begin(self) -> None:
        self._writer.begin(self.store_note)

    def write(self, records: "Records") -> Iterable[Refusal]:
        refusals = self._writer.write(records)
        self.store_note = self._writer.lead.note
        return refusals

    def flush(self) -> None:
        self._writer.flush()
        self.store_note = self._writer.lead.note

    def reset(self) -> None:
        self._writer.reset()

    def finish(self) -> None:
        self._writer.finish()

    def abort(self) -> None:
        self._writer.close()

    def close(self) -> None:
        self._writer.close()
