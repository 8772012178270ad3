"""A real HTTP server on loopback that answers as a test tells it to, and notes what it was asked."""

import json
import ssl
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Asked:
    method: str
    target: str
    """The path and query, as they were sent."""
    headers: Message
    body: bytes
    client_certificate: dict | None

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query, keep_blank_values=True))


@dataclass
class Reply:
    body: object = b""
    """Bytes, text, or anything else as JSON."""
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut_at: int | None = None
    """Hangs up after this many bytes of the body."""


class WebServer(ThreadingHTTPServer):
    """`routes` maps a path, or "*", to a Reply, a body, or a function from Asked to either."""

    def __init__(self, routes, tls):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.routes = routes
        self.asked = []
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    @property
    def targets(self):
        return [asked.target for asked in self.asked]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):  # Clients that hang up, or fail the handshake, are part of the tests.
            super().handle()

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        certificate = self.connection.getpeercert() if isinstance(self.connection, ssl.SSLSocket) else None
        asked = Asked(self.command, self.path, self.headers, body, certificate)
        self.server.asked.append(asked)
        routes = self.server.routes
        reply = routes.get(asked.path, routes.get("*", Reply(status=404)))
        reply = reply(asked) if callable(reply) else reply
        self._send(reply if isinstance(reply, Reply) else Reply(reply))

    do_POST = do_PUT = do_HEAD = do_GET

    def _send(self, reply):
        body = reply.body
        if not isinstance(body, bytes):
            body = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(reply.status)
        for name, value in ({"Content-Length": len(body)} | reply.headers).items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body[: reply.cut_at])
        self.close_connection = reply.cut_at is not None

    def log_message(self, *arguments):
        pass


def in_turn(*replies):
    """A route that gives each reply once, and then keeps to the last."""
    waiting = list(replies)
    return lambda asked: waiting.pop(0) if len(waiting) > 1 else waiting[0]


@contextmanager
def web_server(routes=None, tls=None):
    """`tls` is a server's SSLContext."""
    with WebServer(routes or {}, tls) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
