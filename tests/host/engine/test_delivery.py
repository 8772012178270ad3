"""Each sink takes the journal's commits at its own pace."""

import os
import signal
import stat
from contextlib import closing

import duckdb
import pytest

from pointsmith.api.message import Batch
from pointsmith.api.source import Progress
from pointsmith.engine.acknowledgements import Acknowledgements
from pointsmith.journal.commits import unpack_commit
from pointsmith.journal.database import journal_path
from pointsmith.journal.journal import Journal
from pointsmith.journal.messages import unpack_messages
from tests.support.fakes import push, sqlite_points, unacknowledged
from tests.support.http import web_server
from tests.support.listeners import Listener
from tests.support.servers import wait_for

pytestmark = pytest.mark.usefixtures("fakes")

STORE, SQLITE = {"type": "store"}, {"type": "sqlite", "path": "sink.db"}
PUSHED = {"source": {"type": "push"}, "sinks": [STORE, SQLITE], "commit_interval": "50ms"}
CLOCK_AND_STATE = """
    from datetime import datetime
    app.State["n"] = app.State.get("n", 0) + 1
    app.WritePoint("n", app.State["n"] * 10**6 + datetime.now().microsecond)
"""


def stored(project):
    return [value for (value,) in project.query("SELECT value FROM points")]


def in_sink(job, file="sink.db"):
    return [value for _, value in sqlite_points(job / file)]


def numbered(*values):
    return [{"v": value} for value in values]


def test_a_kill_after_one_sinks_flush_leaves_the_same_values_in_all(project):
    project.write_lines("inbox/b.jsonl", numbered(1, 2, 3))
    job = project.job(CLOCK_AND_STATE, sinks=[STORE, SQLITE])
    (job / "die-after-flush").touch()
    assert project.spawn("run", job).wait() == -signal.SIGKILL
    project.write_lines("inbox/a.jsonl", numbered(4, 5))
    project.cli("run", job)
    assert stored(project) == in_sink(job)
    assert [value // 10**6 for value in stored(project)] == [1, 2, 3, 4, 5]


def test_messages_with_no_position_reach_a_transactional_sink_once(project):
    job = project.job(sinks=[STORE, SQLITE], source={"type": "file", "path": "-"})
    (job / "die-after-flush").touch()
    with project.write_lines("lines", numbered(1, 2)).open() as lines:
        assert project.spawn("run", job, stdin=lines).wait() == -signal.SIGKILL
    with project.write_lines("lines", numbered(3)).open() as lines:
        assert project.spawn("run", job, stdin=lines).wait() == 0
    assert stored(project) == in_sink(job) == [1, 2, 3]


def test_a_file_is_deleted_only_when_every_sink_has_it(project):
    file = project.write_lines("inbox/a.jsonl", numbered(1))
    os.utime(file, (1e9, 1e9))
    job = project.job(sinks=[STORE, SQLITE], source={"type": "file", "path": "../inbox/*", "delete": True}, retry_for=0)
    (job / "down").touch()
    for _ in range(2):
        project.cli("run", job, status=1)
        assert file.exists() and stored(project) == [1]
    (job / "down").unlink()
    project.cli("run", job)
    assert not file.exists() and stored(project) == in_sink(job) == [1]


def test_a_refusal_is_forgotten_if_its_flush_never_happened_and_the_repeat_is_taken(project):
    project.write_lines("inbox/a.jsonl", numbered(1, 99))
    job = project.job(sinks=[SQLITE | {"largest": 10}])
    (job / "die-before-flush").touch()
    assert project.spawn("run", job).wait() == -signal.SIGKILL
    project.cli("run", project.job(sinks=[SQLITE]))
    assert (in_sink(job), project.query("FROM rejects")) == ([1, 99], [])


def test_a_backlog_follows_its_sink_when_the_sinks_change_places(project):
    project.write_lines("inbox/a.jsonl", numbered(1, 2))
    behind, other = SQLITE | {"down_from": 0}, {"type": "sqlite", "path": "other.db"}
    job = project.job(sinks=[other, behind], retry_for=0)
    project.cli("run", job, status=1)
    project.cli("run", project.job(sinks=[behind, other], retry_for=0), status=1)
    project.cli("run", project.job(sinks=[SQLITE, other]))
    assert in_sink(job) == in_sink(job, "other.db") == [1, 2]


def test_the_backlog_of_a_sink_that_is_taken_out_waits_for_its_return(project):
    project.write_lines("inbox/a.jsonl", numbered(1, 2))
    job = project.job(sinks=[STORE, SQLITE | {"down_from": 0}], retry_for=0)
    project.cli("run", job, status=1)
    assert "keeps 2 records for the sink 'sqlite'" in project.cli("run", project.job()).stderr
    project.cli("run", project.job(sinks=[STORE, SQLITE]))
    assert in_sink(job) == [1, 2]


def test_a_backlog_that_a_sink_can_never_take_becomes_rejects_that_replay(project):
    project.write_lines("inbox/a.jsonl", numbered(1, 2))
    job = project.job(sinks=[STORE, SQLITE])
    (job / "broken").touch()
    assert "--reject-waiting sqlite" in project.cli("run", job, status=1).stderr
    project.cli("run", job, "--reject-waiting", "sqlite", status=3)
    assert project.query("SELECT sink, raw FROM rejects") == [("sqlite", b'{"v": 1}'), ("sqlite", b'{"v": 2}')]
    (job / "broken").unlink()
    project.cli("rejects", "replay", job)
    assert stored(project) == in_sink(job) == [1, 2]


@pytest.mark.parametrize("fault", ["down", "broken"])
def test_a_listener_goes_on_while_a_sink_fails_and_the_sink_catches_up(project, fault):
    job = project.job(**PUSHED)
    listener = Listener(project, job).until_said()
    (job / fault).touch()
    push(job, *numbered(1, 2))
    listener.until_stored(2)
    push(job, *numbered(3))
    listener.until_stored(3)
    assert (unacknowledged(job), in_sink(job)) == (0, [])
    (job / fault).unlink()
    wait_for(lambda: in_sink(job) == [1, 2, 3], "the sink to catch up")
    listener.until_said("working again").stop()


def test_a_notebook_that_holds_the_store_delays_only_the_store(project):
    job = project.job(**PUSHED)
    Listener(project, job).until_said().stop()
    with duckdb.connect(project.store, read_only=True):
        listener = Listener(project, job).until_said()
        push(job, *numbered(1, 2))
        wait_for(lambda: in_sink(job) == [1, 2], "the other sink")
    listener.until_stored(2).stop()


def test_what_was_acknowledged_outlasts_a_kill_before_it_is_processed(project):
    job = project.job(**PUSHED | {"commit_interval": "1h"})
    listener = Listener(project, job).until_said()
    push(job, *numbered(1, 2, 3))
    wait_for(lambda: not unacknowledged(job), "the acknowledgements")
    listener.kill()
    assert stored(project) == []
    Listener(project, project.job(**PUSHED, batch_size=2)).until_stored(3).stop()
    Listener(project, job).until_said().stop()
    assert stored(project) == in_sink(job) == [1, 2, 3]


def test_a_full_journal_stops_taking_messages_and_drops_none(project):
    job = project.job("app.WritePoint('v', input.Json['v'])", **PUSHED, journal={"size": "1MiB"})
    (job / "down").touch()
    listener = Listener(project, job).until_said()
    push(job, *({"v": value, "noise": os.urandom(50_000).hex()} for value in range(60)))
    listener.until_said("journal is full")
    assert unacknowledged(job) and journal_path(project.store, "job").stat().st_size < 5 * 2**20
    (job / "down").unlink()
    listener.until_stored(60)
    wait_for(lambda: in_sink(job) == list(range(60)), "the sink to catch up")
    listener.stop()


@pytest.mark.slow
def test_a_sink_that_is_too_slow_for_a_stop_does_not_leave_the_store_behind(project):
    job = project.job(**PUSHED)
    listener = Listener(project, job).until_said()
    (job / "slow-flush").touch()
    push(job, *numbered(1))
    wait_for(lambda: not (job / "slow-flush").exists(), "the flush")
    listener.stop()
    with closing(Journal(journal_path(project.store, "job"), read_only=True)) as journal:
        assert not journal.holds_data(), listener.log


def test_the_journal_is_private_and_holds_no_secret(project, monkeypatch):
    monkeypatch.setenv("KEY", "hunter2-secret")
    with web_server({"*": b'{"v": 1}\nnot JSON\n'}) as web:
        url = f"{web.url}/${{ENV.KEY}}/a.jsonl?token=${{ENV.KEY}}"
        source = {"type": "http", "url": url, "headers": {"X-Key": "${ENV.KEY}"}}
        sinks = [SQLITE | {"path": "${ENV.KEY}.db", "down_from": 0}]
        project.cli("run", project.job(source=source, sinks=sinks, retry_for=0), status=1)
    path = journal_path(project.store, "job")
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path.parent, path)] == [0o700, 0o600]
    assert b"hunter2" not in path.read_bytes()
    with closing(Journal(path, read_only=True)) as journal:
        [(number, body)] = journal.database.query("SELECT number, body FROM commits")
    commits = [unpack_commit(body, number, by_store=by_store) for by_store in (True, False)]
    assert commits[0].rejects and len(commits[1].records)
    assert "hunter2" not in repr([commits, list(commits[1].records), unpack_messages(commits[1].messages)])


def test_a_long_outage_keeps_only_the_last_acknowledgement_of_each_stream():
    waiting = Acknowledgements()
    for number in range(1, 3001):
        batch = Batch(payloads=[b"x"], origin="", stream=f"s{number % 2}", sequences=[number])
        waiting.add(number, 1, [Progress(batch, 0, 1, 1, 0)])
    assert waiting.take_before(2000) == []
    latest, *whole = waiting.take_before(None)
    assert [(each.batch.sequences[0], each.batch.payloads) for each in latest] == [(1999, [b""]), (2000, [b""])]
    assert [done[0].batch.sequences[0] for done in whole] == list(range(2001, 3001))


def test_giving_up_on_a_backlog_tells_of_a_reprocess_in_it(project):
    project.write_lines("inbox/a.jsonl", [{"v": 1}])
    project.cli("run", job := project.job(sinks=[{"type": "sqlite", "path": "sink.db"}], retry_for=0))
    (job / "down").touch()
    project.cli("run", job, "--reprocess", status=1)
    assert "A --reprocess was waiting" in project.cli("run", job, "--reject-waiting", "sqlite").stderr


def test_giving_up_on_the_stores_backlog_keeps_every_record_as_a_point_or_a_reject(project):
    script = 'v = input.Json["v"]\napp.WritePoint("v", v)\nif v == 2:\n    app.WriteEvent("two")\n'
    job = project.job(script=script, retry_for=0, batch_size=1)
    project.write_lines("inbox/a.jsonl", numbered(0))
    project.cli("run", job)
    project.write_lines("inbox/b.jsonl", numbered(1, 2, 3))
    with duckdb.connect(project.store, read_only=True):
        project.cli("run", job, status=1)
    project.cli("run", job, "--reject-waiting", "store", status=3)
    assert stored(project) == [0, 1, 3]
    assert project.query("SELECT raw FROM rejects") == [(b'{"v": 2}',)]
