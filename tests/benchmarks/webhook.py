"""Requests of one message each, from 50 connections, against the same server library doing nothing."""

import json
import selectors
import socket
import statistics
import sys
import time
from contextlib import ExitStack
from typing import NamedTuple

import psutil

from tests.benchmarks.bench import Figure
from tests.support.project import Project
from tests.support.servers import free_port, server, wait_for
from tests.support.serving import Served

CONNECTIONS, TARGET, WARM_UP = 50, 3000, 500
SCRIPT = 'app.WritePoint("n", input.Json["n"], entity=input.Topic)'
HEAD = (
    b"POST /uplink/device-%d HTTP/1.1\r\nHost: localhost\r\nUser-Agent: benchmark\r\nAuthorization: Bearer a-token\r\n"
    b"Content-Type: application/json\r\nIdempotency-Key: %d\r\nContent-Length: %d\r\n\r\n"
)
CASES = {
    "to one path": ({}, 1),
    "to one path, with idempotency keys": ({"idempotency_header": "Idempotency-Key"}, 1),
    "to 100 paths": ({}, 100),
}
"""The source's settings, and the number of paths. Each is a topic, and only messages of one topic share a batch."""
BARE_SERVER = """
import asyncio, sys
from aiohttp import web
async def handle(request):
    await request.read()
    return web.Response(status=202)
async def main():
    server = web.Server(handle, access_log=None)
    await (await asyncio.get_running_loop().create_server(server, "127.0.0.1", int(sys.argv[1]))).serve_forever()
asyncio.run(main())
"""


class Load(NamedTuple):
    rate: float
    processor_us: float
    """For each request, in the server and all its processes."""
    latency_ms: float


def webhook(bench):
    """A twentieth of `--count` in each round. The job also runs its script, keeps history and stores the points."""
    count = bench.count // 20
    for label, (settings, paths) in CASES.items():
        rounds = [
            (
                _ours(bench.folder / f"webhook {label} {number}", settings, count, paths),
                _bare(bench.folder, count, paths),
            )
            for number in range(bench.rounds)
        ]
        ours, bare = (Load(*map(statistics.median, zip(*side, strict=True))) for side in zip(*rounds, strict=True))
        measured = (
            f"{ours.rate:,.0f} a second, answered in {ours.latency_ms:.1f} ms (median). "
            f"{ours.processor_us:.0f} µs of processor time each, against {bare.processor_us:.0f}"
        )
        target = f"{TARGET:,}, or half of the bare server's {bare.rate:,.0f}"
        what = f"Webhook requests from {CONNECTIONS} connections {label}"
        yield Figure(what, measured, target, ours.rate >= min(TARGET, bare.rate / 2))


def _ours(folder, settings, count, paths):
    folder.mkdir()
    project, port = Project(folder), free_port()
    project.job(SCRIPT, source={"type": "webhook", "port": port, "path": "/uplink", "token": "a-token"} | settings)

    def until_stored(total):
        select = "SELECT count(*), count(DISTINCT value) FROM points"
        wait_for(lambda: time.sleep(0.5) or project.query(select) == [(total, total)], "each point, once", 300)

    try:
        served = Served(project)
        wait_for(lambda: "Listening to" in json.dumps(served.events()), "the listener")
        load = _measure(served.process, port, count, paths, until_stored)
        served.stop()
    finally:
        project.stop_processes()
    return load


def _bare(folder, count, paths):
    port = free_port()
    with server([sys.executable, "-c", BARE_SERVER, str(port)], port, folder / "bare.log") as process:
        return _measure(process, port, count, paths, lambda total: None)


def _measure(process, port, count, paths, until_stored):
    def processor_seconds():
        host = psutil.Process(process.pid)
        return sum(sum(each.cpu_times()[:2]) for each in (host, *host.children(recursive=True)))

    _send(port, range(WARM_UP), paths)
    until_stored(WARM_UP)
    before, started = processor_seconds(), time.perf_counter()
    latencies = _send(port, range(WARM_UP, WARM_UP + count), paths)
    seconds = time.perf_counter() - started
    until_stored(WARM_UP + count)
    return Load(count / seconds, (processor_seconds() - before) / count * 1e6, statistics.median(latencies) * 1e3)


def _send(port, numbers, paths):
    """On plain sockets, since a client library would take the processor time that is being measured."""
    left, sent_at, latencies = iter(numbers), {}, []

    def send_next(connection):
        if (number := next(left, None)) is not None:
            body = b'{"n":%d,"temperature":21.5,"state":"running"}' % number
            sent_at[connection] = time.perf_counter()
            connection.sendall(HEAD % (number % paths, number, len(body)) + body)

    with ExitStack() as stack, selectors.DefaultSelector() as selector:
        for _ in range(CONNECTIONS):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            selector.register(connection, selectors.EVENT_READ)
            send_next(connection)
        while sent_at:
            ready = selector.select(60)
            assert ready, "the server does not answer"
            for key, _ in ready:
                answer = key.fileobj.recv(4096)
                assert answer.startswith(b"HTTP/1.1 202") and answer.endswith(b"\r\n\r\n"), answer
                latencies.append(time.perf_counter() - sent_at.pop(key.fileobj))
                send_next(key.fileobj)
    return latencies
