"""Lets in only the page's own requests. Every request passes here first, the websocket and static files too."""

import hmac
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qs

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import HTMLResponse, PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

MAY_CHANGE = "pointsmith.may_change"
"""In a request's scope: whether it came with the owner's token."""

_HEADERS = {
    # Vue compiles its templates in the browser, which takes eval. Nothing may come from, or go to, anywhere else.
    "content-security-policy": "default-src 'self' data:; script-src 'self' 'unsafe-inline' 'unsafe-eval'; "
    "style-src 'self' 'unsafe-inline'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}
_EXPIRED = Path(__file__).parent / "static" / "expired.html"


@dataclass(frozen=True)
class Tokens:
    owner: str = field(default_factory=lambda: secrets.token_hex(24))
    viewer: str = field(default_factory=lambda: secrets.token_hex(24))


class Guard:
    """The page is at `/?token=T`, and all that it loads is under `/T/`. A viewer's page never holds the owner's token.

    A cookie would not do: a browser sends it to every other port of this machine too.
    """

    def __init__(self, app: ASGIApp, tokens: Tokens, port: int) -> None:
        self._app = app
        self._tokens = tokens
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        token = self._token_of(scope)
        if refusal := self._refusal(scope, token):
            answer = refusal if scope["type"] == "http" else WebSocketClose(1008)
            return await answer(scope, receive, send_with_headers)
        scope = {**scope, "root_path": f"/{token}", MAY_CHANGE: token == self._tokens.owner}
        if scope["path"] == "/":
            scope |= {"path": f"/{token}/", "raw_path": f"/{token}/".encode()}
        return await self._app(scope, receive, send_with_headers)

    def _token_of(self, scope: Scope) -> str | None:
        if scope["path"] == "/":
            given = parse_qs(scope["query_string"].decode("latin-1")).get("token", [""])[0]
        else:
            given = scope["path"].removeprefix("/").partition("/")[0]
        known = self._tokens.owner, self._tokens.viewer
        return next(
            (each for each in known if hmac.compare_digest(given.encode(errors="replace"), each.encode())), None
        )

    def _refusal(self, scope: Scope, token: str | None) -> ASGIApp | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host"), headers.get("origin")
        if host not in self._hosts:
            return PlainTextResponse("The playground answers only to 127.0.0.1 and localhost, on its own port.", 403)
        if origin != f"http://{host}" and (origin is not None or scope["type"] == "websocket"):
            return PlainTextResponse("The playground answers only its own page.", 403)
        if token is None:
            # A page from before a restart asks this. On a 403 NiceGUI would reload it, and its texts would be gone.
            status = 410 if "nicegui-check" in headers else 403
            return HTMLResponse(_EXPIRED.read_text(), status, {"cache-control": "no-store"})
        return None
