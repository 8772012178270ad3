"""From a URL to a job's `source` block, which names its secrets and does not hold them."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any
from urllib.parse import unquote

from pointsmith.api.source import Source, SourceUrl
from pointsmith.base.errors import JobError
from pointsmith.base.secrets import is_secret_name, keep_secret
from pointsmith.reading.references import ESCAPE, REFERENCE
from pointsmith.registry.loading import registry

# A password may hold a `?`, but an `@` after HOST? or HOST:PORT? belongs to the query.
_USER = r"(?![^/:@]*(?::\d+)?\?)(?P<user>[^/]*)@"
_URL = re.compile(rf"(?P<scheme>[a-zA-Z][\w+.-]*)://(?:{_USER})?(?P<address>[^/?]*)(?P<rest>.*)", re.DOTALL)
_ADDRESS = re.compile(r"(\[[\da-fA-F:.]+\]|[\w.-]+)(:\d{1,5})?")
_PARAMETER = re.compile(r"(?<=[?&])([\w.-]+)=([^&#]+)")


@dataclass(frozen=True)
class SourceBlocks:
    source_class: type[Source[Any]]
    for_sampling: dict[str, Any]
    for_job: dict[str, Any]
    variables: dict[str, str]
    """The environment variables that the job needs, with what each is to hold."""


def is_url(text: str) -> bool:
    return bool(_URL.match(text))


def source_blocks(text: str, job: str, settings: Mapping[str, str]) -> SourceBlocks:
    """`settings` are further ones, by paths such as `tls.ca_file`."""
    url, secrets = _parse(text), _Secrets(job)
    safe = replace(url, rest=_PARAMETER.sub(secrets.parameter, url.rest))
    if url.password:
        safe = replace(safe, password=secrets.reference("password", url.password, "the password"))
    elif url.username:  # Many servers take a token there.
        safe = replace(safe, username=secrets.reference("username", url.username, "the user name"))
    for name in registry().names("sources"):
        try:
            source_class: type[Source[Any]] = registry().get("sources", name)
        except JobError:  # A plugin that does not load has no say.
            continue
        if (sampling := source_class.settings_from_url(url, sampling=True)) is None:
            continue
        lasting = source_class.settings_from_url(safe, sampling=False) or {}
        for path, value in settings.items():
            value = os.path.abspath(os.path.expanduser(value)) if path.endswith("_file") else value
            is_secret = _is_secret(path.split(".", 1)[-1])
            _set(sampling, path, _as_setting(value))
            _set(lasting, path, secrets.reference(path, value, path) if is_secret else _as_setting(value))
        return SourceBlocks(source_class, {"type": name, **sampling}, {"type": name, **lasting}, secrets.variables)
    raise JobError(f"No source reads {url.scheme}:// addresses. Built in are mqtt(s), ws(s), kafka and http(s).")


def _parse(text: str) -> SourceUrl:
    match = _URL.fullmatch(text)
    if not match or not all(map(_ADDRESS.fullmatch, match["address"].split(","))):
        # The text is not shown: what makes it wrong may be a part of its password.
        raise JobError(
            "The URL has no valid host and port. Write SCHEME://USER:PASSWORD@HOST:PORT/PATH, where only the scheme "
            "and the host are needed. In a password, write / as %2F."
        )
    username, _, password = (_as_setting(unquote(part)) for part in (match["user"] or "").partition(":"))
    scheme = match["scheme"].lower()
    return SourceUrl(scheme=scheme, address=match["address"], rest=match["rest"], username=username, password=password)


def _is_reference(text: str) -> bool:
    return text != ESCAPE and bool(REFERENCE.fullmatch(text))


def _as_setting(text: str) -> str:
    return text if _is_reference(text) else text.replace("${", ESCAPE)


def _is_secret(name: str) -> bool:
    """A setting that says where a secret is holds none."""
    return is_secret_name(name, in_url=True) and not re.search(r"[_.](file|url|location)$", name)


def _set(block: dict[str, Any], path: str, value: str) -> None:
    """librdkafka's properties have dots in their own names, so there are two levels at most."""
    *outer, name = path.split(".", 1)
    holder = reduce(lambda holder, key: holder.setdefault(key, {}), outer, block)
    if not isinstance(holder, dict):
        raise JobError(f"--set {path}: {outer[0]} is not a block of settings.")
    holder[name] = value


class _Secrets:
    def __init__(self, job: str) -> None:
        self._job = job
        self.variables: dict[str, str] = {}

    def reference(self, name: str, secret: str, what: str) -> str:
        if _is_reference(secret):
            return secret
        keep_secret(secret)
        variable = re.sub(r"^(?=\d)|\W+", "_", f"{self._job}_{name}".upper(), flags=re.ASCII)
        self.variables[variable] = what
        return f"${{ENV.{variable}}}"

    def parameter(self, match: re.Match[str]) -> str:
        name, value = match.groups()
        return f"{name}={self.reference(name, value, f'the parameter {name}')}" if _is_secret(name) else match[0]
