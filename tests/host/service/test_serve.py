"""`serve` as a process, with real jobs that poll a local server."""

import os
import socket
import threading

import pytest
from paho.mqtt.publish import single as publish

from pointsmith import library
from tests.support.fakes import sqlite_points
from tests.support.http import Reply, web_server
from tests.support.postgres import postgres, postgres_server  # noqa: F401
from tests.support.project import ROOT
from tests.support.servers import free_port, program, server, wait_for
from tests.support.serving import Served
from tests.support.targets import DeltaPlace


def polling(web, path="/", schedule="300ms", **source):
    return {"source": {"type": "http", "url": web.url + path, "retries": 0} | source, "schedule": schedule}


def test_the_shipped_job_polls_a_local_server(project):
    page = (ROOT / "samples/turbines/status.json").read_text()
    with web_server({"/status.json": page}) as web:
        environment = os.environ | {"TURBINES_URL": f"{web.url}/status.json", "TURBINES_SCHEDULE": "* * * * * ?"}
        served = Served(project, ROOT / "user_scripts/turbines", env=environment)
        served.wait("run_finished", skipped={"unchanged responses": 1})
        web.routes["/status.json"] = page.replace("06:00:00", "06:10:00")
        served.wait("run_finished", 2, read=1)
        assert served.address.startswith("http://127.0.0.1:") and served.get("/health").json()["status"] == "ok"
        assert served.metric("pointsmith_records_total", name="turbines", kind="point") == 12
        assert served.stop() == 0
    # The second page repeated t-02's reading.
    assert project.query("SELECT entity, count(*) FROM points GROUP BY 1 ORDER BY 1") == [("t-01", 6), ("t-02", 3)]
    assert served.events()[-1]["event"] == "stopped"


@pytest.mark.parametrize(("schedule", "runs", "keeps_log"), [("300ms", 2, True), ("1h", 1, False)])
def test_only_frequent_runs_leave_the_stores_checkpoint_until_the_stop(project, schedule, runs, keeps_log):
    log = project.store.with_name(f"{project.store.name}.wal")
    with web_server({"/": {"v": 1}}) as web:
        job = project.job(**polling(web, schedule=schedule))
        served = Served(project)
        served.wait("run_finished", runs)
        library.pause(job, store=project.store)
        assert log.exists() == keeps_log
        assert served.stop() == 0
    assert not log.exists()


def test_a_sink_that_is_down_does_not_hold_up_the_schedule(project, fakes):
    with web_server({"/": {"v": 1}}) as web:
        job = project.job(
            **polling(web), sinks=[{"type": "store"}, {"type": "sqlite", "path": "sink.db"}], retry_for="1h"
        )
        (job / "down").touch()
        served = Served(project)
        served.wait("run_finished", 3, result="failed")
        (job / "down").unlink()
        served.wait("run_finished", result="ok")
        assert served.stop() == 0
    assert len(sqlite_points(job / "sink.db")) >= 4


def test_jobs_that_fail_hang_or_do_not_load_leave_the_others_running_and_sigterm_commits(project):
    release = threading.Event()
    routes = {"/": {"v": 1}, "/down": Reply("key-in-error", 500), "/hang": lambda asked: release.wait(60)}
    with web_server(routes) as web:
        project.job(name="good", **polling(web))
        project.job(name="down", **polling(web, "/down", auth={"type": "bearer", "token": "key-in-error"}))
        project.job("def (", name="broken", **polling(web))
        project.job(name="old/good", **polling(web))
        project.job(name="by-hand")
        project.job(name="hung", commit_interval="1h", **polling(web, "/${ITEM}", item_list=["first", "hang"]))
        web.routes["/first"] = {"early": 1}
        served = Served(project)
        served.wait("run_finished", 2, job="down", result="failed")
        served.wait("run_finished", 3, job="good", result="ok")

        health = served.get("/health").json()
        statuses = {name: job["status"] for name, job in health["jobs"].items() if "/" not in name}
        assert statuses == {"good": "ok", "down": "failing", "broken": "broken", "hung": "ok", "by-hand": "ok"}
        assert health["status"] == "degraded" and "500" in health["jobs"]["down"]["error"]
        assert [served.get(page).status_code for page in ("/health", "/live")] == [503, 200]
        assert [served.get(f"/health/{name}").status_code for name in ("good", "down", "other")] == [200, 503, 404]
        assert served.metric("pointsmith_job_broken", name="broken") == 1
        assert served.metric("pointsmith_job_running", name="hung") == 1
        assert "no `schedule`" in served.wait("job_loaded", job="by-hand")["message"]
        assert any("'good' is taken" in entry["message"] for entry in served.events("job_broken"))
        assert "key-in-error" not in str([health, served.events()])

        assert web.targets.count("/hang") == 1
        assert not project.query("SELECT * FROM points WHERE job = 'hung'")
        assert served.stop() == 0
        release.set()
    assert project.query("SELECT name FROM points WHERE job = 'hung'") == [("early",)]
    assert served.events("run_finished", job="hung")[0]["result"] == "stopped"


def serve_a_full_load_four_times(project, sink):
    project.write_lines("inbox/a.jsonl", [{"number": 1}, {"number": 2}])
    script = "app.WriteRow('readings', {'number': input.Json['number']})"
    project.job(script, targets={"readings": {"mode": "replace"}}, sinks=[{"type": "store"}, sink], schedule="100ms")
    served = Served(project)
    served.wait("run_finished", 4)
    project.job(script, schedule={"enabled": False})
    served.wait("job_reloaded")
    assert served.stop() == 0
    assert [entry["result"] for entry in served.events("run_finished")[:4]] == ["ok"] * 4
    assert project.query("SELECT number FROM readings") == [(1,), (2,)]


def test_each_run_replaces_a_delta_table(project):
    place = DeltaPlace(project.folder)
    serve_a_full_load_four_times(project, {"type": "delta", **place.settings})
    assert sorted(place.values("number", "readings")) == [1, 2]


def test_each_run_replaces_a_postgres_table(project, postgres):  # noqa: F811
    serve_a_full_load_four_times(project, {"type": "postgres", "dsn": postgres.dsn})
    assert postgres.query("SELECT number FROM readings ORDER BY 1") == [(1,), (2,)]


@pytest.mark.slow
def test_a_changed_job_is_reloaded_and_a_broken_change_leaves_the_old_one(project):
    def wait_for_points(name, more=1):
        count = f"SELECT count(*) FROM points WHERE name = '{name}'"
        before = project.query(count)[0][0]
        wait_for(lambda: project.query(count)[0][0] >= before + more, f"points named {name}")

    with web_server({"/": {"v": 1}}) as web:
        served = Served(project)
        project.write("job/naming.py", "NAME = 'one'")
        project.write("job/init.py", "from naming import NAME")
        process = {"script": "parser.py", "init": "init.py"}
        project.job("app.WritePoint(NAME, 1)", process=process, **polling(web))
        served.wait("run_finished", read=1)

        project.write("job/naming.py", "NAME = 'two'")
        wait_for_points("two")

        for text, cause in (("def (", "init.py"), ("NAME = 1 / 0", "ZeroDivisionError")):
            count = len(served.events("job_broken"))
            project.write("job/init.py", text)
            message = served.wait("job_broken", count + 1)["message"]
            assert "previous version keeps running" in message and cause in message
            wait_for_points("two", more=2)

        project.write("job/init.py", "NAME = 'three'")
        wait_for_points("three")
        assert served.get("/health/job").status_code == 200 and not served.events("run_finished", result="failed")

        (project.folder / "job/job.yaml").unlink()
        served.wait("job_removed")
        wait_for(lambda: served.get("/health").json()["jobs"] == {}, "the job to leave the health check")
        assert served.stop() == 0


@pytest.mark.slow
def test_a_listener_is_restarted_until_its_broker_is_up(project):
    port = free_port()
    project.job(source={"type": "mqtt", "host": "127.0.0.1", "port": port, "topic": "plant"})
    served = Served(project)
    served.wait("restart")
    assert served.get("/health/job").status_code == 503
    settings = project.write("broker.conf", f"listener {port} 127.0.0.1\nallow_anonymous true\n")
    with server([program("mosquitto"), "-c", settings], port, project.folder / "broker.log"):
        served.wait("notice", message="Listening to plant.")
        publish("plant", '{"v": 1}', qos=1, hostname="127.0.0.1", port=port)
        wait_for(lambda: served.get("/health/job").is_success, "the first commit")
        assert served.stop() == 0
    assert project.query("SELECT name, value FROM points") == [("v", 1)]


@pytest.mark.slow
def test_between_its_runs_a_served_job_can_be_run_by_hand_or_asked_and_replays_with_the_services_secrets(project):
    project.write_lines("inbox/a.jsonl", [{"v": 1}, {"w": 2}])
    source = {"type": "file", "path": "${ENV.SERVED_INBOX}/*"}
    project.job("app.WritePoint('v', input.Json['v'])", source=source, schedule="1h")
    environment = os.environ | {"SERVED_INBOX": str(project.folder / "inbox")}
    served = Served(project, env=environment)
    served.wait("run_finished", result="rejects")
    wait_for(lambda: library.status("job")[0].state == "waiting", "the job to wait")

    project.write("job/parser.py", "app.ProcessJson()")
    before = library.runs("job")
    assert library.replay_rejects("job").written.total() == 1 and library.runs("job") == before
    served.wait("job_reloaded")

    project.write_lines("inbox/b.jsonl", [{"v": 3}])
    assert project.spawn("run", "job", env=environment).wait(60) == 0
    project.write_lines("inbox/c.jsonl", [{"v": 4}])
    library.run_now("job")
    served.wait("run_finished", result="ok", read=1)
    assert project.query("SELECT value FROM points ORDER BY 1") == [(1,), (2,), (3,), (4,)]
    assert served.stop() == 0 and not list(project.folder.rglob("*.sock"))


def test_a_missing_folder_and_a_taken_port_are_usage_errors(project):
    assert "no folder" in project.cli("serve", "nowhere", status=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in project.cli("serve", ".", "--port", taken.getsockname()[1], status=2).stderr
