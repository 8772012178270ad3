"""Fills in the URL, headers and payload of a request."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote_plus, urlencode, urlsplit

from pointsmith.kit import Numeral, as_text, exact, to_json
from pointsmith.kit.http import check_url
from pointsmith.kit.placeholders import Scope, Template
from pointsmith_plugins.json_job.http import escaping
from pointsmith_plugins.json_job.http.pools import Pool
from pointsmith_plugins.json_job.http.settings import HttpSettings, templates_in

if TYPE_CHECKING:
    from pointsmith.kit.http import Request

_FORM = "application/x-www-form-urlencoded"
_ESCAPES = {"json": escaping.in_json, _FORM: escaping.in_form, "xml": escaping.in_xml}


class Requests:
    """A source's request, parsed once. Building and using it raise ValueError, with a sentence for the user."""

    def __init__(self, settings: HttpSettings, pool: Pool | None) -> None:
        self._url = settings.url
        self._base = pool.base_url.rstrip("/") if pool else ""
        self._method = settings.method or ("GET" if settings.payload is None else "POST")
        headers = {name.lower(): value for each in (pool, settings) if each for name, value in each.headers.items()}
        if settings.payload is not None:
            is_json = not isinstance(settings.payload, str) or settings.payload.lstrip().startswith(("{", "["))
            headers.setdefault("content-type", "application/json" if is_json else _FORM)
        self._kind = next((kind for kind in _ESCAPES if kind in headers.get("content-type", "").lower()), "")
        self._headers: dict[str, Template] = {name: templates_in(value) for name, value in headers.items()}
        self._payload = templates_in(settings.payload)
        self.templates = [self._url, *self._headers.values(), *_leaves(self._payload)]
        self._check_url()

    def _check_url(self) -> None:
        absolute = self._url.text.lower().startswith(("http://", "https://"))
        if self._base and absolute:
            raise ValueError("with a `pool`, `url` is relative to its base_url, as in /api/status")
        if not self._base and not self._url.uses:
            check_url(self._url.text)
        elif not self._base and not absolute and not self._url.text.startswith("${"):
            raise ValueError("`url` has to start with http:// or https://, unless the source has a `pool`")

    def url(self, scope: Scope) -> str:
        if not self._base:
            return check_url(self._url.render(scope, escaping.in_url))
        path = self._url.render(scope, escaping.in_path)
        return self._base + ("" if path[:1] in "/?" else "/") + path

    def build(self, scope: Scope, params: Mapping[str, Any]) -> "Request":
        """`params` are set in the query, or in the payload if they are named by a pointer."""
        from pointsmith.kit.http import Request

        url, payload = self.url(scope), self._fill(self._payload, scope)
        for name, value in params.items():
            if name.startswith("/"):
                _set_in(payload, name, value)
            else:
                url = _with_parameter(url, name, as_text(value, name))
        headers = {name: value.render(scope, escaping.in_header) for name, value in self._headers.items()}
        return Request(url=url, home=url, method=self._method, headers=headers, body=self._encode(payload))

    def _fill(self, part: Any, scope: Scope) -> Any:
        if isinstance(part, dict):
            return {self._fill(key, scope): self._fill(value, scope) for key, value in part.items()}
        if isinstance(part, list):
            return [self._fill(value, scope) for value in part]
        if part is self._payload and isinstance(part, Template):
            return part.render(scope, _ESCAPES.get(self._kind))
        return part.value(scope) if isinstance(part, Template) else part

    def _encode(self, payload: Any) -> bytes | None:
        if isinstance(payload, dict) and self._kind == _FORM:
            pairs = [(name, one) for name, part in payload.items() for one in (part if type(part) is list else [part])]
            payload = urlencode([(name, _form_value(value)) for name, value in pairs])
        elif isinstance(payload, dict | list):
            payload = to_json(exact(payload))
        return None if payload is None else payload.encode()


def _form_value(value: Any) -> str:
    return "" if value is None else str(value) if isinstance(value, str | Numeral) else to_json(exact(value))


def _leaves(value: Any) -> Iterator[Template]:
    if isinstance(value, Template):
        yield value
    elif isinstance(value, dict | list):
        for part in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _leaves(part)


def _with_parameter(url: str, name: str, value: str) -> str:
    """The other parameters stay byte for byte as they were written."""
    parts = urlsplit(url)
    others = [pair for pair in parts.query.split("&") if pair and unquote_plus(pair.partition("=")[0]) != name]
    return parts._replace(query="&".join([*others, f"{quote(name, safe='[]$')}={quote(value, safe='')}"])).geturl()


def _set_in(payload: dict[str, Any], pointer: str, value: Any) -> None:
    from jsonpointer import JsonPointer

    *parents, key = JsonPointer(pointer).parts
    for parent in parents:
        if not isinstance(payload := payload.setdefault(parent, {}), dict):
            raise ValueError(f"the payload has no object in which to set {pointer}")
    payload[key] = value
