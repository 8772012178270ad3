"""An MQTT job under `serve` and `run`, with a real Mosquitto and PostgreSQL."""

import json
import random
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pytest
from paho.mqtt.client import CallbackAPIVersion, Client

from pointsmith import library
from pointsmith.service.control.client import remote_jobs
from pointsmith.service.operations import OPERATIONS
from tests.support.listeners import Listener
from tests.support.mqtt import mqtt as mqtt
from tests.support.servers import wait_for
from tests.support.serving import Served

SCRIPT = "app.WritePoint('v', input.Json['v'])"
LENIENT = "app.WritePoint('v', input.Json['v'] if 'v' in input.Json else input.Json['w'])"


def readings(*numbers):
    return [{"v": number} for number in numbers]


def stored(project, count):
    """Once the store has that many."""
    sql = "SELECT value FROM points ORDER BY value"
    wait_for(lambda: len(project.query(sql)) >= count, f"{count} points")
    return [value for (value,) in project.query(sql)]


def status(project, job="job"):
    [found] = json.loads(project.cli("status", job, "--json").stdout)
    return found


def listening(project):
    served = Served(project)
    served.wait("notice", message="Listening to plant/#.")
    return served


def unhealthy(served, cause):
    """The problem's text, once both pages and the log tell of it."""
    text = wait_for(lambda: served.get("/health/job").json()["problems"].get(cause), f"the problem {cause!r}")
    assert [served.get(page).status_code for page in ("/health/job", "/health", "/live")] == [503, 503, 200]
    assert served.metric("pointsmith_job_healthy", name="job") == 0
    assert served.wait("unhealthy", cause=cause)["level"] == "warning"
    return text


def healthy(served):
    wait_for(lambda: served.get("/health/job").is_success, "the job to be healthy")
    assert served.get("/health").is_success


@contextmanager
def publishing_at_qos_0(mqtt):
    """Fifty a second. It gives the numbers that have been sent."""
    client, sent, done = Client(CallbackAPIVersion.VERSION2), [], threading.Event()
    client.connect("127.0.0.1", mqtt.port)

    def publish():
        while not done.wait(0.02):
            assert not client.publish("plant/pump", json.dumps({"v": len(sent)}), qos=0).rc
            sent.append(len(sent))

    thread = threading.Thread(target=publish)
    thread.start()
    try:
        yield sent
    finally:
        done.set()
        thread.join()
        client.disconnect()


def test_nothing_is_lost_at_qos_0_through_reloads_a_failing_run_and_a_pause(project, mqtt):
    source = mqtt.source(qos=0)
    project.job(SCRIPT, source=source)
    served = listening(project)
    with publishing_at_qos_0(mqtt) as sent:
        project.write("job/parser.py", SCRIPT + "  # A comment.")
        served.wait("run_finished", result="stopped")

        project.write("job/parser.py", "def (")
        assert "parser.py" in unhealthy(served, "files") and status(project)["state"] == "broken"

        project.job("1 / 0", source=source, max_rejects=0)
        assert "max_rejects" in unhealthy(served, "run")

        project.job(SCRIPT, source=source)
        healthy(served)

        project.cli("pause", "job")
        wait_for(lambda: status(project)["inbox"] > 10, "the inbox to fill")
        assert (status(project)["state"], status(project)["connected"]) == ("paused", True)
        project.cli("resume", "job")
    assert stored(project, len(sent)) == sent
    assert len(served.events("notice", message="Listening to plant/#.")) == 1
    assert served.stop() == 0


@pytest.mark.parametrize("command", ["serve", pytest.param("run", marks=pytest.mark.slow)])
def test_a_replay_beside_a_listener_uses_the_mended_script_and_leaves_the_last_run(project, mqtt, postgres, command):
    project.job(SCRIPT, source=mqtt.source(), sinks=[{"type": "store"}, {"type": "postgres", "dsn": postgres.dsn}])
    process = listening(project) if command == "serve" else Listener(project, "job").until_said()
    mqtt.send({"v": 1}, {"w": 2}, b"not JSON")
    wait_for(lambda: len(project.query("SELECT id FROM rejects")) == 2, "the rejects")
    project.write("job/parser.py", LENIENT)
    if command == "serve":
        process.wait("run_finished")
    else:
        assert "only under `pointsmith serve`" in project.cli("pause", "job", status=1).stderr
    before = library.runs("job"), library.last_runs()

    said = project.cli("rejects", "replay", "job", status=3).stderr
    assert "2 messages read, 1 point written, 1 rejected" in said and "Rejected plant/pump" in said
    assert (library.runs("job"), library.last_runs()) == before
    assert "no reject 99" in project.cli("rejects", "replay", "job", 99, status=2).stderr
    assert "1 reject dismissed" in project.cli("rejects", "dismiss", "job", "--all").stderr

    mqtt.send({"v": 3})
    assert stored(project, 3) == [1, 2, 3] and not project.query("SELECT id FROM rejects")
    assert (status(project)["state"], status(project)["pid"]) == ("running", process.process.pid)
    assert not (process.stop() if command == "serve" else process.stop(status=3))
    assert postgres.query("SELECT value FROM points ORDER BY 1") == [(1,), (2,), (3,)]
    assert status(project)["state"] == "stopped"


@pytest.mark.slow
def test_a_pause_outlasts_a_kill_and_the_inbox_still_fills(project, mqtt):
    project.job(SCRIPT, source=mqtt.source(qos=0))
    served = listening(project)
    project.cli("pause", "job")
    served.process.kill()
    served.process.wait()
    assert (status(project)["state"], status(project)["paused"]) == ("stopped", True)
    # The run ended cleanly, but the inbox may have filled since.
    journal = Path(f"{project.store}.journal")
    journal.rename("elsewhere")
    assert "is missing" in project.cli("run", "job", status=1).stderr
    Path("elsewhere").rename(journal)

    served = listening(project)
    assert "paused" in served.wait("job_loaded")["message"]
    mqtt.send(*readings(1, 2))
    wait_for(lambda: served.metric("pointsmith_inbox_messages", name="job") == 2, "the inbox to fill")
    with mqtt.down():
        unhealthy(served, "source")
    healthy(served)
    assert served.metric("pointsmith_job_paused", name="job") == 1 and not project.query("SELECT * FROM points")
    project.cli("resume", "job")
    assert stored(project, 2) == [1, 2]
    assert "paused" not in [entry["event"] for entry in library.recent_log("job")]
    assert "resumed" in [entry["event"] for entry in library.recent_log("job")]
    assert served.stop() == 0


@pytest.mark.slow
def test_health_names_each_cause_and_recovers(project, mqtt, postgres):
    postgres.query("DROP ROLE IF EXISTS writer; CREATE ROLE writer SUPERUSER LOGIN")
    sink = {"type": "postgres", "dsn": postgres.dsn.replace("postgres@", "writer@")}
    project.job(SCRIPT, source=mqtt.source(), sinks=[{"type": "store"}, sink])
    served = listening(project)

    mqtt.send(b"not JSON", b"nor this")
    assert "Every message is being rejected" in unhealthy(served, "rejects")
    mqtt.send(*readings(1))
    healthy(served)
    served.wait("healthy")
    assert abs(served.metric("pointsmith_last_message_timestamp_seconds", name="job") - time.time()) < 120

    with mqtt.down():
        assert str(mqtt.port) in unhealthy(served, "source")
        assert served.metric("pointsmith_source_connected", name="job") == 0
    healthy(served)
    assert served.metric("pointsmith_source_connected", name="job") == 1

    postgres.query("ALTER ROLE writer NOLOGIN")
    postgres.query("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'writer'")
    mqtt.send(*readings(2, 3))
    assert "postgres" in unhealthy(served, "sink postgres")
    assert stored(project, 3) == [1, 2, 3]
    assert served.metric("pointsmith_sink_lag_records", name="job", sink="postgres") == 2
    postgres.query("ALTER ROLE writer LOGIN")
    healthy(served)

    def notebook():
        try:
            return duckdb.connect(project.store)
        except duckdb.IOException:
            return None

    with wait_for(notebook, "the store"):
        mqtt.send(*readings(4))
        assert "The store" in unhealthy(served, "sink store")
        assert [(sink["name"], sink["behind"]) for sink in status(project)["sinks"]] == [("store", 1), ("postgres", 0)]
        assert postgres.query("SELECT value FROM points ORDER BY 1") == [(1,), (2,), (3,), (4,)]
    healthy(served)
    assert stored(project, 4) == [1, 2, 3, 4]
    assert served.stop() == 0 and len(served.events("run_finished")) == 1


@pytest.mark.slow
def test_a_sink_that_refuses_every_record_is_unhealthy_until_it_takes_one(project, mqtt, postgres):
    postgres.query("CREATE TABLE readings (v bigint CHECK (v > 0))")
    sinks = [{"type": "store"}, {"type": "postgres", "dsn": postgres.dsn}]
    project.job("app.WriteRow('readings', {'v': input.Json['v']})", source=mqtt.source(), sinks=sinks)
    served = listening(project)
    mqtt.send(*readings(-1, -2))
    assert "'postgres' is refusing every record" in unhealthy(served, "sink postgres")
    mqtt.send(*readings(1))
    healthy(served)
    assert served.stop() == 0
    shutil.rmtree(f"{project.store}.journal")  # After a clean stop, it held nothing.
    served = listening(project)
    assert served.stop() == 0


@pytest.mark.slow
def test_a_full_journal_is_unhealthy_until_there_is_room(project, mqtt):
    project.job(SCRIPT, source=mqtt.source(), journal={"size": "1MiB"})
    served = listening(project)
    project.cli("pause", "job")
    noise = random.Random(1)
    mqtt.send(*({"v": number, "filler": noise.randbytes(25_000).hex()} for number in range(40)))
    assert "The journal is full" in unhealthy(served, "journal")
    project.cli("resume", "job")
    assert stored(project, 40) == list(range(40))
    healthy(served)
    assert served.stop() == 0


def test_a_plain_run_stays_connected_while_other_work_has_the_job_and_then_carries_on(project, mqtt, monkeypatch):
    def alone(hosted, reporter, stop):
        with hosted.alone(stop):
            mqtt.send(*readings(2))
            wait_for(lambda: hosted.runtime.journal.inbox.count() == 1, "the inbox to fill")

    monkeypatch.setitem(OPERATIONS, "alone", alone)
    project.job(SCRIPT, source=mqtt.source(qos=0))
    stop, notices, reporter = threading.Event(), [], library.Reporter()
    reporter.notice = notices.append
    with ThreadPoolExecutor() as threads:
        run = threads.submit(library.run, "job", workers=1, reporter=reporter, stop=stop)
        try:
            wait_for(lambda: "Listening to plant/#." in notices, "the subscription")
            mqtt.send(*readings(1))
            stored(project, 1)
            project.write("job/parser.py", SCRIPT.replace("['v']", "['v'] * 10"))
            remote_jobs(project.store)["job"].ask("alone")
            assert stored(project, 2) == [1, 20]
        finally:
            stop.set()
    assert run.result().read == 2 and notices.count("Listening to plant/#.") == 1
