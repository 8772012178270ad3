"""An HTTP server for each port, on a thread of its own. The jobs of one process share it, each with its own path."""

import asyncio
import errno
import logging
import os
import socket
import ssl
import threading
from contextlib import closing, suppress
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPSConnection

from aiohttp import web

from pointsmith import JobError, PointsmithError
from pointsmith_plugins.webhook.connections import Connections
from pointsmith_plugins.webhook.endpoint import SMALL_BODY, Endpoint
from pointsmith_plugins.webhook.requests import NOT_RUNNING, Answer
from pointsmith_plugins.webhook.settings import WebhookSettings

_NAME = "Pointsmith"
_IDLE_SECONDS = 75
"""Longer than the minute for which proxies keep a connection, so that they close it first."""
_STOP_SECONDS = 1
_NOT_FOUND = Answer(404, "no job listens at this path")
_EXTRA_HEADERS = {405: {"Allow": "POST, PUT"}, 503: {"Retry-After": "5"}}

# aiohttp would log a malformed request's text, credentials and all.
_SILENT = logging.Logger("webhook", logging.CRITICAL + 1)

_servers: dict[str, "Server"] = {}
_changing = threading.Lock()


class PortInUse(PointsmithError):
    pass


def attach(endpoint: Endpoint) -> "Server":
    """The first job on a port opens it."""
    with _changing:
        address = endpoint.settings.address
        if address not in _servers:
            _servers[address] = Server(endpoint)
        else:
            _servers[address].add(endpoint)
        return _servers[address]


def detach(endpoint: Endpoint) -> None:
    """Its requests are answered with 503. The last job on a port closes it."""
    with _changing:
        server = _servers[endpoint.settings.address]
        server.remove(endpoint)
        if not server.open_endpoints:
            del _servers[endpoint.settings.address]
            server.close()


def bind(settings: WebhookSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    address = settings.host, settings.port
    try:
        return socket.create_server(address, family=family, backlog=1024, dualstack_ipv6=settings.host == "::")
    except OSError as error:
        start = f"Cannot listen on {settings.address}"
        if error.errno == errno.EADDRINUSE:
            raise PortInUse(
                f"{start}: the port is in use. Choose another `port`. Jobs share one only under the same `serve`, "
                "and with the same `host`."
            ) from None
        cause = os.strerror(error.errno) if error.errno else error
        raise PointsmithError(
            f"{start}: {cause}. `host` must be an address of this machine, and a `port` below 1024 needs privileges."
        ) from None


def is_our_server(settings: WebhookSettings) -> bool:
    """Whether what holds the port is a webhook server, as under `serve`. The question has no credentials."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    connection = HTTPConnection(host, settings.port, timeout=10)
    if settings.tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE  # It is for the name that senders use.
        connection = HTTPSConnection(host, settings.port, timeout=10, context=context)
    with closing(connection), suppress(OSError, HTTPException):
        connection.request("OPTIONS", "/")
        return connection.getresponse().getheader("Server") == _NAME
    return False


class Server:
    def __init__(self, first: Endpoint) -> None:
        settings = first.settings
        self.connections = Connections(settings.tls.context() if settings.tls else None)
        self._listener = bind(settings)
        self._listener.setblocking(False)
        self._endpoints: tuple[Endpoint, ...] = ()
        """Closed ones too: a sender tries again after a 503, but may give up at a 404."""
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop, self._stop = self._runner.get_loop(), asyncio.Event()
        self.add(first)
        self._thread = threading.Thread(target=self._run, name=f"webhooks on {settings.address}", daemon=True)
        self._thread.start()

    @property
    def open_endpoints(self) -> list[Endpoint]:
        return [each for each in self._endpoints if not each.is_closed]

    def add(self, new: Endpoint) -> None:
        for other in self.open_endpoints:
            start = f"The job {other.job_name!r} listens at {other.settings.url}"
            if new.prefix.startswith(other.prefix) or other.prefix.startswith(new.prefix):
                raise JobError(f"{start}, which overlaps {new.settings.path}. Give each job a `path` of its own.")
            if _certificate(new.settings) != _certificate(other.settings):
                raise JobError(f"{start}, with other `tls` settings. Jobs that share a port need the same.")
        new.loop = self._loop
        self._endpoints = (
            new,
            *(each for each in self._endpoints if not each.is_closed or each.job_name != new.job_name),
        )

    def remove(self, endpoint: Endpoint) -> None:
        async def close() -> None:
            endpoint.close()

        asyncio.run_coroutine_threadsafe(close(), self._loop).result()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def _run(self) -> None:
        with self._runner, self._listener:
            self._runner.run(self._serve())

    async def _serve(self) -> None:
        http = _Http(self)
        accepting = asyncio.create_task(self.connections.accept(self._listener, http))
        await self._stop.wait()
        accepting.cancel()
        with suppress(asyncio.CancelledError):
            await accepting
        self._listener.close()
        http.pre_shutdown()
        await http.shutdown(_STOP_SECONDS)

    async def handle(self, incoming: web.BaseRequest) -> web.Response:
        path, protocol = incoming.path + "/", incoming.protocol
        # The newest comes first, so a job wins over a closed one whose path it overlaps.
        endpoint = next((each for each in self._endpoints if path.startswith(each.prefix)), None)
        if endpoint is None:
            answer = _NOT_FOUND
        elif endpoint.is_closed:
            answer = NOT_RUNNING
        elif incoming.method == "OPTIONS":
            answer = Answer(204)
        else:
            answer = await endpoint.handle(incoming, partial(self.connections.waits_for_job, protocol))
            self.connections.waits_for_sender(protocol)
        response = _response(answer, endpoint)
        if self.connections.is_full or not incoming.content.is_eof():
            response.force_close()
        return response


class _Http(web.Server):
    def __init__(self, server: Server) -> None:
        super().__init__(
            server.handle,
            logger=_SILENT,
            access_log=None,
            auto_decompress=False,  # A signature is over the bytes as they were sent.
            keepalive_timeout=_IDLE_SECONDS,
            read_bufsize=SMALL_BODY,
        )
        self._forget = server.connections.forget

    def connection_lost(self, handler: web.RequestHandler, exc: BaseException | None = None) -> None:
        super().connection_lost(handler, exc)
        self._forget(handler)


def _response(answer: Answer, endpoint: Endpoint | None) -> web.Response:
    headers = {"Server": _NAME, **_EXTRA_HEADERS.get(answer.status, {})}
    if answer.status == 401 and endpoint:
        # Some clients send a password only when they are asked for it.
        headers["WWW-Authenticate"] = 'Basic realm="webhook", charset="UTF-8"' if endpoint.settings.basic else "Bearer"
    text = f"{answer.reason[0].upper()}{answer.reason[1:]}.\n" if answer.reason else None
    return web.Response(status=answer.status, headers=headers, text=text)


def _certificate(settings: WebhookSettings) -> str | None:
    """Jobs name their files from their own folders."""
    return os.path.realpath(settings.tls.cert_file) if settings.tls else None
