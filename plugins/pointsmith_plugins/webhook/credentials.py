"""Checks a request's credentials, in constant time, and leaves them out of what goes on to the job."""

import hmac
import re
from base64 import b64encode
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import quote

from pointsmith.kit import encodable, is_secret_name
from pointsmith_plugins.webhook.requests import Refused
from pointsmith_plugins.webhook.settings import WebhookSettings

_REPEATS_QUERY = re.compile(r"^referer$|[-_](uri|url)$|original-path$")
_TRANSPORT = {"accept", "accept-encoding", "connection", "expect", "host", "keep-alive"}
_TRANSPORT |= {"content-encoding", "content-length", "transfer-encoding"}
_SHORTEST_SECRET = 6
"""A shorter one would be found in harmless values by chance."""


class Credentials:
    def __init__(self, settings: WebhookSettings) -> None:
        self._settings = settings
        self._token = settings.token.get_secret_value() if settings.token else ""
        self._hmac_key = settings.hmac.secret.get_secret_value() if settings.hmac else ""
        self._basic = password = ""
        if basic := settings.basic:
            password = basic.password.get_secret_value()
            self._basic = b64encode(_as_bytes(f"{basic.username}:{password}")).decode()
        secrets = [
            each for each in (self._token, self._hmac_key, self._basic, password) if len(each) >= _SHORTEST_SECRET
        ]
        spellings = {spelling for each in secrets for spelling in (each, quote(_as_bytes(each), safe=""))}
        self._find_secret = re.compile("|".join(map(re.escape, spellings)) or "(?!)").search
        own = settings.token_header, settings.token_query, settings.hmac and settings.hmac.header
        self._own_names = {name.lower() for name in own if name}
        self._is_open = not (settings.token or settings.basic or settings.hmac)
        self._is_secret_name = lru_cache(256)(self._looks_secret)

    def check_head(self, headers: Mapping[str, str], query: Mapping[str, str]) -> None:
        """All that can be checked before the body is read."""
        settings = self._settings
        if self._is_open and "Origin" in headers:
            # Any page in a browser on this machine could otherwise post to the loopback address.
            raise Refused(403, "a web page may post only to a job with a sign-in")
        if self._basic and not _same(_authorization(headers, "basic"), self._basic):
            raise Refused(401, "the user or the password is missing or wrong")
        if self._token:
            if settings.token_query:
                given = query.get(settings.token_query, "")
            elif settings.token_header:
                given = headers.get(settings.token_header, "")
            else:
                given = _authorization(headers, "bearer")
            if not _same(given, self._token):
                raise Refused(401, "the token is missing or wrong")
        if settings.hmac and settings.hmac.header not in headers:
            raise Refused(401, "the signature is missing")

    def check_signature(self, headers: Mapping[str, str], body: bytes) -> None:
        if signing := self._settings.hmac:
            given = headers[signing.header].removeprefix(f"{signing.algorithm}=")
            digest = hmac.digest(_as_bytes(self._hmac_key), body, signing.algorithm)
            if not _same(given.lower(), digest.hex()) | _same(given, b64encode(digest).decode()):
                raise Refused(401, "the signature is wrong")

    def safe_headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        """By their names in lower case, since proxies change it. One that is repeated is joined with commas."""
        safe: dict[str, str] = {}
        for name, value in headers.items():
            if (name := name.lower()) not in _TRANSPORT and self._is_safe(name, value, in_url=False):
                safe[name] = f"{safe[name]}, {encodable(value)}" if name in safe else encodable(value)
        return safe

    def safe_query(self, query: Mapping[str, str]) -> dict[str, str]:
        return {
            encodable(name): encodable(value)
            for name, value in query.items()
            if self._is_safe(name.lower(), value, in_url=True) and not self._find_secret(name)
        }

    def _is_safe(self, name: str, value: str, *, in_url: bool) -> bool:
        return not (self._is_secret_name(name, in_url) or self._find_secret(value))

    def _looks_secret(self, name: str, in_url: bool) -> bool:
        # Senders and proxies add credentials of their own, as The Things Stack does in X-Downlink-Apikey.
        return name in self._own_names or is_secret_name(name, in_url=in_url) or bool(_REPEATS_QUERY.search(name))


def _authorization(headers: Mapping[str, str], scheme: str) -> str:
    given_scheme, _, value = headers.get("Authorization", "").partition(" ")
    return value.strip() if given_scheme.lower() == scheme else ""


def _same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(_as_bytes(given), _as_bytes(wanted))


def _as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
