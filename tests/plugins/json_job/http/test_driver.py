"""The web driver, in a real Chromium against local pages."""

import json

import pytest
from pydantic import ValidationError

from pointsmith import JobError, PointsmithError
from tests.support.http import Reply
from tests.support.servers import library, program

HTML = {"Content-Type": "text/html"}
FILE = {"Content-Disposition": "attachment; filename=report.jsonl"}
SIGN_IN = '<form action="/home" method="post"><input id="user"><input name="pass" type="password"><button>Go</button>'
FORM = """<form action="/export"><select name="unit"><option value="c">Celsius<option value="k">Kelvin</select>
<input name="site"><input type="checkbox" name="all"><button class="export">Export</button></form>"""


@pytest.fixture
def portal(web):
    library("playwright")
    program("chromium")

    def export(asked):
        if asked.headers["Cookie"] != "session=1":
            return Reply(status=403)
        return Reply(json.dumps(asked.query, ensure_ascii=False).encode("cp1252"), headers=FILE)

    web.routes |= {
        "/": Reply(SIGN_IN, headers=HTML),
        "/home": Reply('<a href="/reports" target="_blank">Reports</a>', headers=HTML | {"Set-Cookie": "session=1"}),
        "/reports": Reply('<iframe src="/form"></iframe>', headers=HTML),
        "/form": Reply('<meta charset="utf-8">' + FORM, headers=HTML),
        "/export": export,
    }
    return web


def record(poll, *actions):
    commands = [{"id": "x", "command": command, "target": target, "value": value} for command, target, value in actions]
    (poll.folder / "export.side").write_text(json.dumps({"version": "2.0", "tests": [{"commands": commands}]}))
    return {"recording": "export.side"}


@pytest.mark.slow
def test_a_recording_signs_in_and_downloads_the_file_for_an_item(poll, portal):
    driver = record(
        poll,
        ("open", "/", ""),
        ("setWindowSize", "1280x800", ""),
        ("type", "id=user", "jo"),
        ("sendKeys", "name=pass", "${password}${KEY_ENTER}"),
        ("runScript", "window.scrollTo(0,0)", ""),
        ("click", "linkText=Reports", ""),
        ("selectWindow", "handle=${win4711}", ""),
        ("selectFrame", "index=0", ""),
        ("waitForElementVisible", "xpath=//select", "30000"),
        ("select", "name=unit", "label=Kelvin"),
        ("type", "name=site", "${ITEM}"),
        ("check", "name=all", ""),
        ("click", "css=.export", ""),
    ) | {"variables": {"password": "open-sesame"}, "encoding": "cp1252", "timeout": 120}
    result = poll(url=portal.url, driver=driver, item_list=['Zürich "1"'])
    assert (result.failures, result.messages) == ([], [{"unit": "k", "site": 'Zürich "1"', "all": "on"}])
    assert b"pass=open-sesame" in [asked.body for asked in portal.asked]


@pytest.mark.slow
def test_written_steps_fill_in_a_form_and_an_item_cannot_change_a_locator(poll, portal):
    page = """<form action="/file"><select name="unit"><option>c<option>k</select><input name="did">
    <input type="checkbox" name="all" checked></form><div id="busy">Wait</div>
    <p class="b1" onmouseover="busy.hidden = true" ondblclick="document.forms[0].did.value = confirm('Sure?')">Go</p>"""
    portal.routes |= {"/": Reply(page, headers=HTML), "/file": lambda asked: Reply(asked.query, headers=FILE)}
    actions = [
        ("waitForElementPresent", "id=busy", ""),
        ("mouseOver", "css=.${ITEM}", ""),
        ("waitForElementNotVisible", "id=busy", ""),
        ("doubleClick", "//p", ""),
        ("select", "name=unit", "index=1"),
        ("uncheck", "name=all", ""),
        ("pause", "10", ""),
        ("submit", "name=did", ""),
    ]
    steps = [dict(zip(("command", "target", "value"), action, strict=True)) for action in actions]
    result = poll(url=portal.url, driver={"steps": steps, "timeout": 120}, item_list=["x, p", "b1"])
    assert result.messages == [{"unit": "k", "did": "true"}]
    assert "'x, p' cannot be placed in a CSS" in result.failures[0]


@pytest.mark.slow
def test_an_address_that_is_the_file_is_downloaded_and_then_unchanged(poll, portal):
    portal.routes["/file"] = Reply('{"v":1}\n{"v":2}\n', headers=FILE)
    job = {"url": portal.url, "driver": {"steps": [{"command": "open", "target": "/file"}]}, "ignore_unchanged": True}
    assert [poll(**job).messages for _ in range(2)] == [[{"v": 1}, {"v": 2}], []]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "timeout", "said"),
    [
        ({"command": "click", "target": "id=missing"}, 8, "`driver.timeout`, 8 s, passed at step 1 (click id=missing)"),
        ({"command": "open", "target": "/gone"}, 60, "404"),
        ({"command": "open", "target": "/cut"}, 60, "during the download"),
    ],
)
def test_a_script_that_fails_names_the_url_and_how_far_it_got(poll, portal, step, timeout, said):
    portal.routes |= {"/gone": Reply("gone", 404, HTML), "/cut": Reply("[1]" * 9999, headers=FILE, cut_at=9000)}
    result = poll(url=portal.url, driver={"steps": [step], "timeout": timeout}, ignore_unchanged=True)
    assert portal.url in result.failures[0] and said in result.failures[0]
    assert not result.batches and not poll.positions


@pytest.mark.parametrize(
    ("action", "said"),
    [
        (("executeScript", "return 1", "x"), "step 1: executeScript is not one of"),
        (("type", "id=a", "${pasword}"), "Did you mean 'password'"),
        (("pause", "long", ""), "milliseconds"),
    ],
)
def test_a_recording_that_cannot_be_played_is_refused_at_load(poll, action, said):
    with pytest.raises(JobError, match=said):
        poll.source(url="http://127.0.0.1/", driver=record(poll, action) | {"variables": {"password": "x"}})


def test_a_missing_browser_and_settings_that_it_would_ignore_are_errors(poll):
    library("playwright")
    job = {"url": "http://127.0.0.1/", "driver": {"steps": [{"command": "open", "target": "/"}], "browser": "no-such"}}
    with pytest.raises(PointsmithError, match="cannot find no-such"):
        poll(**job)
    with pytest.raises(ValidationError, match="cannot have paging"):
        poll(**job, paging={"type": "link"})
    with pytest.raises(JobError, match="signs in by its steps"):
        poll(**job, headers={"X-Key": "k"})
