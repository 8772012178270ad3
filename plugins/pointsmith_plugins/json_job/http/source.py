"""The `http` source: a visit for each item, fetched at once and yielded in order."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from pointsmith import Batch, JobContext, JobError, PointsmithError, Progress, Run, Source, SourceUrl
from pointsmith.kit.items import load_items
from pointsmith.kit.placeholders import Scope
from pointsmith.tables import replaced_tables
from pointsmith_plugins.json_job.http.memory import (
    KEY_PREFIX,
    MOST_LOADED,
    MOST_LOADED_UNPAGED,
    Memory,
    Receipt,
    Visit,
    fingerprint,
)
from pointsmith_plugins.json_job.http.ordered import in_order
from pointsmith_plugins.json_job.http.page import Page
from pointsmith_plugins.json_job.http.pools import Pool, find_pool
from pointsmith_plugins.json_job.http.requests import Requests
from pointsmith_plugins.json_job.http.settings import HttpSettings

if TYPE_CHECKING:
    from pointsmith_plugins.json_job.http.fetch import Event, Fetcher


class HttpSource(Source[HttpSettings]):
    overlaps = True
    default_history = 7 * 86_400

    def __init__(self, settings: HttpSettings, job: JobContext) -> None:
        super().__init__(settings, job)
        pool = settings.pool
        self._pool: Pool | None
        self._pool, pools_file = find_pool(pool, job.folder) if isinstance(pool, str) else (pool, None)
        self.files = [file for file in (pools_file, settings.driver and settings.driver.recording) if file]
        connection = self._pool.overridden_by(settings) if self._pool else settings
        if settings.driver and (
            connection.auth or connection.headers or connection.tls.ca_file or connection.tls.cert_file
        ):
            raise JobError("a `driver` signs in by its steps, and cannot use `auth`, `headers` or the files of `tls`.")
        self._connection = connection.model_copy(update={"headers": {}})  # They are filled in for each request.
        self._steps = settings.driver.script() if settings.driver else []
        try:
            self._requests = Requests(settings, self._pool)
        except ValueError as error:
            raise JobError(f"{error}.") from None
        self._templates = self._requests.templates + [text for s in self._steps for text in (s.target, s.value)]
        if settings.item_list is None and any("ITEM" in template.uses for template in self._templates):
            raise JobError("it uses ${ITEM}, so it needs an `item_list`.")

    @classmethod
    def settings_from_url(cls, url: SourceUrl, *, sampling: bool) -> dict[str, Any] | None:
        if url.scheme not in ("http", "https"):
            return None
        settings: dict[str, Any] = {"url": f"{url.scheme}://{url.address}{url.rest}"}
        if url.username or url.password:
            settings["auth"] = {"type": "basic", "username": url.username, "password": url.password}
        return settings | ({"retries": 0} if sampling else {})

    def read(self, run: Run) -> Iterator[Batch | None]:
        from pointsmith_plugins.json_job.http.fetch import End

        visits = self._visits(run)
        notices: SimpleQueue[str] = SimpleQueue()
        fetcher = self._fetcher(notices.put, reads_json=run.reads_json, retries=self.settings.retries)
        # Twice the connections, so that one slow item does not leave the others idle.
        events = in_order(
            map(fetcher.fetch, visits), ahead=1 if fetcher.browser else 2 * self._connection.max_connections
        )
        done = 0
        with closing(fetcher.session), closing(events):
            for found in events:
                while not notices.empty():
                    run.notice(notices.get())
                yield from self._batches(run, *found) if found else [None]
                if found and isinstance(found[1], End):
                    run.progress(done := done + 1, len(visits))
        self._forget_others(run, visits)

    def advance(self, run: Run, done: Sequence[Progress]) -> None:
        walk = self._walk
        for progress in done:
            receipt: Receipt = progress.batch.receipt
            visit = receipt.visit
            if progress.batch.payloads:
                if receipt.opens_page and progress.start == 0:
                    visit.ended_in_reject = not receipt.has_results
                visit.ended_in_reject &= progress.rejects > 0 and not progress.records
            elif (memory := visit.to_remember()) is not None:  # Only a visit's last batch is empty.
                if memory.since is not None or memory.next_page is not None:
                    memory.walk = walk
                if saved := memory.as_json():
                    run.positions[visit.key] = saved
                else:
                    run.positions.pop(visit.key, None)

    def check(self) -> str | None:
        """Makes the first request. A browser's steps might change something, and a `query` needs the store."""
        if self.settings.driver or (self.settings.item_list and self.settings.item_list.query):
            return None
        visits, fetcher = self._visits(None), self._fetcher(lambda text: None, reads_json=True, retries=0)
        with closing(fetcher.session):
            try:
                return fetcher.check(visits[0]) if visits else None
            except ValueError as error:
                raise PointsmithError(f"Cannot make the request to {self.settings.url}: {error}.") from None

    def cannot_read_again(self, run: Run) -> str | None:
        is_dated = any(template.uses & {"TIME", "DATE_ITEM"} for template in self._templates)
        return "its request moves with the date" if is_dated else None

    def reset_since(self, run: Run) -> None:
        if self.settings.since is None:
            super().reset_since(run)
        for key in [key for key in run.positions if key.startswith(KEY_PREFIX)]:
            del run.positions[key]

    @cached_property
    def _walk(self) -> str:
        """If any of these was wrong, `since` may have passed results that were never read."""
        paging, since = self.settings.paging, self.settings.since
        return fingerprint(
            paging and (paging.type, paging.next, paging.parameter, paging.start, paging.until_empty),
            since and (since.field, since.time_format),
            self.settings.each,
        )

    def _recall(self, run: Run, key: str) -> Memory:
        memory = Memory() if run.from_start else Memory(**run.positions.get(key, {}))
        if memory.walk in ("", self._walk):
            return memory
        run.skip("saved `since` values and pages, as `paging`, `since` or `each` has changed")
        return Memory(loaded=memory.loaded, corrected=bool(memory.loaded))

    def _fetcher(self, notice: Callable[[str], None], *, reads_json: bool, retries: int) -> "Fetcher":
        from pointsmith.kit.http import Session
        from pointsmith_plugins.json_job.http.driver.browser import Browser
        from pointsmith_plugins.json_job.http.fetch import Fetcher

        settings, connection = self.settings, self._connection
        return Fetcher(
            settings=settings,
            requests=self._requests,
            browser=Browser(settings.driver, self._steps, verify=connection.tls.verify) if settings.driver else None,
            session=Session(
                connection,
                retries=retries,
                max_size=settings.max_size,
                notice=notice,
                slots=self._pool.slots() if self._pool else None,
            ),
            limits=self.job.limits,
            reads_json=reads_json,
            notice=notice,
        )

    def _visits(self, run: Run | None) -> list[Visit]:
        scope = Scope(now=self.job.now(), zone=self.job.timezone)
        items = load_items(self.settings.item_list, self.job, run) if self.settings.item_list else None
        dated = [template for template in self._templates if template.dates]
        asked = (self._pool and self._pool.base_url, self.settings.url.text, self.settings.payload, self._steps)
        visits = []
        try:
            for item in items.values if items else [None]:
                own = items.scope(scope, item) if items and item is not None else scope
                steps = dated[0].steps(own) if dated else [own]
                for dates, step in {fingerprint([each.render(s) for each in dated]): s for s in steps}.items():
                    key = KEY_PREFIX + fingerprint(asked, item, dates)
                    before = self._recall(run, key) if run else Memory()
                    params = items.params(item) if items and item is not None else {}
                    visits.append(Visit(key=key, scope=step, params=params, before=before))
        except ValueError as error:
            raise PointsmithError(f"Cannot make the requests to {self.settings.url}: {error}.") from None
        if self.settings.since:
            most = MOST_LOADED if self.settings.paging else MOST_LOADED_UNPAGED
            for visit in visits:
                visit.room = 0 if visit.before.paging_works else most // len(visits) - len(visit.before.loaded)
        return visits

    def _batches(self, run: Run, visit: Visit, event: "Event") -> Iterator[Batch]:
        from pointsmith_plugins.json_job.http.fetch import End

        if isinstance(event, Page):
            empty = visit.processed = True
            with event.body:
                for batch in event.batches(run.reads_json, run.reads_bytes("")):
                    if (end := batch.receipt) and (end.damaged or replaced_tables(self.job.targets)):
                        run.fail(f"{event.origin} cannot be read to its end: {end.broken}.")
                    visit.cut_off |= bool(end)
                    has_results = event.has_since or (self.settings.each is not None and not batch.faults)
                    parts = list(visit.new_parts(batch))
                    if repeats := len(batch) - sum(map(len, parts)):
                        run.skip("messages that were loaded before `paging`, `since` or `each` changed", repeats)
                    for part in parts:
                        part.params, part.receipt, empty = visit.params, Receipt(visit, empty, has_results), False
                        yield part
            if empty and not (self.settings.since or self.settings.paging):
                run.notice(f"{event.origin} gave no messages.")
        elif isinstance(event, End):
            if event.error:
                run.fail(event.error)
            visit.after = event.memory
            if visit.after and visit.after.seen:
                visit.after.revision = run.revision if visit.processed else visit.before.revision
            yield Batch(payloads=[], origin=self.settings.url.text, receipt=Receipt(visit))
        else:
            older = " that an older version of the job handled (to read them again, run once without ignore_unchanged)"
            run.skip("unchanged responses" + ("" if visit.before.revision in ("", run.revision) else older))

    def _forget_others(self, run: Run, visits: list[Visit]) -> None:
        """Dates roll on and items come and go. Only a `since` is worth keeping for one that may come back."""
        for key in set(run.positions) - {visit.key for visit in visits}:
            if key.startswith(KEY_PREFIX) and "since" not in run.positions[key]:
                del run.positions[key]
