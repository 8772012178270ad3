"""Taking a message, the diff and reprocessing, from the editor."""

import itertools
import re
import threading
from contextlib import contextmanager

import pytest

from pointsmith import library
from tests.support.mqtt import mqtt as mqtt
from tests.support.servers import wait_for
from tests.support.serving import Served

pytestmark = pytest.mark.slow

START = "app.Entity, app.Time = 'boiler', 1_700_000_000 + input.Json['n']\n"
WRONG = START + "app.WritePoint('temp', input.Json['f'] + 0)"
RIGHT = START + "app.WritePoint('temp', (float(input.Json['f']) - 32) * 5 / 9)"
VALUES = "SELECT value FROM points WHERE name = 'temp' ORDER BY time"


def reading(n):
    """It is 100 + 5n degrees Celsius. The fourth is text, which the wrong script rejects."""
    return {"n": n, "f": str(212 + 9 * n) if n == 3 else 212 + 9 * n}


@contextmanager
def sending(mqtt, sent):
    stop = threading.Event()

    def send():
        for n in itertools.takewhile(lambda _: not stop.wait(0.1), itertools.count(len(sent))):
            mqtt.send(reading(n))
            sent.append(n)

    (thread := threading.Thread(target=send)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_a_wrong_script_is_mended_diffed_and_reprocessed_beside_serve(project, mqtt, postgres, visit):
    sinks = [{"type": "store"}, {"type": "postgres", "dsn": postgres.dsn}]
    job = project.job(WRONG, name="user_scripts/plant", source=mqtt.source(), sinks=sinks)
    served, sent = Served(project), list(range(5))
    wait_for(lambda: library.status(job)[0].connected, "the subscription")
    mqtt.send(*map(reading, sent))
    wait_for(lambda: len(project.query(VALUES)) == 4, "the wrong values")
    user = visit(at="view=editor").settled()
    user.page.evaluate("window.isSamePage = true")

    user.press("Take")
    user.page.locator(".taken").filter(has_text='"n": 3').click()
    user.sees(".problem", "TypeError")
    with sending(mqtt, sent):
        user.press("Take")
        user.tab("Live")
        user.page.locator(".taken").filter(has_text="1 record").first.click()
        user.sees(".grid", "boiler")
        user.expect(user.page.get_by_label("Topic")).to_have_value("plant/pump")

        user.paste("script", RIGHT)
        user.press("Diff against history")
        user.sees(".diff-row", re.compile("temp.*boiler.*212 → 100.0"))
        user.sees(".diff-pane .status", "1 now passing")
        user.sees(".change-chart", re.compile("Before.*After"))
        assert user.page.locator(".change-chart path[fill=none][stroke-width='1.5']").count() >= 2
        assert (job / "parser.py").read_text() == WRONG

        user.press("Reprocess")
        user.sees_no(".dialog-warning")
        user.press("Save and reprocess")
        user.sees(".ending .good", re.compile(r"Reprocessed (\d+) messages of plant: \1 records written"))
        count = len(sent)
        wait_for(lambda: len(sent) > count + 3, "more messages")

    right = [(100 + 5 * n,) for n in sent]
    for query in project.query, postgres.query:
        wait_for(lambda: len(query(VALUES)) >= len(sent), "every point")  # noqa: B023
        assert query(VALUES) == right
    assert project.query("FROM rejects") == []
    user.press("Compare")
    user.sees(".diff-pane .status", f"{len(sent)} messages · no difference")
    assert user.page.evaluate("window.isSamePage") and library.status(job)[0].pid == served.process.pid

    with postgres.down():
        user.press("Reprocess")
        user.page.get_by_role("dialog").get_by_role("button", name="Reprocess").click()
        user.sees(".trouble", "'postgres' is not available")
        user.press("Stop")
        user.sees(".ending .bad", re.compile("was stopped.*Nothing was replaced", re.DOTALL))


def test_without_serve_the_page_reprocesses_and_tells_how_that_ended(project, visit):
    project.write_lines("user_scripts/inbox/day.jsonl", map(reading, range(3)))
    sinks = [{"type": "store"}, {"type": "file", "name": "copy", "path": "copy.jsonl"}]
    job = project.job(WRONG, name="user_scripts/plant", sinks=sinks)
    user = visit()
    user.press("Diff against history")
    user.sees(".diff-pane .empty", "no history")
    project.cli("run", job)

    user.press("Take")
    user.page.get_by_label("Containing").fill("221")
    user.expect(user.page.locator(".taken")).to_have_count(1)
    user.tab("Live")
    user.sees(".taking .empty", "No process runs this job")
    user.page.get_by_label("Containing").fill("")
    project.write_lines("user_scripts/inbox/next.jsonl", [reading(4)])
    user.tab("Past")
    user.expect(user.page.locator(".taken")).to_have_count(3)
    user.tab("Live")
    user.press("Start a dry run")
    user.sees(".taken", '"n": 4')
    user.tab("Past")
    user.expect(user.page.locator(".taken")).to_have_count(3)
    user.press("Take all")
    user.sees(".status", "3 messages · 3 records")

    def reprocess(*, leave_out):
        user.press("Reprocess")
        if leave_out:
            user.choose("The sink copy", "Leave it as it is (--leave-out)")
        user.page.get_by_role("dialog").get_by_role("button", name="eprocess").click()
        user.sees_no(".dialog")

    user.paste("script", "app.Reject('no')")
    user.press("Diff against history")
    user.sees(".diff-pane .status", "3 removed, 3 now rejected")
    user.page.get_by_label("Since").fill("1h")
    user.sees(".diff-pane .status.outdated", "")
    reprocess(leave_out=False)
    user.sees(".ending .bad", "The sink 'copy' cannot delete")
    reprocess(leave_out=True)
    user.sees(".ending .bad", "nothing but rejects")
    assert project.query(VALUES) == [(212,), (221,), (230,)]

    user.paste("script", RIGHT)
    user.press("Compare")
    user.page.get_by_role("button", name="Open the message").first.click()
    user.sees(".status", "1 message · 1 record")
    user.press("Diff against history")
    user.sees(".diff-row", "212 → 100.0")
    reprocess(leave_out=True)
    user.sees(".ending .good", "Reprocessed 3 messages of plant")
    assert project.query(VALUES) == [(100,), (105,), (110,)]
