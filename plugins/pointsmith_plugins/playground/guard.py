"""Lets in only the page's own requests. Every request passes here first, the websocket and static files too."""

import hmac
from urllib.parse import parse_qs

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

_HEADERS = {
    # Vue compiles its templates in the browser, which takes eval. Nothing may come from, or go to, anywhere else.
    "content-security-policy": "default-src 'self' data:; script-src 'self' 'unsafe-inline' 'unsafe-eval'; "
    "style-src 'self' 'unsafe-inline'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


class Guard:
    """The page is at `/?token=T`, and all that it loads is under `/T/`, where `app` is mounted.

    A cookie would not do: a browser sends it to every other port of this machine too.
    """

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app = app
        self._token = token
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if scope["type"] != "lifespan" and (refusal := self._refusal(scope)):
            answer = PlainTextResponse(refusal, 403) if scope["type"] == "http" else WebSocketClose(1008)
            return await answer(scope, receive, send_with_headers)
        if scope.get("path") == "/":
            scope = {**scope, "path": f"/{self._token}/", "raw_path": f"/{self._token}/".encode()}
        return await self._app(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host"), headers.get("origin")
        if host not in self._hosts:
            return "The playground answers only to 127.0.0.1 and localhost, on its own port."
        if origin != f"http://{host}" and (origin is not None or scope["type"] == "websocket"):
            return "The playground answers only its own page."
        if scope["path"] == "/":
            given = parse_qs(scope["query_string"].decode("latin-1")).get("token", [""])[0]
        else:
            given = scope["path"].removeprefix("/").partition("/")[0]
        if not hmac.compare_digest(given.encode(errors="replace"), self._token.encode()):
            return "Open the URL that `pointsmith playground` printed, with its token. Each start has a new one."
        return None
