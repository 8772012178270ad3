import re

import pytest

from tests.support.mqtt import mqtt as mqtt
from tests.support.servers import wait_for
from tests.support.serving import Served

pytestmark = pytest.mark.slow


def test_a_listener_is_followed_through_the_loss_of_its_broker_its_database_and_serve(project, visit, mqtt, postgres):
    sinks = [{"type": "store"}, {"type": "postgres", "name": "db", "dsn": postgres.dsn}]
    project.job(name="pumps", source=mqtt.source(), sinks=sinks), project.job(name="idle")
    served = Served(project)
    user = visit(at="job=pumps")
    user.sees(".serving.good", "serve is running")
    user.sees_row("Jobs", "pumpsListening")
    user.tab("Data")
    user.sees(".empty", "pumps has stored no records")
    for count in 1, 2:
        mqtt.send({"rpm": 1450 + count})
        user.sees(".extent", f"{count} point")
        user.sees_row("Records", str(1450 + count))

    user.tab("Jobs")
    user.sees(".fact", "Per minute2")
    with mqtt.down():
        user.sees("tbody tr:first-child", re.compile("pumpsDisconnected"))
        user.expect(user.page).to_have_title(re.compile("^1 failing"))
    user.sees_row("Jobs", "pumpsListening")
    with postgres.down():
        mqtt.send({"rpm": 1453})
        user.sees_row("Jobs", re.compile("pumpsSink down.*db 1 ·"))
        user.sees_row("Sinks", "dbDown1"), user.sees_row("Sinks", "storeUp to date")
    user.sees_row("Sinks", "dbUp to date")
    assert postgres.query("SELECT count(*) FROM points") == [(3,)]

    user.press("Pause")
    user.sees_row("Jobs", "pumpsPaused")
    mqtt.send({"rpm": 1454})
    user.sees(".fact", "Inbox1")
    user.press("Resume")
    user.sees_row("Jobs", "pumpsListening"), user.sees(".fact", "Inbox0")
    user.tab("Log")
    user.sees_row("Log", "It goes on from where it was")

    served.process.kill()
    user.sees(".serving.bad", "serve has stopped")
    user.sees_row("Jobs", "pumpsStopped")
    user.sees_no("button", "Pause")
    Served(project)
    user.sees_row("Jobs", "pumpsListening")


def test_a_serve_on_another_store_is_found_when_it_starts_and_runs_a_job_now(project, visit, monkeypatch):
    project.job(name="jobs/daily", schedule={"cron": "0 6 1 1 *"}, source={"type": "file", "path": "../../inbox/*"})
    project.write_lines("inbox/a.jsonl", [{"v": 1}])
    user = visit("jobs", at="view=jobs")
    user.sees(".serving", "serve is not running"), user.sees_row("Jobs", "dailyNot running")
    monkeypatch.setenv("POINTSMITH_STORE", str(project.folder / "data" / "other.duckdb"))
    (project.folder / "data").mkdir()
    Served(project, "jobs")
    user.sees_row("Jobs", re.compile(r"dailyScheduled.*in \d"))
    user.page.get_by_role("button", name="Run now").dblclick()
    user.sees_row("Runs", re.compile(r"Done.* s110"))
    user.tab("Data")
    user.sees(".extent", "1 point")
    assert len(project.cli("runs", "daily", "--format", "jsonl").records) == 1


def test_failing_jobs_come_first_fifty_to_a_page_without_serve(project, visit):
    for number in range(52):
        project.job(name=f"job-{number:02}")
    project.job("def (", name="zz")
    user = visit(at="view=jobs")
    user.sees("tbody tr:first-child", re.compile("zzBroken.*parser.py"))
    user.expect(user.page.locator(".jobs-pane tbody tr")).to_have_count(50)
    user.press("Next page")
    user.row("Jobs", "job-51").click()
    user.sees(".job-name", "job-51")
    user.page.get_by_label("Find a job").fill("BROKEN")
    user.expect(user.page.locator(".jobs-pane tbody tr")).to_have_count(1)
    project.job(name="zz")
    user.sees(".empty", "No job matches")
    user.tab("Editor")
    user.sees(".picker", "job-51")
    wait_for(lambda: user.page.url.endswith("view=editor&job=job-51"), "the URL")
