"""Avro: a bare value with a local schema, a value whose schema is in a registry, or a container file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from pointsmith import Decoding, JobContext, JobError, JobPath, Message, Reject, Several
from pointsmith.kit import read_bytes, require, shorten
from pointsmith.kit.schema_registry import Reader, Registered, RegistryDecoder, RegistrySettings
from pointsmith_plugins.avro.container import MAGIC, read_container
from pointsmith_plugins.avro.values import ValueReader, check_logical_types


class AvroSettings(RegistrySettings):
    schema_file: JobPath | None = Field(
        default=None, alias="schema", description="The .avsc file that the messages were written with."
    )
    references: list[JobPath] = Field(
        default=[], description="The .avsc files of the named types that `schema` uses, each after those that it needs."
    )

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.schema_file and self.registry:
            raise ValueError("give `schema` or `registry`, and not both")
        if self.references and not self.schema_file:
            raise ValueError("`references` goes with `schema`")
        return self


class AvroDecoder(RegistryDecoder[AvroSettings]):
    schema_type = "AVRO"
    _local: ValueReader | None = None

    def __init__(self, settings: AvroSettings, job: JobContext) -> None:
        super().__init__(settings, job)
        require("fastavro", "avro")
        self.files = [*settings.references, settings.schema_file] if settings.schema_file else []
        self._schemas = list(map(_read_schema, self.files))
        try:
            if self._schemas:
                ValueReader(self._schemas)
        except Reject as error:
            raise JobError(f"{settings.schema_file} is not an Avro schema: {error.reason}.") from None
        for path, schema in zip(self.files, self._schemas, strict=True):
            try:
                check_logical_types(schema)
            except Reject as error:
                raise JobError(f"{path}: {error.reason}.") from None

    @classmethod
    def recognise(cls, message: Message) -> Mapping[str, Any] | None:
        return {} if message.payload.startswith(MAGIC) else super().recognise(message)

    def load(self) -> None:
        require("fastavro", "avro")
        self._local = ValueReader(self._schemas) if self._schemas else None

    def decode(self, message: Message, decoding: Decoding) -> Any:
        if message.payload.startswith(MAGIC):
            return Several(read_container(message.payload, self.job.limits))
        if self.fetches_from:
            return super().decode(message, decoding)
        if not self._local:
            raise Reject("the message is no Avro container file, so the decoder needs a `schema` or a `registry`")
        try:
            return self._local.whole(message.payload)
        except Reject as error:
            if message.payload.startswith(b"\0\0"):
                advice = "It starts as a Schema Registry prefix does: give `registry` in place of `schema`"
                raise Reject(f"{error.reason}. {advice}") from None
            raise

    def reader(self, schema: Registered) -> Reader:
        return ValueReader([json.loads(text) for text in (*schema.references.values(), schema.schema)]).whole


def _read_schema(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path))
    except OSError as error:
        raise JobError(f"Cannot read the schema {path}: {error.strerror}.") from error
    except json.JSONDecodeError as error:
        raise JobError(f"{path}:{error.lineno}:{error.colno}: the schema is not JSON: {error.msg}.") from error
    except UnicodeDecodeError as error:
        raise JobError(f"The schema {path} is not UTF-8 text ({shorten(str(error))}). Save it as UTF-8.") from error
