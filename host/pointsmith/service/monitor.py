"""What `serve` knows of its jobs, as Prometheus metrics and a health check, over HTTP."""

import json
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote, urlsplit

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from pointsmith.base.errors import JobError
from pointsmith.base.secrets import redact
from pointsmith.base.times import iso, to_datetime
from pointsmith.engine.report import KINDS

RESULTS = ("ok", "rejects", "failed", "stopped")
STEADY_SECONDS = 60


@dataclass
class JobStatus:
    """Written by the job's thread. No key is ever added to its dicts, so that others can read them."""

    state: str = "waiting"
    """waiting, running, or off."""
    error: str | None = None
    """Why the last run failed."""
    runs: dict[str, int] = field(default_factory=lambda: dict.fromkeys(RESULTS, 0))
    records: dict[str, int] = field(default_factory=lambda: dict.fromkeys(KINDS, 0))
    messages: int = 0
    rejects: int = 0
    overruns: int = 0
    last_seconds: float | None = None
    last_success: float | None = None
    """Like `next_run`, in seconds since 1970."""
    next_run: float | None = None
    listening_since: float | None = None

    @property
    def failure(self) -> str | None:
        """A restarted listener that gets no messages shows that it is well by staying up."""
        since = self.listening_since
        return None if since and time.time() - since > STEADY_SECONDS else self.error

    def succeeded(self) -> None:
        self.error, self.last_success = None, time.time()


class Monitor:
    """The service replaces its two dicts whole, so that a request sees either the old or the new."""

    def __init__(self) -> None:
        self.jobs: dict[str, JobStatus] = {}
        self.broken: dict[str, str] = {}
        """Why a job's files cannot be loaded, by its name."""

    def collect(self) -> Iterator[Metric]:
        jobs, broken = self.jobs, self.broken
        for name, label, meaning in (("runs", "result", "Runs that ended."), ("records", "kind", "Records committed.")):
            by_label = CounterMetricFamily(f"pointsmith_{name}", meaning, labels=["name", label])
            for job, status in jobs.items():
                for value, count in getattr(status, name).items():
                    by_label.add_metric([job, value], count)
            yield by_label

        def family(kind: Any, name: str, meaning: str, values: dict[str, Any]) -> Metric:
            metric = kind(f"pointsmith_{name}", meaning, labels=["name"])
            for job, value in values.items():
                if value is not None:
                    metric.add_metric([job], float(value))
            return metric  # type: ignore[no-any-return]

        def each(attribute: str) -> dict[str, Any]:
            return {job: getattr(status, attribute) for job, status in jobs.items()}

        counter, gauge = CounterMetricFamily, GaugeMetricFamily
        yield family(counter, "messages", "Messages read and committed.", each("messages"))
        yield family(counter, "rejects", "Rejects committed.", each("rejects"))
        yield family(counter, "overruns", "Runs that lasted past the next start.", each("overruns"))
        yield family(gauge, "last_run_duration_seconds", "How long the last run took.", each("last_seconds"))
        yield family(gauge, "last_success_timestamp_seconds", "When it last worked.", each("last_success"))
        yield family(gauge, "job_running", "1 during a run.", {j: s.state == "running" for j, s in jobs.items()})
        yield family(gauge, "job_failing", "1 if the last run failed.", {j: bool(s.failure) for j, s in jobs.items()})
        yield family(gauge, "job_broken", "1 if its files do not load.", {j: j in broken for j in {*jobs, *broken}})

    def health(self) -> dict[str, dict[str, Any]]:
        jobs, broken = self.jobs, self.broken
        report = {}
        for name in sorted({*jobs, *broken}):
            status = jobs.get(name, JobStatus(state="off"))
            report[name] = {
                "status": "broken" if name in broken else "failing" if status.failure else "ok",
                "state": status.state,
                "error": redact(broken.get(name) or status.failure or "") or None,
                "last_success": _time(status.last_success),
                "next_run": _time(status.next_run),
            }
        return report


def _time(seconds: float | None) -> str | None:
    return None if seconds is None else iso(to_datetime(round(seconds * 1e6)))


@contextmanager
def published(monitor: Monitor, host: str, port: int) -> Iterator[str]:
    """Answers at /metrics and /health for the length of the block. Gives the address."""
    try:
        server = _Server(monitor, host, port)
    except OSError as error:
        raise JobError(f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port.") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield f"http://{f'[{host}]' if ':' in host else host}:{server.server_port}"
        finally:
            server.shutdown()


class _Server(ThreadingHTTPServer):
    def __init__(self, monitor: Monitor, host: str, port: int) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.monitor = monitor
        self.registry = CollectorRegistry()
        self.registry.register(monitor)
        ProcessCollector(registry=self.registry)
        super().__init__((host, port), _Handler)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def handle(self) -> None:
        with suppress(OSError):  # A client that hangs up would put a traceback among the JSON lines.
            super().handle()

    def do_GET(self) -> None:
        path, jobs = unquote(urlsplit(self.path).path), self.server.monitor.health()
        if path == "/metrics":
            self._send(HTTPStatus.OK, generate_latest(self.server.registry), CONTENT_TYPE_PLAIN_0_0_4)
        elif path == "/health":
            # 200 even so: a restart of the service would not mend one job, and would interrupt the rest.
            well = all(job["status"] == "ok" for job in jobs.values())
            self._send_json(HTTPStatus.OK, {"status": "ok" if well else "degraded", "jobs": jobs})
        elif job := jobs.get(path.removeprefix("/health/")):
            self._send_json(HTTPStatus.OK if job["status"] == "ok" else HTTPStatus.SERVICE_UNAVAILABLE, job)
        else:
            self._send_json(HTTPStatus.NOT_FOUND, {"error": "The pages are /metrics, /health and /health/JOB."})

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
