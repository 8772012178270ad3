"""The `postgres` sink."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from pydantic import Field, SecretStr, field_validator

from pointsmith import Refusal, Settings, Sink
from pointsmith.kit.basics import keep_secret
from pointsmith.kit.extras import require

if TYPE_CHECKING:
    from pointsmith import Records
    from pointsmith_plugins.postgres.writer import Writer


class PostgresSettings(Settings):
    dsn: SecretStr = Field(description="A libpq connection string: postgresql://user:password@host/database.")
    db_schema: str | None = Field(
        None, alias="schema", min_length=1, description="The schema of the tables. Default: the connection's own."
    )
    create: bool = Field(True, description="Whether tables and columns may be created and altered.")
    on_duplicate: Literal["keep", "replace"] | None = Field(None, description="Overrides the job's `on_duplicate`.")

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
    stages_refresh = True
    _writer: "Writer"

    def begin(self) -> None:
        from pointsmith_plugins.postgres.writer import Writer

        self.close()
        self._writer = Writer(self.settings, self.job, self.run)
        self._writer.begin(self.checkpoint)
        if self.run.accept_loss:
            self.checkpoint = self._writer.note

    def write(self, records: "Records") -> Iterable[Refusal]:
        refusals = self._writer.write(records)
        self.checkpoint = self._writer.note
        return refusals

    def flush(self) -> None:
        self._writer.flush()
        self.checkpoint = self._writer.note

    def count(self) -> dict[str, int]:
        return self._writer.count()

    def finish(self) -> None:
        self._writer.finish()
        self.checkpoint = self._writer.note

    def abort(self) -> None:
        self.close()

    def close(self) -> None:
        if hasattr(self, "_writer"):
            self._writer.close()
