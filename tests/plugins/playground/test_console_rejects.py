import json
import re

import pytest

from pointsmith import library
from tests.support.mqtt import mqtt as mqtt
from tests.support.servers import free_port, wait_for
from tests.support.serving import Served

pytestmark = pytest.mark.slow

WRONG, MENDED = 'app.WritePoint("t", input.Json["temp"])', 'app.WritePoint("t", input.Json["Temp"])'
COUNT = "SELECT count(*) FROM points"


def with_rejects(project, count, *, name="job", **settings):
    job = project.job(WRONG, name=name, **settings)
    project.write_lines("inbox/a.jsonl", [{"Temp": 100 + number} for number in range(count)])
    project.cli("run", job, status=3)
    return job


def on_row(user, text, action):
    return user.row("Rejects", text).get_by_role("button", name=action)


def test_a_reject_opens_in_the_editor_and_is_replayed_after_the_fix(project, visit):
    project.job(name="another")
    job = project.job(WRONG)
    project.write_lines("inbox/a.jsonl", [{"temp": 1}, {"Temp": 2}, {"nothing": 3}])
    project.cli("run", job, status=3)
    user = visit(at="view=rejects&job=job")
    on_row(user, "a.jsonl, line 2", "Open").click()
    user.sees(".message-pane .cm-content", '"Temp": 2')
    user.sees(".problem", "KeyError")
    user.paste("script", 'app.WritePoint("t", input.Json.get("temp") or input.Json["Temp"])')
    user.sees(".status.good", "1 record")

    user.tab("Rejects")
    on_row(user, "line 2", "Replay").click()
    user.press("Save and replay")
    user.sees(".notice.good", "job: Replayed 1 reject: 1 record written, 0 still rejected")
    user.sees_no("tbody tr", "line 2")
    user.press("Replay all")
    user.sees(".notice.warn", "1 still rejected")
    assert project.query("SELECT value FROM points ORDER BY value") == [(1,), (2,)]
    assert project.query("SELECT count(*) FROM rejects") == [(1,)]


def test_groups_search_paging_download_and_dismissal_act_on_what_is_listed(project, visit):
    project.write_lines("inbox/a.jsonl", [{"temp": f"v{number}"} for number in range(60)] + [{"other": "Needle"}])
    project.write("inbox/b.jsonl", b'{"temp": "\xff"}\n')
    project.cli("run", project.job('float(input.Json["temp"])'), status=3)
    user = visit(at="view=rejects")
    user.sees_row("Reasons", "62All reasons")
    last = user.download(user.page.get_by_role("button", name="Download all").click)[1].splitlines()[-1]
    assert "message_base64" in json.loads(last)
    user.row("Reasons", re.compile("^60.*ValueError")).click()
    user.sees(".pager", "of 60")
    user.press("Next page")
    user.row("Rejects", "'v0'").click()
    user.sees(".reject-message", '"temp": "v0"')
    assert user.download(on_row(user, "'v0'", "Download").click) == ("job-reject-1.json", b'{"temp": "v0"}')
    name, lines = user.download(lambda: user.press("Download all"))
    messages = [json.loads(json.loads(line)["message"]) for line in lines.splitlines()]
    assert (name, messages) == ("job-rejects.jsonl", [{"temp": f"v{number}"} for number in range(60)])

    on_row(user, "'v0'", "Dismiss").click()
    user.press("Cancel")
    user.sees_no(".dialog")
    user.press("Dismiss all")
    user.sees(".dialog", "Dismiss 60 rejects?")
    user.page.get_by_role("dialog").get_by_role("button", name="Dismiss").click()
    user.sees_row("Reasons", re.compile("^2All reasons"))
    user.page.get_by_label("Search", exact=True).fill("needle")
    user.sees(".rejects-pane", "1 listed")
    user.sees_row("Rejects", "KeyError")
    assert project.query("SELECT id FROM rejects ORDER BY id") == [(61,), (62,)]


def test_with_two_jobs_of_one_name_the_clash_is_shown_and_nothing_runs(project, visit):
    job = with_rejects(project, 1, name="b/oven", source={"type": "file", "path": "../../inbox/*"})
    project.write(job / "parser.py", MENDED)
    user = visit(at="view=rejects&job=b/oven")
    user.sees_row("Rejects", "KeyError")
    project.job('app.WritePoint("t", input.Json["Temp"] * 1.8 + 32)', name="a/oven")
    user.press("Replay all")
    user.sees(".notice.bad", "Nothing was done. a/oven/job.yaml and b/oven/job.yaml have the same name, 'oven'")
    on_row(user, "KeyError", "Dismiss").click()
    user.sees(".toast.bad", "the same name")
    user.tab("Jobs")
    for label in "a/oven", "b/oven":
        user.sees_row("Jobs", f"{label}Name clash")
    assert project.query("SELECT (SELECT count(*) FROM points), count(*) FROM rejects") == [(0, 1)]


def test_a_replay_leaves_a_failed_job_failed_and_tells_of_a_sink_that_is_down(project, visit):
    job = project.job(WRONG, max_rejects=2)
    project.write_lines("inbox/a.jsonl", [{"Temp": number} for number in range(2)] + [{"temp": 1}] + [{}] * 3)
    project.cli("run", job, status=1)
    project.write(job / "parser.py", MENDED)
    user = visit(at="view=rejects")
    on_row(user, "a.jsonl, line 1", "Replay").click()
    user.sees(".notice.good", "1 record written")
    user.tab("Jobs")
    user.sees_row("Jobs", re.compile("jobFailed.*Stopped at"))
    user.sees_row("Runs", "Failed")

    down = {"type": "mqtt", "name": "cloud", "host": "127.0.0.1", "port": free_port(), "topic": "t", "format": "jsonl"}
    project.job(MENDED, sinks=[down], retry_for=1)
    user.tab("Rejects")
    on_row(user, "a.jsonl, line 2", "Replay").click()
    user.sees(".notice.bad", re.compile("did not finish.*'cloud'"))
    user.sees_no(".notice", re.compile("written|0 still"))
    [(left,)] = project.query("SELECT count(*) FROM rejects")
    user.sees(".notice.bad", "Still rejected: 1 of 1" if left else "the journal keeps 1 record")


def test_a_replay_beside_a_listener_says_what_waits_for_a_sink_that_is_down(project, visit, mqtt, postgres):
    job = project.job(WRONG, source=mqtt.source(), sinks=[{"type": "postgres", "name": "db", "dsn": postgres.dsn}])
    served = Served(project)
    user = visit(at="view=jobs")
    user.sees_row("Jobs", "Listening")
    user.tab("Rejects")
    mqtt.send({"temp": 99}, {"Temp": 100})
    user.sees_row("Rejects", "KeyError")
    wait_for(lambda: postgres.query("SELECT to_regclass('points')")[0][0], "the table")
    wait_for(lambda: postgres.query(COUNT) == [(1,)], "the first point")
    project.write(job / "parser.py", MENDED)
    served.wait("job_reloaded")
    with postgres.down():
        user.press("Replay all")
        user.sees(".notice.bad", "did not finish. The sink 'db' is down, and the journal keeps 1 record for it")
        user.sees(".empty", "No rejects")
    wait_for(lambda: postgres.query(COUNT) == [(2,)], "the replayed point")


def test_a_double_click_replays_once_and_a_long_replay_shows_progress_and_can_be_cancelled(project, visit):
    job = with_rejects(project, 2000, batch_size=20, max_rejects=2000)
    project.write(job / "parser.py", MENDED)
    user = visit(at="view=rejects")
    button = on_row(user, "line 2000", "Replay")
    button.hover()
    place = button.bounding_box()
    button.dblclick()
    user.sees(".notice.good", "Replayed 1 reject")
    user.sees_no("tbody tr", "line 2000")
    # The second click of a slow double click, which lands on whatever has moved there.
    on_row(user, "line 1999", "Replay").hover(position={"x": place["width"] / 2, "y": place["height"] / 2})
    user.page.mouse.down(click_count=2), user.page.mouse.up(click_count=2)

    project.write(job / "parser.py", f"total = sum(n * n for n in range(300_000))\n{MENDED}")
    user.press("Replay all")
    user.sees(".notice.busy", re.compile(r"Replaying, [1-9][\d,]* of 1,999 done"))
    user.press("Cancel")
    user.sees(".notice.warn", "cancelled")
    [(points, distinct, left)] = project.query(
        "SELECT count(*), count(DISTINCT value), (SELECT count(*) FROM rejects) FROM points"
    )
    assert points == distinct == 2000 - left and left
    user.sees(".notice.warn", f"Still rejected: {left:,} of 1,999")


def test_jobs_in_folders_of_one_name_are_listed_and_acted_on_apart(project, visit):
    project.write_lines("inbox/a.jsonl", [{"Temp": 100}])
    for folder, name in {"oven": "old", "user_scripts/oven": "new"}.items():
        source = {"type": "file", "path": str(project.folder / "inbox/*")}
        job = project.job(WRONG, name=folder, source=source)
        project.write(job / "job.yaml", {"name": name, "source": source, "process": {"script": "parser.py"}})
        project.cli("run", job, status=3)
    user = visit(at="view=jobs")
    user.sees_row("Jobs", re.compile("^user_scripts/oven"))
    user.row("Jobs", re.compile("^oven")).click()
    user.tab("Rejects")
    user.press("Dismiss all")
    user.page.get_by_role("dialog").get_by_role("button", name="Dismiss").click()
    user.sees(".toast", "Dismissed 1 reject")
    assert project.query("SELECT job FROM rejects") == [("new",)]


def test_a_dismissal_spares_rejects_that_came_during_its_question_and_outlasts_those_that_went(project, visit):
    job = with_rejects(project, 3)
    user = visit(at="view=rejects")
    user.press("Dismiss all")
    user.sees(".dialog", "Dismiss 3 rejects?")
    library.dismiss_rejects(job, [1])
    project.write_lines("inbox/b.jsonl", [{"Temp": 1}])
    project.cli("run", job, status=3)
    user.page.get_by_role("dialog").get_by_role("button", name="Dismiss").click()
    user.sees(".toast", "Dismissed 2 rejects")
    assert project.query("SELECT id FROM rejects") == [(4,)]


def test_a_replay_says_why_it_leaves_a_reject_that_needs_the_jobs_state(project, visit):
    job = with_rejects(project, 1)
    project.write(job / "parser.py", f'app.State["last"] = input.Json["Temp"]\n{MENDED}')
    user = visit(at="view=rejects")
    user.press("Replay all")
    user.sees(".notice.warn", re.compile("1 still rejected.*uses the job's state.*--reprocess"))
