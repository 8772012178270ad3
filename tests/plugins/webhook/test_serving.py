"""Under `serve`, with the real inbox."""

import json
import os

import pytest

from tests.support.servers import free_port, wait_for
from tests.support.serving import Served
from tests.support.webhooks import accepted, post

TOKEN = "hook-token-1234"
SIGNED = {"Authorization": f"Bearer {TOKEN}"}
SCRIPT = 'app.WritePoint("{name}", input.Json["n"], entity=input.Topic)'


def until_listening(served, jobs):
    wait_for(lambda: json.dumps(served.events()).count("Listening to") >= jobs, "the listeners")


def until_stored(project, count):
    select = "SELECT job, entity, name, value FROM points ORDER BY value"
    return wait_for(lambda: len(found := project.query(select)) >= count and found, f"{count} points")


def test_two_jobs_share_a_port_through_a_pause_and_reloads(project):
    port = free_port()
    source = {"type": "webhook", "port": port, "token": TOKEN}
    blocks = [{"topic": "raw", "decode": "bytes", "script": "raw.py"}, {"script": "parser.py"}]
    project.write("a/raw.py", 'app.WritePoint("size", len(input.Bytes), entity=input.Topic)')
    project.job(SCRIPT.format(name="old"), name="a", source=source | {"path": "/a"}, process=blocks)
    project.job(SCRIPT.format(name="old"), name="b", source=source | {"path": "/b"})
    served = Served(project)
    until_listening(served, 2)

    project.cli("pause", "b")
    assert post(port, "/b/valve", {"n": 1}, SIGNED).status == 202
    assert post(port, "/a/pump", {"n": 2}, SIGNED).status == 202
    assert post(port, "/a/raw", b"1\n2\n3", SIGNED).status == 202
    assert until_stored(project, 2) == [("a", "pump", "old", 2), ("a", "raw", "size", 5)]

    project.job(SCRIPT.format(name="new"), name="b", source=source | {"path": "/b", "token": "another-token"})
    until_listening(served, 3)
    assert post(port, "/b/valve", {"n": 0}, SIGNED).status == 401
    assert post(port, "/b/valve", {"n": 6}, {"Authorization": "Bearer another-token"}).status == 202
    assert post(port, "/a/pump", {"n": 7}, SIGNED).status == 202
    project.cli("resume", "b")
    found = until_stored(project, 5)
    assert [(job, name, value) for job, _, name, value in found if job == "b"] == [("b", "new", 1), ("b", "new", 6)]
    assert served.get("/health").status_code == 200

    assert post(port, f"/a/pump?event=up&token={TOKEN}", b"{oops", SIGNED | {"Cookie": TOKEN}).status == 202
    [reject] = wait_for(lambda: project.query("SELECT * FROM rejects"), "the reject")
    assert served.stop() == 0
    assert "event" in str(reject)
    assert TOKEN not in str((reject, served.events()))


def test_a_job_that_would_post_to_its_own_webhook_is_refused(project):
    port = free_port()
    sinks = [{"type": "http", "url": f"http://127.0.0.1:{port}/in/again"}]
    job = project.job(source={"type": "webhook", "port": port, "path": "/in"}, sinks=sinks)
    assert "consume its own output" in project.cli("check", job, status=None).stderr


@pytest.mark.slow
def test_a_full_journal_is_503_and_unhealthy_until_there_is_room(project):
    port = free_port()
    project.job(SCRIPT.format(name="n"), source={"type": "webhook", "port": port}, journal={"size": "1MiB"}, history=0)
    served = Served(project)
    until_listening(served, 1)
    project.cli("pause", "job")
    count = 0
    while (reply := post(port, "/a", {"n": count, "filler": os.urandom(50_000).hex()})).status == 202:
        count += 1
        assert count < 100
    assert (reply.status, "full" in reply.text, reply.headers["Retry-After"]) == (503, True, "5")
    assert "journal is full" in served.get("/health/job").text
    project.cli("resume", "job")
    wait_for(lambda: accepted(port, "/a", {"n": count}), "room")
    assert [row[-1] for row in until_stored(project, count + 1)] == list(range(count + 1))
    assert served.stop() == 0
