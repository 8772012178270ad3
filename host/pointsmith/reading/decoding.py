"""Parses a message's JSON. Every failure is a `Reject` that names the cause, with its line and column."""

import json
import re
from decimal import Decimal
from typing import Any

import ujson

from pointsmith.base.errors import Reject

# ujson reads a bare "-" as 0. Text that merely looks like one costs only the slower parser.
may_have_bare_minus = re.compile(rb"-(?:[\s,\]}]|\Z)").search
_parse_floats = json.JSONDecoder(strict=False).decode
_parse_decimals = json.JSONDecoder(strict=False, parse_float=Decimal).decode
_loads = ujson.loads


def parse_json(payload: bytes, exact: bool = False) -> Any:
    """With `exact`, a number with a fraction or an exponent is a `Decimal`."""
    if not (exact or may_have_bare_minus(payload)):
        try:
            return _loads(payload)
        except ValueError:
            pass  # ujson gives no position: the standard parser finds it.
    if payload[:1] == b"\0" and len(payload) > 5:
        raise Reject(
            "the message starts with a zero byte, as Schema Registry framing does. "
            "If it has that framing, set `schema_registry: true` on the source"
        )
    text = parse_text(payload)
    try:
        return (_parse_decimals if exact else _parse_floats)(text)
    except json.JSONDecodeError as error:
        if not text.strip():
            raise Reject("the message is empty") from None
        near = text[max(error.pos - 20, 0) : error.pos + 20]
        cause = error.msg[0].lower() + error.msg[1:].removesuffix(" at")
        hint = ". It looks like an HTML or XML page" if text.lstrip().startswith("<") else ""
        raise Reject(f"not JSON: {cause} near {near!r}{hint}", line=error.lineno, column=error.colno) from None
    except RecursionError:
        raise Reject("the message is nested too deeply to be parsed, far past limits.depth") from None
    except ValueError:
        raise Reject("the message has an integer with too many digits to be read") from None


def parse_text(payload: bytes) -> str:
    try:
        return payload.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Reject(
            f"the byte 0x{error.object[error.start]:02X} is not UTF-8. For text in another encoding, set "
            "`encoding:` on the source (latin-1, cp1252...)",
            line=error.object.count(b"\n", 0, error.start) + 1,
            column=error.start - error.object.rfind(b"\n", 0, error.start),
        ) from None
