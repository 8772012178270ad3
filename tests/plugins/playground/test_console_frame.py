import re

import pytest

from tests.support.servers import free_port
from tests.support.serving import Served

pytestmark = pytest.mark.slow

SCRIPT = 'print("printed-words")\napp.WritePoint("t", input.Json["temp"])  # script-words'


def with_data(project, **settings):
    project.write_lines("inbox/a.jsonl", [{"temp": 1}, {"other": "message-words"}])
    return project.job(SCRIPT, **settings)


def test_a_view_only_link_shows_jobs_and_data_and_nothing_private(project, visit, monkeypatch):
    monkeypatch.setenv("KEY", "secret-words")
    down = {"type": "http", "url": f"http://127.0.0.1:{free_port()}/${{ENV.KEY}}"}
    with_data(project, schedule="1h"), project.job(name="polled", source=down, schedule="1h", retry_for=0)
    project.job("password = 'file-words' (", name="broken")
    served = Served(project)
    served.wait("run_finished", job="job"), served.wait("run_finished", job="polled")
    user = visit(at="view=data&job=job")
    user.sees(".extent", "1 point")
    user.press("View-only link")
    link, sent = user.page.locator(".link").inner_text(), []
    user.page.on("websocket", lambda socket: socket.on("framereceived", lambda frame: sent.append(str(frame))))
    sent.append(user.page.goto(link).text())

    user.sees(".bar", "View only"), user.sees(".extent", "1 point")
    assert user.download(lambda: user.press("CSV"))[1].count(b"\n") == 2
    user.tab("Rejects")
    user.row("Rejects", "KeyError").click()
    user.sees(".reject-reason", "KeyError")
    user.page.get_by_label("Search", exact=True).fill("message-w")
    user.sees(".empty", "No reject matches")
    for place in "view=editor&job=broken", "view=jobs&job=job&tab=log", "view=jobs&job=polled":
        sent.append(user.page.goto(f"{link.partition('&')[0]}&{place}").text())
        user.sees_row("Jobs", "brokenBroken"), user.sees_row("Jobs", "polledFailed")
        if "broken" not in place:
            user.sees_row("Runs", re.compile("Rejects|Failed"))
    user.page.get_by_label("Find a job").fill("file-w")
    user.sees(".empty", "No job matches")
    user.page.keyboard.press("Control+s")
    user.page.goto(f"{link.partition('&')[0]}&view=data&job=job&tab=sql")
    user.sees(".extent", "1 point")
    names = user.page.locator("button").evaluate_all("all => all.map(each => each.ariaLabel ?? each.textContent)")
    assert not re.search("Editor|SQL|Log|Save|Run now|Pause|Resume|Replay|Dismiss|Download|Open|link", " ".join(names))
    everything = "".join(sent)
    assert "KeyError" in everything and user.url.partition("=")[2] not in everything
    assert not re.findall(r"\w+-words", everything)


def test_narrow_windows_keep_every_control_in_reach_and_labels_are_centred(project, visit):
    with_data(project, schedule="1h", name="a-job-with-a-rather-long-name-indeed")
    Served(project).wait("run_finished")
    user = visit(at="view=jobs")
    for view, sign in {"Jobs": "Pause", "Data": "1 point", "Rejects": "Replay all", "Editor": "parser.py"}.items():
        user.tab(view)
        user.sees(".view", sign)
        for width in 900, 640, 390:
            user.page.set_viewport_size({"width": width, "height": 700})
            for control in user.page.locator(":is(.bar, .console) :is(button, .choice):visible").all():
                control.evaluate("control => control.scrollIntoView({block: 'nearest', inline: 'nearest'})")
                user.expect(control).to_be_in_viewport(ratio=0.95)
            panes = [pane.bounding_box() for pane in user.page.locator(".console .pane:visible").all()]
            assert all(pane["x"] >= 0 and width - 30 < pane["width"] < width for pane in panes)
            assert user.page.evaluate("document.documentElement.scrollWidth") == width

    user.press("View-only link")
    user.sees(".dialog", "Copy")
    margins = """button => {
        const [outer, inner] = [button, button.querySelector(".block")].map((each) => each.getBoundingClientRect());
        return [inner.left - outer.left, outer.right - inner.right];
    }"""
    left, right = user.page.get_by_role("button", name="Copy").evaluate(margins)
    assert abs(left - right) < 1


def test_the_theme_outlasts_a_reload_and_a_restart_is_explained(project, visit):
    project.cli("run", with_data(project), status=3)
    port = free_port()
    user = visit(".", "--port", port, at="view=data")
    body = user.page.locator("body")
    user.sees(".extent", "1 point")
    user.press("Light or dark")
    user.page.reload()
    user.sees(".extent", "1 point")
    user.expect(body).to_have_class(re.compile("body--dark"))

    user.process.terminate()
    user.process.wait(60)
    user.sees(".away", "does not answer")
    user.page.evaluate("window.sameDocument = true")
    with user.page.expect_response(lambda response: response.status == 410):
        url = project.spawn("playground", "--no-open", "--port", port).stdout.readline().strip()
    user.sees(".away", "was restarted")
    assert user.page.evaluate("window.sameDocument")
    assert user.page.reload().status == 403
    user.sees("h1", "This link has expired")
    assert all(re.search("WebSocket|Failed to load resource", fault) for fault in user.faults)
    user.faults.clear()
    user.page.goto(url)
    user.settled().expect(body).to_have_class(re.compile("body--dark"))
