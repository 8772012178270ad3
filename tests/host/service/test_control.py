"""The control socket, with its server in this process."""

import socket
import stat
import threading
from contextlib import contextmanager

import pytest

from pointsmith import Batch, JobError, PointsmithError
from pointsmith.base.secrets import keep_secret
from pointsmith.engine.report import Reporter, Summary
from pointsmith.engine.runtime import JobRuntime
from pointsmith.journal.rejects import Rejected
from pointsmith.service.control import wire
from pointsmith.service.control.client import remote_jobs
from pointsmith.service.control.server import offering
from pointsmith.service.hosting import HostedJob
from pointsmith.service.operations import OPERATIONS
from pointsmith.store.database import Store


@contextmanager
def offered(store, *names, warn=pytest.fail):
    jobs = {name: HostedJob(JobRuntime(name, Store(store)), listens=True) for name in names}
    with offering(store, lambda: jobs, warn):
        yield jobs


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store.duckdb"


@pytest.fixture
def ask(store, monkeypatch):
    """Has the server perform a function."""

    def ask(operation, *more, **arguments):
        monkeypatch.setitem(OPERATIONS, "test", operation)
        return remote_jobs(store)["job"].ask("test", *more, **arguments)

    with offered(store, "job"):
        yield ask


def test_events_reach_the_clients_reporter_in_order_and_then_the_result(ask):
    reject = Rejected.of(Batch(payloads=[b"\xff\n"], origin="t"), 0, 5, reason="bad", stage="decode")
    summary, heard = Summary(read=2), []
    summary.written["point"] = 3
    events = [("notice", "a\nb"), ("warning", "é" * 100_000), ("progress", 1, None)]
    events += [("rejected", reject), ("committed", summary), ("error", "c")]
    reporter = Reporter()
    for name, *_ in events:
        setattr(reporter, name, lambda *values, name=name: heard.append((name, *values)))

    def operation(hosted, reporter, stop, *, word):
        for name, *values in events:
            getattr(reporter, name)(*values)
        return [hosted.name, word]

    assert ask(operation, reporter, word="hello") == ["job", "hello"]
    assert heard == events and heard[4][1].written.total() == 3


@pytest.mark.parametrize(
    ("error", "kind", "text"),
    [
        (JobError("Wrong control-secret."), JobError, "Wrong ***."),
        (PointsmithError("Down."), PointsmithError, "Down."),
        (SystemExit(3), PointsmithError, "SystemExit: 3"),
    ],
)
def test_an_error_keeps_its_kind_and_loses_its_secrets(ask, error, kind, text):
    def operation(*_):
        raise error

    keep_secret("control-secret")
    with pytest.raises(PointsmithError) as raised:
        ask(operation)
    assert (type(raised.value), str(raised.value)) == (kind, text)


def test_a_client_that_stops_still_gets_the_answer(ask):
    stop = threading.Event()
    assert ask(lambda hosted, reporter, cancelled: stop.set() or cancelled.wait(30), None, stop) is True


def test_a_client_that_goes_away_cancels_its_work(ask):
    ended = threading.Event()

    class Interrupted(Reporter):
        def notice(self, text):
            raise KeyboardInterrupt

    def operation(hosted, reporter, stop):
        reporter.notice("Begun.")
        if stop.wait(30):
            ended.set()

    with pytest.raises(KeyboardInterrupt):
        ask(operation, Interrupted())
    assert ended.wait(30)


def test_an_unknown_operation_or_a_garbled_request_gets_an_error_and_harms_nothing(store):
    with offered(store, "job"):
        remote = remote_jobs(store)["job"]
        with pytest.raises(JobError, match="Restart it"):
            remote.ask("newer")
        with wire.connect(remote.path, 30) as garbled:
            garbled.sendall(b"GET /\n")
            assert garbled.recv(1000).startswith(b'["failure"')
        idle = wire.connect(remote.path, 30)  # It must not keep the server from ending.
        assert remote.ask("status")["state"] == "running"
    idle.close()
    with pytest.raises(PointsmithError, match="ended before it answered"):
        remote.ask("status")


def test_only_the_owner_may_open_it_however_long_its_path(tmp_path):
    store = tmp_path / ("é" * 100) / ("x" * 100) / "store.duckdb"
    with offered(store, "job"):
        path = remote_jobs(store)["job"].path
        assert [stat.S_IMODE(each.stat().st_mode) for each in (path.parent, path)] == [0o700, 0o600]
    assert not path.exists() and remote_jobs(store) == {}


def test_a_dead_processs_socket_is_passed_over_and_then_removed(store):
    dead = wire.socket_folder(store) / "dead.sock"
    dead.parent.mkdir(parents=True)
    with socket.socket(socket.AF_UNIX) as left, wire.address_of(dead) as address:
        left.bind(address)
    assert remote_jobs(store) == {}
    with offered(store, "job"):
        assert not dead.exists()


@pytest.mark.parametrize("holder", [0, 1])
def test_of_several_servers_on_one_store_the_one_that_holds_a_job_answers_for_it(store, holder):
    with offered(store, "first", "both") as first, offered(store, "second", "both") as second:
        (first, second)[holder]["both"].runtime.journal = object()
        jobs = remote_jobs(store)
        assert jobs["first"].path != jobs["second"].path
        assert jobs["both"].path == jobs[("first", "second")[holder]].path


def test_where_no_socket_can_be_made_there_is_a_warning(store):
    wire.socket_folder(store).parent.mkdir()
    wire.socket_folder(store).touch()
    warnings = []
    with offered(store, "job", warn=warnings.append):
        assert remote_jobs(store) == {}
    assert "no control socket" in warnings[0]
