"""Reads Avro values as JSON-like data, with every digit of their logical types."""

from collections.abc import Callable, Sequence
from datetime import date, timedelta
from decimal import Decimal
from io import BytesIO
from struct import unpack
from typing import Any
from uuid import UUID

from pointsmith import Reject
from pointsmith.kit import shorten
from pointsmith.kit.binary import base64_text, float32, time_text

_OURS = "pointsmith-"
"""fastavro has one table of logical types for the process, so schemas are rewritten to name entries of our own."""
_PLAIN = {"bytes": "base64", "fixed": "base64", "float": "shortest"}
_TYPES = {"int", "long", "float", "bytes", "fixed", "enum", "array", "map", "record", "error"}
"""Those whose definition says more than their name."""
_UNITS = {"millis": 3, "micros": 6, "nanos": 9}
_SIZES: dict[Any, int] = {"uuid": 16, "duration": 12}
_MOST_SCALE = 1000
_SCALE_NEEDED = f"a scale from 0 to {_MOST_SCALE}, written with no quotes or decimal point"

_Convert = Callable[[Any, Any, Any], Any]
"""Takes the value, the writer's schema and the reader's."""


def _decimal(data: bytes, schema: Any, _: Any) -> Decimal:
    return Decimal(f"{int.from_bytes(data, signed=True)}E-{schema.get('scale', 0)}")  # No context rounds it.


def _time_of_day(count: int, digits: int) -> str:
    if not 0 <= count < 86_400 * 10**digits:
        raise ValueError(f"{count} is no time of day")
    return time_text(count, digits, "").partition("T")[2]


def _timestamp(digits: int, zone: str) -> _Convert:
    return lambda count, _, __: time_text(count, digits, zone)


_CONVERSIONS: dict[tuple[str, str], _Convert] = {
    ("bytes", "base64"): lambda data, _, __: base64_text(data),
    ("fixed", "base64"): lambda data, _, __: base64_text(data),
    ("float", "shortest"): lambda number, _, __: float32(number),
    ("bytes", "decimal"): _decimal,
    ("fixed", "decimal"): _decimal,
    ("fixed", "uuid"): lambda data, _, __: str(UUID(bytes=data)),
    ("fixed", "duration"): lambda data, _, __: dict(
        zip(("months", "days", "milliseconds"), unpack("<III", data), strict=True)
    ),
    ("int", "date"): lambda days, _, __: (date(1970, 1, 1) + timedelta(days)).isoformat(),
    ("int", "time-millis"): lambda count, _, __: _time_of_day(count, 3),
    ("long", "time-micros"): lambda count, _, __: _time_of_day(count, 6),
    **{("long", f"timestamp-{unit}"): _timestamp(digits, "Z") for unit, digits in _UNITS.items()},
    **{("long", f"local-timestamp-{unit}"): _timestamp(digits, "") for unit, digits in _UNITS.items()},
}
_DECLARED = [("string", "uuid"), *(pair for pair in _CONVERSIONS if pair[1] not in _PLAIN.values())]
"""The logical types of the specification, each with a type that it goes with."""


class ValueReader:
    def __init__(self, schemas: Sequence[Any]) -> None:
        """The last is the values' own, and those before it define the names that it uses. Raises `Reject`."""
        import fastavro
        from fastavro.read import LOGICAL_READERS

        LOGICAL_READERS.update({f"{kind}-{_OURS}{name}": each for (kind, name), each in _CONVERSIONS.items()})
        self._read: Any = fastavro.schemaless_reader
        defined: dict[str, Any] = {}
        try:
            *others, own = (_rewritten(schema) for schema in schemas)
            for schema in others:
                fastavro.parse_schema(schema, defined)
            # fastavro would parse a schema again for each value, unless it is a record.
            holder = {"type": "record", "name": "pointsmith_value", "fields": [{"name": "value", "type": own}]}
            self._schema = fastavro.parse_schema(holder, defined)
        except fastavro.schema.UnknownType as error:
            raise Reject(f"the type {shorten(str(error))} is not defined") from None
        except (fastavro.schema.SchemaParseException, ValueError) as error:
            raise Reject(shorten(str(error), 200)) from None
        except KeyError as error:
            raise Reject(f"a type or a field lacks its {error}") from None
        except (TypeError, AttributeError):
            raise Reject("a type or a field is not written as a name, a list or an object") from None

    def next(self, stream: BytesIO) -> Any:
        try:
            return self._read(stream, self._schema)["value"]
        except (EOFError, StopIteration):
            raise Reject("the Avro data is cut short, or was written with another schema") from None
        except (ValueError, LookupError, OverflowError, RecursionError) as error:
            raise Reject(f"the data does not fit its Avro schema ({shorten(str(error), 200)})") from None

    def whole(self, data: bytes) -> Any:
        stream = BytesIO(data)
        value = self.next(stream)
        if extra := len(data) - stream.tell():
            raise Reject(f"the Avro value ends {extra:,} bytes before the message. Was it written with another schema?")
        return value


def check_logical_types(schema: Any, where: str = "the schema") -> None:
    """For a local schema that `ValueReader` takes. Its author can mend a wrongly declared type. Raises `Reject`."""
    if isinstance(schema, list):
        for each in schema:
            check_logical_types(each, where)
    elif isinstance(schema, dict):
        kind, logical = schema.get("type"), schema.get("logicalType")
        kinds = [each for each, name in _DECLARED if name == logical]
        if kinds and kind not in kinds:
            raise Reject(f"in {where}, the logical type {logical} goes with the type {' or '.join(kinds)}")
        if kinds and kind != "string" and not _is_known(schema):
            needs = f"a size of {_SIZES[logical]}" if logical in _SIZES else _SCALE_NEEDED
            raise Reject(f"in {where}, the logical type {logical} needs {needs}")
        for part in "type", "items", "values":
            check_logical_types(schema.get(part), where)
        for field in schema.get("fields", ()):
            check_logical_types(field["type"], f"the field {field['name']!r}")


def _rewritten(schema: Any) -> Any:
    if isinstance(schema, list):
        return list(map(_rewritten, schema))
    if not isinstance(schema, dict):
        return {"type": schema, "logicalType": _OURS + _PLAIN[schema]} if schema in ("bytes", "float") else schema
    if not isinstance(kind := schema["type"], str) or kind not in _TYPES:
        return _rewritten(kind)
    new = {name: value for name, value in schema.items() if name != "logicalType"}
    if logical := schema["logicalType"] if _is_known(schema) else _PLAIN.get(kind):
        new["logicalType"] = _OURS + logical
    for part in new.keys() & {"items", "values"}:
        new[part] = _rewritten(new[part])
    if "fields" in new:  # Defaults are for readers of other schemas, and many in use are not valid.
        new["fields"] = [{"name": field["name"], "type": _rewritten(field["type"])} for field in new["fields"]]
    return new


def _is_known(schema: dict[str, Any]) -> bool:
    """A logical type that is unknown or wrongly declared is read as its plain type, as the specification asks."""
    logical, scale = schema.get("logicalType"), schema.get("scale", 0)
    if logical == "decimal" and not (type(scale) is int and 0 <= scale <= _MOST_SCALE):
        return False
    size = _SIZES.get(str(logical), schema.get("size"))
    return (schema["type"], logical) in _CONVERSIONS and size == schema.get("size")
