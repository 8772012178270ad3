import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from pointsmith import JobError, Limits, PointsmithError
from pointsmith_plugins.webhook import connections, endpoint
from pointsmith_plugins.webhook.idempotency import SeenKeys
from tests.support.http import web_server
from tests.support.servers import listening, wait_for

HEAD = b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n"


def connect(hook, text=b""):
    client = socket.create_connection(("127.0.0.1", hook.port), timeout=60)
    client.sendall(text)
    return client


def test_requests_wait_for_the_write_and_those_that_came_meanwhile_share_the_next(listen):
    hook = listen(idempotency_header="Idempotency-Key")
    hook.may_write.clear()
    with ThreadPoolExecutor(6) as senders:
        replies = [senders.submit(hook.post, "/", b"0", {"Idempotency-Key": "0"})]
        hook.is_writing.wait()
        replies += [senders.submit(hook.post, "/", key.encode(), {"Idempotency-Key": key}) for key in "01123"]
        wait_for(lambda: len(hook.source._endpoint._queue) == 5, "the requests")
        assert not any(reply.done() for reply in replies)
        hook.may_write.set()
    assert {reply.result().status for reply in replies} == {202}
    assert [sorted(batch.payloads) for [batch] in hook.writes] == [[b"0"], [b"1", b"2", b"3"]]
    assert hook.skipped == {"repeated requests": 2}


def test_a_key_counts_for_one_topic_and_only_once_its_request_is_stored(listen):
    hook, key = listen(idempotency_header="X-Id"), {"X-Id": "1"}
    assert hook.post("/a", b"\x1f\x8b\x08 cut", key).status == 400
    for path, body, headers in (
        ("/a", b"1", key),
        ("/a", b"2", key),
        ("/b", b"3", key),
        ("/a", b"4", {}),
        ("/a", b"4", {}),
    ):
        assert hook.post(path, body, headers).status == 202
    assert hook.payloads == [b"1", b"3", b"4", b"4"]


def test_the_newest_keys_outlast_a_restart_and_older_ones_go():
    positions = {}
    for first in range(0, 1000, 50):
        SeenKeys(positions, 100).add(map(str, range(first, first + 50)))
    seen = SeenKeys(positions, 100)
    assert all(str(key) in seen for key in range(900, 1000))
    assert sum(map(len, positions.values())) < 200


def test_a_dry_run_accepts_nothing(listen):
    hook = listen(dry=True)
    assert hook.post().status == 503
    assert hook.payloads == [b"{}"]


def test_jobs_share_a_port_by_path_and_one_that_is_down_answers_503(listen):
    pumps = listen(name="pumps", path="/pumps/")
    valves = listen(name="valves", path="/valves", port=pumps.port)
    paths = "/pumps", "/pumps/a/b", "/valves/c", "/pumpsx", "/"
    assert [pumps.post(path).status for path in paths] == [202, 202, 202, 404, 404]
    assert [[batch.topic for batch in hook.batches] for hook in (pumps, valves)] == [["", "a/b"], ["c"]]
    assert pumps.post("/pumps", None, method="GET").status == 405
    for path in "/", "/pumps", "/pumps/a":
        with pytest.raises(JobError, match=r"'pumps' listens at .*, which overlaps|'valves' listens"):
            listen(name="third", path=path, port=pumps.port)
    pumps.close()
    assert [valves.post(path).status for path in ("/pumps", "/valves")] == [503, 202]
    again = listen(name="pumps", path="/pumps", port=pumps.port)
    assert again.post("/pumps").status == 202
    again.close()
    valves.close()
    assert not listening(pumps.port)


def test_check_tells_a_free_port_from_ours_and_from_another_programs(listen):
    hook = listen()
    assert "already" in hook.source.check()
    hook.close()
    assert "can listen" in hook.source.check()
    with web_server({}) as other:
        hook.source.settings = hook.source.settings.model_copy(update={"port": int(other.url.rpartition(":")[2])})
        with pytest.raises(PointsmithError, match="the port is in use"):
            hook.source.check()


def test_idle_and_slow_clients_give_way_to_others(listen, monkeypatch):
    monkeypatch.setattr(connections, "_MOST", 9)
    hook = listen()
    with ExitStack() as stack:
        starts = [b"", b"POST / HT", HEAD % 100 + b"\r\n{"] * 4
        clients = [stack.enter_context(connect(hook, start)) for start in starts]
        assert hook.post().status == 202
        assert [client.recv(100) for client in clients[:3]] == [b""] * 3
    assert hook.payloads == [b"{}"]


def test_a_body_that_stalls_is_408_and_one_that_waits_to_be_asked_for_is_asked(listen):
    with connect(listen(timeout=0.2), HEAD % 5 + b"\r\n12") as client:
        assert client.recv(1000).startswith(b"HTTP/1.1 408")
    with connect(listen(), HEAD % 2 + b"Expect: 100-continue\r\n\r\n") as client:
        assert client.recv(1000) == b"HTTP/1.1 100 Continue\r\n\r\n"
        client.sendall(b"{}")
        assert client.recv(1000).startswith(b"HTTP/1.1 202")


def test_large_uploads_share_bounded_memory_and_hold_up_no_small_one(listen, monkeypatch):
    monkeypatch.setattr(endpoint, "_LARGE_BODIES", 1)
    monkeypatch.setattr(endpoint, "_LEAST_MEMORY", 0)
    hook, large = listen(limits=Limits(message_size=200_000)), b'"%b"' % (b"x" * 190_000)
    with connect(hook, HEAD % 200_000 + b"\r\n" + large):
        wait_for(lambda: hook.source._endpoint._free_bytes < 80_000, "the upload")
        assert [hook.post("/", body).status for body in (large, b"{}")] == [503, 202]
    wait_for(lambda: hook.source._endpoint._free_bytes == 200_000, "the memory")
    assert [hook.post("/", large).status for _ in range(3)] == [202] * 3
