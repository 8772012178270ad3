"""The health checks and the Prometheus metrics of `serve`, over HTTP."""

import json
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote, urlsplit

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from pointsmith.base.errors import JobError
from pointsmith.service.metrics import JobMetrics
from pointsmith.service.runner import Runner
from pointsmith.service.status import iso_time

Jobs = Callable[[], Mapping[str, Runner]]


@contextmanager
def published(jobs: Jobs, host: str, port: int) -> Iterator[str]:
    """Answers for the length of the block. Gives the address."""
    try:
        server = _Server(jobs, host, port)
    except OSError as error:
        raise JobError(f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port.") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield f"http://{f'[{host}]' if ':' in host else host}:{server.server_port}"
        finally:
            server.shutdown()


class _Server(ThreadingHTTPServer):
    def __init__(self, jobs: Jobs, host: str, port: int) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.jobs = jobs
        self.registry = CollectorRegistry()
        self.registry.register(JobMetrics(jobs))
        ProcessCollector(registry=self.registry)
        super().__init__((host, port), _Handler)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def handle(self) -> None:
        with suppress(OSError):  # A client that hangs up would put a traceback among the JSON lines.
            super().handle()

    def do_GET(self) -> None:
        path, runners = unquote(urlsplit(self.path).path), self.server.jobs()
        if path == "/metrics":
            self._send(HTTPStatus.OK, generate_latest(self.server.registry), CONTENT_TYPE_PLAIN_0_0_4)
        elif path == "/live":
            self._send_json(HTTPStatus.OK, {"status": "ok"})
        elif path == "/health":
            jobs = {name: _health(runners[name]) for name in sorted(runners)}
            healthy = all(job["healthy"] for job in jobs.values())
            self._send_health({"status": "ok" if healthy else "degraded", "jobs": jobs})
        elif runner := runners.get(path.removeprefix("/health/")):
            self._send_health(_health(runner))
        else:
            self._send_json(HTTPStatus.NOT_FOUND, {"error": "The pages are /metrics, /live, /health and /health/JOB."})

    def _send_health(self, page: dict[str, Any]) -> None:
        self._send_json(HTTPStatus.OK if page["status"] == "ok" else HTTPStatus.SERVICE_UNAVAILABLE, page)

    def _send_json(self, status: HTTPStatus, value: object) -> None:
        self._send(status, json.dumps(value).encode() + b"\n", "application/json")

    def _send(self, status: HTTPStatus, body: bytes, content_type: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _health(runner: Runner) -> dict[str, Any]:
    status, success = runner.status(), runner.activity.last_success
    return {
        "status": "ok" if status.healthy else "broken" if "files" in status.problems else "failing",
        **asdict(status),
        "last_success": iso_time(round(success * 1e6)) if success else None,
    }
