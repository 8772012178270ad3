"""Downloads the pages of one item. This runs in a thread of its own, and leaves the run to the source's thread."""

import hashlib
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote, urlsplit

from pointsmith import Limits
from pointsmith.kit import redact
from pointsmith.kit.http import Download, HttpError, Request, Session
from pointsmith_plugins.json_job.http.driver.browser import Browser
from pointsmith_plugins.json_job.http.memory import Memory, Visit, fingerprint
from pointsmith_plugins.json_job.http.page import Page
from pointsmith_plugins.json_job.http.paging import Token, count_results, next_token
from pointsmith_plugins.json_job.http.requests import Requests
from pointsmith_plugins.json_job.http.settings import HttpSettings
from pointsmith_plugins.json_job.http.since import latest, start_of_run

_LINES_TYPES = ("ndjson", "jsonl", "json-lines")
_SUFFIXES = {"gzip": ".gz", "x-gzip": ".gz", "zstd": ".zst"}


@dataclass(frozen=True)
class Unchanged:
    """Stands for a page that is the same as in the last run."""


@dataclass(frozen=True)
class End:
    """An item's last word."""

    memory: Memory | None
    error: str | None = None


Event = Page | Unchanged | End


@dataclass(frozen=True, kw_only=True)
class Fetcher:
    settings: HttpSettings
    requests: Requests
    session: Session
    browser: Browser | None
    limits: Limits
    reads_json: bool
    notice: Callable[[str], None]

    def fetch(self, visit: Visit) -> Generator[tuple[Visit, Event], None, None]:
        """Yields pages and then an End. Whoever gets a page closes its body."""
        try:
            events = self._from_browser(self.browser, visit) if self.browser else _Listing(self, visit).read()
            yield from ((visit, event) for event in events)
        except HttpError as error:
            yield visit, End(None, str(error))
        except (ValueError, OSError) as error:  # The latter if there is no room for the download.
            item = f" for the item {visit.scope.item!r}" if visit.scope.item else ""
            yield visit, End(None, f"Cannot make the request to {self.settings.url}{item}: {str(error).rstrip('.')}.")

    def check(self, visit: Visit) -> str:
        listing = _Listing(self, visit)
        return self.session.probe(listing.request(listing.first_token()))

    def _from_browser(self, browser: Browser, visit: Visit) -> Generator[Event, None, None]:
        url = self.requests.url(visit.scope)
        name, body = browser.download(url, visit.scope)
        seen = fingerprint(url, hashlib.file_digest(body, "sha256").hexdigest())  # type: ignore[call-overload]
        encoding = self.settings.driver and self.settings.driver.encoding
        framing = self.settings.model_copy(update={"encoding": encoding}) if encoding else self.settings
        page = Page(body=body, origin=redact(url), name=name, framing=framing, limits=self.limits)
        yield self.unless_seen(page, seen, visit.before)
        yield End(Memory(seen=[seen] if self.settings.ignore_unchanged else []))

    def unless_seen(self, page: Page, seen: str, before: Memory) -> Page | Unchanged:
        if self.settings.ignore_unchanged and seen in before.seen:
            page.body.close()
            return Unchanged()
        return page


class _Listing:
    """The requests of one item: one, or one for each page."""

    def __init__(self, fetcher: Fetcher, visit: Visit) -> None:
        self._fetcher, self._settings, self._paging = fetcher, fetcher.settings, fetcher.settings.paging
        self._before = before = visit.before
        self._resumed = bool(self._paging) and before.next_page is not None
        self._scope = replace(visit.scope, now=before.started or 0) if self._resumed else visit.scope
        self._after = Memory(since=before.pending_since if self._resumed else before.since)
        plain = fetcher.requests.build(self._scope, {})
        self._subject = fingerprint(plain.url, plain.body)

    def read(self) -> Generator[Event, None, None]:
        paging, token, notice = self._paging, self.first_token(), self._fetcher.notice
        previous, asked = None, {token}
        for count in range(paging.max_pages if paging else 1):
            request, opening = self.request(token), count == 0 and not self._resumed
            try:
                download = self._fetcher.session.download(request)
            except HttpError as error:
                if paging and paging.counts and error.status in (404, 416) and not opening:
                    self._after.paging_works = bool(self._settings.since)
                    break
                if not (self._resumed and count == 0) or error.transient:
                    raise
                # The saved cursor may have expired, and would then fail in every run.
                yield End(Memory(since=self._before.since), f"{error} The next run starts again at the first page.")
                return
            if download.unchanged:
                yield from (Unchanged(), End(None))
                return
            page = self._page(request, download)
            try:
                # Only a Link header can lead on from a page that is the same as the one before.
                if paging and (paging.counts or paging.next is not None) and download.digest == previous:
                    if paging.counts or any(page.batches()):
                        notice(f"{page.origin} repeats the page before, so the listing is taken to end there.")
                    break
                self._after.paging_works |= bool(count and self._settings.since)
                results = count_results(paging, page, first=opening) if paging else None
                if results == 0:
                    break
                self._note(request, download, page)
                token = next_token(paging, page, download.response, token, results, notice) if paging else None
                if token is not None and token in asked:
                    raise ValueError("it leads back to a page that was already read")
            except ValueError as error:
                # It still goes to the job, whose reject keeps the bytes and says where they are wrong.
                yield from (page, End(None, f"{page.origin}: {str(error).rstrip('.')}."))
                return
            previous = download.digest
            asked.add(token)
            yield self._fetcher.unless_seen(page, fingerprint(self._subject, download.digest), self._before)
            if token is None:
                break
        else:
            yield self._cut_short(request, token)
            return
        if self._settings.since and self._settings.since.field is None:
            self._after.since = start_of_run(self._settings.since, self._scope)
        yield End(self._after)

    def first_token(self) -> Token | None:
        if self._resumed:
            return self._before.next_page
        return self._paging.start if self._paging else None

    def request(self, token: Token | None) -> Request:
        params: dict[str, Any] = {}
        if since := self._settings.since:
            params[since.param] = since.first if self._before.since is None else self._before.since
        if self._paging and self._paging.type != "link":
            params[self._paging.parameter] = token
        if self._paging and self._paging.limit:
            params[self._paging.limit_param] = self._paging.limit
        request = self._fetcher.requests.build(self._scope, {k: v for k, v in params.items() if v is not None})
        if self._paging and self._paging.type == "link" and token:
            return replace(request, url=str(token))
        if self._settings.ignore_unchanged and not self._paging and self._before.request == fingerprint(request.url):
            return replace(request, validators=self._before.validators)
        return request

    def _page(self, request: Request, download: Download) -> Page:
        if self._fetcher.reads_json:
            download.refuse_html()
        response, framing = download.response, self._settings
        name = unquote(urlsplit(str(response.url)).path.rpartition("/")[2])
        for coding in download.codings:
            name = name.removesuffix(_SUFFIXES.get(coding, ""))  # It was unpacked on the way.
        if framing.format is None and any(kind in response.headers.get("content-type", "") for kind in _LINES_TYPES):
            framing = framing.model_copy(update={"format": "lines"})
        return Page(
            body=download.body, origin=redact(request.url), name=name, framing=framing, limits=self._fetcher.limits
        )

    def _note(self, request: Request, download: Download, page: Page) -> None:
        """Adds what the page tells to what the next run is to know."""
        after, since = self._after, self._settings.since
        if self._settings.ignore_unchanged:
            after.seen.append(fingerprint(self._subject, download.digest))
            # A POST's validators, or those of a redirect's target, say nothing about this URL.
            if request.method == "GET" and not self._paging and download.response.url == request.url:
                after.request, after.validators = fingerprint(request.url), download.validators
        if since and self._paging and self._paging.next and not (after.paging_works or self._before.paging_works):
            after.paging_works = any(not token for token in page.values_at(self._paging.next))
        if since and since.field is not None:
            newest = latest(None, page.values_at(since.field, skip_broken=True))
            after.since, page.has_since = latest(after.since, [newest]), newest is not None
            if after.since is None:
                self._fetcher.notice(f"{page.origin} has no value at {since.field}, which `since.field` names.")

    def _cut_short(self, request: Request, token: Token | None) -> End:
        assert self._paging
        memory = Memory(
            since=self._before.since, next_page=token, started=self._scope.now, pending_since=self._after.since
        )
        memory.paging_works = self._after.paging_works
        return End(
            memory,
            f"{redact(request.home)}: stopped at `paging.max_pages`, {self._paging.max_pages:,}, with more to read. "
            "The next run goes on from there; raise the limit to read it all in one.",
        )
