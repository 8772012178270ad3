"""Plays the steps in Chromium, through Playwright, and returns the file that they download."""

import asyncio
import json
import os
import re
import shutil
from dataclasses import replace
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, BinaryIO, cast
from urllib.parse import urljoin

from pointsmith import PointsmithError
from pointsmith.kit import require
from pointsmith.kit.http import HttpError
from pointsmith.kit.placeholders import Scope, Value
from pointsmith_plugins.json_job.http.driver.script import KEYS, Driver, Step
from pointsmith_plugins.json_job.http.escaping import in_url

if TYPE_CHECKING:
    from playwright.async_api import BrowserContext, Download, FrameLocator, Locator, Page

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
# Chromium is to reach the pages of the script, and none of its maker's services.
_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)
# As in WebDriver, a key travels in the text as a private-use character.
_KEY_CODES = {name: chr(0xE000 + number) for number, name in enumerate(KEYS)}
_KEY_NAMES = {code: KEYS[name] for name, code in _KEY_CODES.items()}


class Browser:
    def __init__(self, driver: Driver, steps: list[Step], *, verify: bool) -> None:
        self._api = require("playwright.async_api", "browser")
        self._driver, self._steps, self._verify = driver, steps, verify
        self._program = next(filter(None, map(shutil.which, [driver.browser] if driver.browser else _PROGRAMS)), None)
        if not self._program:
            raise PointsmithError(
                f"The web driver cannot find {driver.browser or 'Chromium on PATH'}. "
                "Install Chromium, or name its program in `driver.browser`."
            )

    def download(self, url: str, scope: Scope) -> tuple[str, BinaryIO]:
        """Starts at `url` in a new, empty profile. Returns the file's name and contents."""
        variables = {name: value.get_secret_value() for name, value in self._driver.variables.items()}
        play = _Play(url, replace(scope, record=variables | _KEY_CODES))
        try:
            return asyncio.run(self._download(play))
        except TimeoutError:
            raise HttpError(url, f"`driver.timeout`, {self._driver.timeout:g} s, passed {play.stage}.") from None
        except self._api.Error as error:
            raise HttpError(url, f"the browser failed {play.stage}: {error.message.splitlines()[0]}") from None

    async def _download(self, play: "_Play") -> tuple[str, BinaryIO]:
        async with self._api.async_playwright() as playwright:
            browser = await playwright.chromium.launch(
                executable_path=self._program,
                args=_FLAGS,
                chromium_sandbox=self._driver.sandbox and os.geteuid() != 0,  # As root it cannot start with one.
            )
            # Only the asynchronous API can put a limit on the wait for a download's end.
            async with browser, asyncio.timeout(self._driver.timeout):
                download = await play.run(await browser.new_context(ignore_https_errors=not self._verify), self._steps)
                body = cast(BinaryIO, TemporaryFile())  # noqa: SIM115
                with open(await download.path(), "rb") as saved:
                    shutil.copyfileobj(saved, body)
        body.seek(0)
        return download.suggested_filename, body


class _Play:
    """One run of the steps."""

    def __init__(self, url: str, scope: Scope) -> None:
        self.stage = "while it started"
        self._url, self._scope = url, scope
        self._downloads: asyncio.Queue[Download] = asyncio.Queue()
        self._windows: asyncio.Queue[Page] = asyncio.Queue()
        self._frames: list[FrameLocator] = []

    async def run(self, context: "BrowserContext", steps: list[Step]) -> "Download":
        """Returns the first download that the steps begin."""
        context.set_default_timeout(0)
        context.on("page", self._watch)
        self._page = await context.new_page()
        if steps[0].command != "open":
            self.stage = "while it opened the page"
            await self._open(self._url)
        for number, step in enumerate(steps, 1):
            self.stage = f"at step {number} ({step.command} {step.target})"
            await self._do(step)
        self.stage = "after the last step, with no download begun"
        download = await self._downloads.get()
        self.stage = "during the download"
        return download

    def _watch(self, page: "Page") -> None:
        page.on("download", lambda download: self._downloads.put_nowait(download))
        page.on("popup", lambda window: self._windows.put_nowait(window))
        page.on("dialog", lambda dialog: dialog.accept())

    async def _do(self, step: Step) -> None:
        match step.command:
            case "open":
                await self._open(urljoin(self._url, step.target.render(self._scope, in_url)))
            case "pause":
                await asyncio.sleep(int(step.target.text) / 1000)
            case "selectWindow":
                self._page = self._page.context.pages[0] if step.target.text == "first" else await self._windows.get()
                self._frames.clear()
            case "selectFrame":
                self._select_frame(step.target.render(self._scope, _in_locator))
            case _:
                await self._act(step, self._find(step.target.render(self._scope, _in_locator)))

    async def _act(self, step: Step, element: "Locator") -> None:
        value = step.value.render(self._scope)
        match step.command:
            case "click":
                await element.click()
            case "doubleClick":
                await element.dblclick()
            case "mouseOver":
                await element.hover()
            case "type":
                await element.fill(value)
            case "sendKeys":
                for character in value:
                    if character in _KEY_NAMES:
                        await element.press(_KEY_NAMES[character])
                    else:
                        await element.press_sequentially(character)
            case "select":
                by, equals, _ = step.value.text.partition("=")
                if equals and by == "index":
                    await element.select_option(index=int(value.partition("=")[2]))
                else:  # Playwright matches a label or a value.
                    await element.select_option(
                        value.partition("=")[2] if equals and by in ("label", "value") else value
                    )
            case "check" | "uncheck":
                await element.set_checked(step.command == "check")
            case "submit":
                await element.evaluate("element => (element.form || element).requestSubmit()")
            case "waitForElementPresent":
                await element.wait_for(state="attached")
            case "waitForElementVisible":
                await element.wait_for(state="visible")
            case "waitForElementNotVisible":
                await element.wait_for(state="hidden")

    async def _open(self, url: str) -> None:
        from playwright.async_api import Error

        self._frames.clear()
        try:
            response = await self._page.goto(url)
        except Error as error:
            if "Download is starting" not in error.message:
                raise
        else:
            if response and not response.ok:
                raise HttpError(url, f"the server answered {response.status} {response.status_text} {self.stage}.")

    def _select_frame(self, target: str) -> None:
        if target == "relative=top":
            self._frames.clear()
        elif target == "relative=parent":
            del self._frames[-1:]
        else:
            index = re.fullmatch(r"index=([0-9]+)", target)
            self._frames.append(self._find(f"css=iframe, frame >> nth={index[1]}" if index else target).content_frame)

    def _find(self, target: str) -> "Locator":
        within = self._frames[-1] if self._frames else self._page
        by, _, what = target.partition("=")
        if by in ("id", "name"):
            return within.locator(f"[{by}={json.dumps(what, ensure_ascii=False)}]").first
        if by in ("linkText", "link", "partialLinkText"):
            return within.get_by_role("link", name=what, exact=by != "partialLinkText").first
        return within.locator(target).first


def _in_locator(value: Value) -> str:
    """An id, a name or a link's text may be anything. In CSS or XPath a value must not be able to end its part."""
    if not re.match(r"(id|name|linkText|link|partialLinkText)=", value.before) and not re.fullmatch(r"[\w .-]*", value):
        raise ValueError(f"{value!r} cannot be placed in a CSS or XPath locator. Use id=, name= or linkText=")
    return value
