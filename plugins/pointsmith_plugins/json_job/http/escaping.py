"""Keeps a placeholder's value text, wherever in a request it is placed."""

import json
import re
from urllib.parse import quote
from xml.sax.saxutils import escape

from pointsmith.kit import shorten
from pointsmith.kit.placeholders import Value

_BEFORE_HOST = re.compile(r"https?://[^/?#]*", re.I)
_HOST = re.compile(r"[\w.:\[\]-]+")
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")


def in_url(value: Value) -> str:
    """An item that opens the URL is an address, and one before the path is a host. Any other is percent-encoded."""
    if not value.before:
        return value
    if _BEFORE_HOST.fullmatch(value.before):
        if not _HOST.fullmatch(value):
            raise ValueError(f"{shorten(repr(value))} is placed in the URL's host, but is no host name")
        return value
    return in_path(value)


def in_path(value: Value) -> str:
    if value in (".", "..") and "?" not in value.before:
        raise ValueError(f"{value!r} cannot be placed in a URL's path, where it would name another folder")
    # The slashes of a time pattern are the author's own.
    return value if value.encoded else quote(value, safe="" if "ITEM" in value.uses else "/:")


def in_form(value: Value) -> str:
    return value if value.encoded else quote(value, safe="")


def in_json(value: Value) -> str:
    """Between quotes it is part of that string. Elsewhere it is one number or one string."""
    quoted = json.dumps(value, ensure_ascii=False)
    if '"' in _JSON_STRING.sub("", value.before):
        return quoted[1:-1]
    return value if _JSON_NUMBER.fullmatch(value) else quoted


def in_xml(value: Value) -> str:
    return escape(value, {'"': "&quot;", "'": "&apos;"})


def in_header(value: Value) -> str:
    if not value.isprintable():
        raise ValueError(f"{shorten(repr(value))} cannot be placed in a header: it holds a control character")
    return value
