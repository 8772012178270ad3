"""The part of a decoder that is the same for every format in a registry. Alone, it reads JSON Schema's."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any, ClassVar, TypeVar
from urllib.parse import urljoin, urlsplit

from pydantic import Field

from pointsmith.api.decoder import Decoder, Decoding
from pointsmith.api.message import Message
from pointsmith.api.settings import JobContext, Settings
from pointsmith.base.errors import Reject, shorten
from pointsmith.kit.schema_registry.client import Registered, Registry, fetch_schema
from pointsmith.kit.schema_registry.framing import guess_type, key_of, split
from pointsmith.reading.decoding import parse_json
from pointsmith.reading.schemas import failure

Reader = Callable[[bytes], Any]
"""From what follows a message's prefix to its data."""

_MOST_READERS = 1000
_USUAL_URL = "http://localhost:8081"
_BASE_URI = "registry://schemas/"


class RegistrySettings(Settings):
    """A `RegistryDecoder`'s settings inherit it."""

    registry: Registry | None = Field(default=None, description="The schema registry: its URL, or a block.")


R = TypeVar("R", bound=RegistrySettings)


class RegistryDecoder(Decoder[R]):
    """It finds each message's schema by its prefix or header. A subclass gives `schema_type` and `reader`."""

    schema_type: ClassVar[str] = "JSON"
    """The registry's name for the format. Every subclass reads JSON too."""
    host_settings = ("registry",)

    def __init__(self, settings: R, job: JobContext) -> None:
        super().__init__(settings, job)
        if settings.registry:
            parts = urlsplit(settings.registry.url)
            self.fetches_from = re.sub(r"\s", "", parts.netloc.rpartition("@")[2] + parts.path.rstrip("/"))
        self._readers: dict[bytes, Reader] = {}

    @classmethod
    def recognise(cls, message: Message) -> Mapping[str, Any] | None:
        return {"registry": _USUAL_URL} if guess_type(message) == cls.schema_type else None

    def fetch(self, key: str) -> str:
        assert self.settings.registry
        return json.dumps(asdict(fetch_schema(self.settings.registry, key)))

    def decode(self, message: Message, decoding: Decoding) -> Any:
        prefix, data = split(message)
        if not (read := self._readers.get(prefix)):
            if len(self._readers) >= _MOST_READERS:
                self._readers.clear()
            read = self._readers[prefix] = self._reader_of(key_of(prefix), decoding)
        return read(data)

    def reader(self, schema: Registered) -> Reader:
        """In the worker, once for each schema of its `schema_type`."""
        return _json_reader(schema)

    def _reader_of(self, key: str, decoding: Decoding) -> Reader:
        schema, name = Registered(**json.loads(decoding.fetched(key))), f"the schema with the {key.replace('s/', ' ')}"
        if schema.type not in (self.schema_type, "JSON"):
            raise Reject(f"{name} is for {schema.type}. Use the decoder {schema.type.lower()!r} for this topic")
        try:
            return _json_reader(schema) if schema.type == "JSON" else self.reader(schema)
        except MemoryError:
            raise
        except Exception as error:
            raise Reject(f"{name} cannot be used: {shorten(str(error) or repr(error), 300)}") from None


class JsonSchemaSettings(RegistrySettings):
    registry: Registry = Field(description="The schema registry: its URL, or a block.")


class JsonSchemaDecoder(RegistryDecoder[JsonSchemaSettings]):
    pass


def _json_reader(schema: Registered) -> Reader:
    import jsonschema_rs

    root = json.loads(schema.schema)
    base = root.get("$id", _BASE_URI) if isinstance(root, dict) else _BASE_URI

    def retrieve(uri: str) -> Any:
        for name, text in schema.references.items():
            if uri in (name, urljoin(base, name)) or uri.endswith(f"/{name}"):
                return json.loads(text)
        raise LookupError(f"{uri} is not among its references")

    validator = jsonschema_rs.validator_for(root, retriever=retrieve, base_uri=_BASE_URI)

    def read(data: bytes) -> Any:
        if not validator.is_valid(value := parse_json(data)):
            raise failure(validator, value, "its schema in the registry")
        return value

    return read
