"""Basic, bearer and OAuth2 sign-in, as httpx auth flows."""

import math
import threading
import time
from base64 import b64encode
from collections.abc import Generator
from urllib.parse import quote_plus

import httpx
from pydantic import SecretStr

from pointsmith.base.secrets import forget_secret, keep_secret
from pointsmith.kit.http.errors import HttpError, check_status, explained
from pointsmith.kit.http.settings import Auth

Flow = Generator[httpx.Request, httpx.Response, None]

_TOKENS_HIDDEN = 20
"""The latest of each sign-in. An error may quote one that has just been replaced."""
_RENEW_AT = 0.9  # Of a token's life, so that it does not expire on the way.
_grants: dict[tuple[str, str], httpx.Auth] = {}
"""By their settings. They outlast a run, so that `serve` does not ask for a token at every poll."""


def sign_in(auth: Auth | None) -> httpx.Auth | None:
    if auth is None:
        return None
    if auth.type == "basic":
        return _Fixed(_basic(auth.username or "", _reveal(auth.password)))
    if auth.type == "bearer":
        return _Fixed(f"Bearer {_reveal(auth.token).strip()}")
    return _grants.setdefault((auth.model_dump_json(), _reveal(auth.client_secret)), _ClientCredentials(auth))


def _reveal(secret: SecretStr | None) -> str:
    return secret.get_secret_value() if secret else ""


def _basic(username: str, password: str) -> str:
    credentials = b64encode(f"{username}:{password}".encode()).decode()
    keep_secret(credentials)
    return f"Basic {credentials}"


class _Fixed(httpx.Auth):
    def __init__(self, header: str) -> None:
        self._header = header

    def auth_flow(self, request: httpx.Request) -> Flow:
        request.headers["Authorization"] = self._header
        yield request


class _ClientCredentials(httpx.Auth):
    """RFC 6749, section 4.4. A token is renewed shortly before it expires, and when a server refuses it."""

    def __init__(self, auth: Auth) -> None:
        self._auth = auth
        self._lock = threading.Lock()
        self._header = ""
        self._tokens: list[str] = []
        self._renew_at = 0.0

    def sync_auth_flow(self, request: httpx.Request) -> Flow:
        refused = ""
        for _ in range(2):
            with self._lock:
                if self._header == refused or time.monotonic() >= self._renew_at:
                    self._accept((yield self._token_request(request)))
                request.headers["Authorization"] = sent = self._header
            response = yield request
            if response.status_code != httpx.codes.UNAUTHORIZED:
                return
            # Frees the connection: the thread that holds the lock may be waiting for one.
            response.read()
            refused = sent

    def _token_request(self, request: httpx.Request) -> httpx.Request:
        auth = self._auth
        client_id, secret = auth.client_id or "", _reveal(auth.client_secret)
        form = {"grant_type": "client_credentials"} | ({"scope": auth.scope} if auth.scope else {}) | auth.token_params
        headers = {"Accept": "application/json", "User-Agent": request.headers["User-Agent"]}
        if auth.credentials_in == "body":
            form |= {"client_id": client_id, "client_secret": secret}
        else:
            headers["Authorization"] = _basic(quote_plus(client_id), quote_plus(secret))
        timeout = {"timeout": request.extensions["timeout"]}
        return httpx.Request("POST", auth.token_url or "", data=form, headers=headers, extensions=timeout)

    def _accept(self, response: httpx.Response) -> None:
        with explained(response.url):
            check_status(response).read()
        try:
            grant = response.json()
            token, life = grant["access_token"].strip(), float(grant.get("expires_in") or math.inf)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise HttpError(response.url, "the answer holds no OAuth2 access_token. Check `auth.token_url`.") from None
        keep_secret(token)
        self._tokens = [*(each for each in self._tokens if each != token), token]
        if len(self._tokens) > _TOKENS_HIDDEN:
            forget_secret(self._tokens.pop(0))
        self._header = f"Bearer {token}"
        self._renew_at = time.monotonic() + life * _RENEW_AT
