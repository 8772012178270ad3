"""Protobuf: messages of one type from a local descriptor, or of the types that their prefixes name in a registry."""

from typing import Any, Self

from pydantic import Field, model_validator

from pointsmith import Decoding, JobContext, JobError, JobPath, Message
from pointsmith.kit import read_bytes, require
from pointsmith.kit.schema_registry import Reader, Registered, RegistryDecoder, RegistrySettings, message_path

_FIRST_TAG = 8
"""No field has the number 0, so no message starts with a lower byte."""
_PREFIX_SIZE = 5


class ProtobufSettings(RegistrySettings):
    descriptor: JobPath | None = Field(
        default=None, description="The file that `protoc --include_imports --descriptor_set_out=FILE` writes."
    )
    message: str | None = Field(
        default=None, description="With `descriptor`: the messages' type, such as acme.Reading. Default: the only one."
    )

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.descriptor) == bool(self.registry):
            raise ValueError("give either `descriptor` or `registry`")
        if self.message and self.registry:
            raise ValueError("with a `registry`, each message names its own type, so leave out `message`")
        return self


class ProtobufDecoder(RegistryDecoder[ProtobufSettings]):
    schema_type = "PROTOBUF"
    _local: Reader

    def __init__(self, settings: ProtobufSettings, job: JobContext) -> None:
        super().__init__(settings, job)
        require("google.protobuf", "protobuf")
        if path := settings.descriptor:
            self.files = [path]
            try:
                self._descriptor = read_bytes(path)
            except OSError as error:
                raise JobError(f"Cannot read the descriptor {path}: {error.strerror}.") from error
            self._local_reader()

    def load(self) -> None:
        require("pointsmith_plugins.protobuf.descriptors", "protobuf")
        if self.settings.descriptor:
            self._local = self._local_reader()

    def decode(self, message: Message, decoding: Decoding) -> Any:
        if self.fetches_from:
            return super().decode(message, decoding)
        data = message.payload
        if data.startswith(b"\0\0") and len(data) > _PREFIX_SIZE:
            data = message_path(data[_PREFIX_SIZE:])[1]
        elif data and data[0] < _FIRST_TAG:  # What `schema_registry: true` leaves of the prefix.
            data = message_path(data)[1]
        return self._local(data)

    def reader(self, schema: Registered) -> Reader:
        from pointsmith_plugins.protobuf.descriptors import registered_reader

        return registered_reader(schema)

    def _local_reader(self) -> Reader:
        from pointsmith_plugins.protobuf.descriptors import local_reader

        return local_reader(self._descriptor, self.settings.message, str(self.settings.descriptor))
