import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from pointsmith import Batch, Records, library
from pointsmith.engine.taps import Taps, describe
from pointsmith.engine.tasks import Outcome, Span, Task
from pointsmith.engine.ticks import tick
from pointsmith.service.control import server, wire
from tests.support.fakes import push
from tests.support.history import PUSH
from tests.support.kafka import built_in_kafka as built_in_kafka
from tests.support.servers import wait_for

pytestmark = pytest.mark.usefixtures("fakes")

SCRIPT = "print('seen')\napp.WritePoint('v', input.Json['v'] + 0)"


class Tapping(library.Reporter):
    def __init__(self, pool, job, **options):
        self.notices, self.messages = [], []
        self.ended = pool.submit(library.tap, job, self.messages.append, reporter=self, **options)
        wait_for(lambda: self.notices or (self.ended.done() and self.ended.result()), "the tap to open")

    def notice(self, text):
        self.notices.append(text)


@contextmanager
def running(project, start, target):
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        ended = pool.submit(start, target, stop=stop, workers=1)
        try:
            wait_for(lambda: list(wire.socket_folder(project.store).glob("*.sock")), "the control socket")
            wait_for(lambda: project.store.exists() and library.status("job")[0].state == "running", "the job")
            yield pool
        finally:
            stop.set()
        ended.result()


def values(project):
    return [value for (value,) in project.query("SELECT value FROM points ORDER BY value")]


def test_it_shows_what_a_plain_run_makes_of_each_message_and_takes_nothing(project):
    job = project.job(SCRIPT, source=PUSH, history=0)
    with running(project, library.run, job) as pool:
        two, all_of_them = Tapping(pool, job, count=2), Tapping(pool, job)
        push(job, {"v": 1}, {"v": "x"}, {"v": 3})
        assert two.ended.result(60) == 2
        wait_for(lambda: len(all_of_them.messages) == 3, "the third message")

    good, bad = two.messages
    assert good.as_batch().payloads == [good.payload] and good.as_batch().times[0] > 10**15
    assert (good.payload, good.logs, good.reject) == (b'{"v": 1}', ["seen"], None)
    assert [(record["name"], record["value"]) for record in good.records] == [("v", 1)]
    assert (bad.records, bad.reject["stage"]) == ([], "process")
    assert all_of_them.notices[-1] == "The job 'job' has stopped."
    assert values(project) == [1, 3]


def test_it_lasts_through_a_reload_under_serve(project):
    job = project.job(SCRIPT, source=PUSH)
    with running(project, lambda folder, **options: library.serve(folder, port=0, **options), project.folder) as pool:
        tap = Tapping(pool, job)
        project.write("job/parser.py", "app.WritePoint('edited', 1)")

        def shows_the_edit():
            count = len(tap.messages)
            push(job, {"v": 1})
            wait_for(lambda: len(tap.messages) > count, "a message")
            return tap.messages[-1].records[0]["name"] == "edited"

        wait_for(shows_the_edit, "the reload")
    assert len(tap.messages) == len(values(project))


def test_a_tap_that_reads_nothing_holds_up_neither_the_job_nor_its_end(project, monkeypatch):
    monkeypatch.setattr(server, "_CLIENT_SECONDS", 3600)  # Waiting for the tap would then time the test out.
    job = project.job("app.WritePoint('v', input.Json['v'])", source=PUSH)
    with running(project, library.run, job):
        [socket] = wire.socket_folder(project.store).glob("*.sock")
        stuck = wire.connect(socket, 60)
        stuck.sendall(wire.encode("job", "tap", {"topics": []}))
        assert b"Tapping" in stuck.recv(1000)
        push(job, *({"v": number, "pad": "x" * 2**19} for number in range(8)))  # More than a socket holds.
        wait_for(lambda: len(values(project)) == 8, "the points")
        assert any(thread.name == "control work" for thread in threading.enumerate())
    stuck.close()


def test_a_tap_that_falls_behind_keeps_the_newest_and_counts_the_rest():
    taps, stop = Taps(), threading.Event()
    with taps.opened() as tap:
        for number in range(40):
            headers = [{"Authorization": "Bearer abc", "site": "north"}]
            batch = Batch(payloads=[b"x" * 2**20], origin="here", topic=f"t/{number % 2}", headers=headers)
            taps.offer([Outcome(Task([Span(batch, 0, 1, [number])], number), Records.concat([]), [])])
        stop.set()
        missed, *parts = tap.read(["+/1"], stop)
    shown = [message for part in parts for message in part]
    assert (missed, len(shown)) == (25, 8)
    assert {(message.topic, str(message.headers)) for message in shown} == {("t/1", "{'site': 'north'}")}


def test_a_tick_shows_only_if_time_has_caused_something():
    idle, late = (Task([Span(tick(now), 0, 1, [now])], 0) for now in (1, 2))
    assert list(describe(Outcome(idle, Records.concat([]), []), [])) == [[]]
    [[shown]] = describe(Outcome(late, Records.concat([]), [], logs=[(0, "fired")]), [])
    assert shown.origin.startswith("the clock")


def test_a_job_that_is_not_running_is_shown_in_a_dry_run_with_harmless_escapes(project, built_in_kafka):
    topic = built_in_kafka.topic()
    topic.send({"v": "\x1b[2J\x9b"}, b"\x1b]0;title\x07\nfake line", {"v": 3}, key=b"\x1b[31m")
    job = project.job("app.ProcessJson()", source=topic.source(group=True, listen=True))

    shown = project.cli("tap", job, "--count", 2)
    assert "dry run" in shown.stderr
    assert all(line.isprintable() for line in shown.stdout.split("\n"))
    assert [line.split()[0] for line in shown.stdout.splitlines()[1::2]] == ["job", "rejected"]
    as_json = project.cli("tap", job, "--count", 1, "--format", "jsonl")
    assert as_json.stdout.strip().isprintable()
    assert as_json.records[0]["records"][0]["value"] == "\x1b[2J\x9b"
    assert topic.committed() is None
    assert not project.store.exists()
