"""A playground in a process of its own, and a person at its page in real Chromium."""

import re
from urllib.parse import urlsplit

import pytest

from tests.support.servers import library, program

PATIENCE_MS = 60_000
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def chromium():
    library("nicegui"), library("playwright")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def visit(project, chromium):
    """Starts the playground and opens its page. Every visit also checks that the page stays at home and runs clean."""
    context = chromium.new_context(viewport={"width": 1440, "height": 900})
    context.set_default_timeout(PATIENCE_MS)
    page, addresses, faults, started = context.new_page(), set(), [], []
    page.on("request", lambda request: addresses.add(urlsplit(request.url).netloc))
    page.on("websocket", lambda socket: addresses.add(urlsplit(socket.url).netloc))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda line: line.type == "error" and faults.append(line.text))  # What the policy blocks too.

    def start(folder=".", *options, at="", may_fail=False):
        """`at` is the rest of the URL. Without it, the page is expected to open on the editor."""
        process = project.spawn("playground", folder, "--no-open", *options)
        url = process.stdout.readline().strip()
        assert url, process.stderr.read()
        started.append((process, url, may_fail))
        page.goto(url + f"&{at}" * bool(at))
        user = Visitor(page)
        user.process, user.url, user.faults = process, url, faults
        return user if at else user.settled()

    yield start
    seen = list(faults)
    context.close()
    for process, url, may_fail in started:
        process.terminate()
        assert "Traceback" not in (errors := process.communicate(timeout=60)[1]) or may_fail, errors
        assert addresses - {""} == {urlsplit(url).netloc}
    assert seen == []


class Visitor:
    def __init__(self, page):
        from playwright.sync_api import expect

        self.page, self.expect = page, expect

    def editor(self, pane):
        return self.page.locator(f".{pane}-pane .cm-content:visible")

    def paste(self, pane, text):
        """In place of all that the pane's editor holds."""
        self.editor(pane).click()
        self.page.keyboard.press("ControlOrMeta+a")
        self.editor(pane).evaluate(
            """(editor, text) => {
                const clipboardData = new DataTransfer();
                clipboardData.setData("text/plain", text);
                editor.dispatchEvent(new ClipboardEvent("paste", {clipboardData, bubbles: true, cancelable: true}));
            }""",
            text,
        )

    def append(self, pane, line):
        self.editor(pane).click()
        self.page.keyboard.press("ControlOrMeta+End")
        self.page.keyboard.type(line)

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).last.click()

    def tab(self, name):
        """The server does the switch, so what the old tab showed is still there just after the click."""
        tab = self.page.get_by_role("tab", name=re.compile(f"^{name}"))
        tab.click()
        self.expect(tab).to_have_attribute("aria-selected", "true")

    def choose(self, label, option):
        self.page.locator(f".q-select:has([aria-label='{label}'])").click()
        self.page.get_by_role("option", name=option, exact=True).click()

    def row(self, table, text):
        """Of one of the console's tables."""
        return self.page.locator(f"table[aria-label='{table}'] tbody tr:visible").filter(has_text=text).first

    def sees_row(self, table, text):
        self.expect(self.row(table, text)).to_be_visible()

    def drawn(self):
        """The points of each line that the chart library holds, with None at each break."""
        series = self.page.locator(".chart").evaluate("chart => getElement(chart).chart.getOption().series")
        lines = (each for each in series if each and each["type"] == "line")
        return {
            line["name"]: [tuple(point["value"] if isinstance(point, dict) else point) for point in line["data"]]
            for line in lines
        }

    def download(self, click):
        with self.page.expect_download() as started:
            click()
        return started.value.suggested_filename, started.value.path().read_bytes()

    def name_it(self, name):
        self.page.get_by_role("dialog").get_by_label("Name").fill(name)
        self.page.get_by_role("dialog").get_by_role("button", name="Save").click()

    def on_value(self, key, action):
        self.tab("Tree")
        self.page.locator(".node-key").get_by_text(key, exact=True).first.click()
        self.page.locator(".value-menu").get_by_text(action, exact=True).click()

    def sees(self, selector, text):
        self.expect(self.page.locator(f"{selector}:visible").filter(has_text=text).first).to_be_visible()

    def sees_no(self, selector, text=None):
        self.expect(self.page.locator(f"{selector}:visible").filter(has_text=text)).to_have_count(0)

    def settled(self):
        self.sees(".status:not(.busy)", re.compile("record|Not run"))
        return self
