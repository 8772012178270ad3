"""Delivery to the store. It takes each commit's rejects and memory too, so its file is a whole copy of the job."""

from contextlib import suppress
from dataclasses import fields, replace
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

from pointsmith.base.errors import Unavailable, counted
from pointsmith.engine.delivery.base import Delivery, DeliveryContext, StoreReplaced, fresh_sink
from pointsmith.engine.refusals import as_rejects, refuse_all
from pointsmith.journal.commits import Commit, Expiry, Replaced, Session
from pointsmith.journal.memory import Changes
from pointsmith.journal.rejects import Rejected
from pointsmith.journal.sinks import STORE
from pointsmith.records import grouped
from pointsmith.records.batch import Records
from pointsmith.store import memory as stored
from pointsmith.store import rejects
from pointsmith.store.appends import Append
from pointsmith.store.pairing import Pairing
from pointsmith.store.sink import StoreSettings, StoreSink

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_MOST_SHARED_POINTS = 20_000
"""A larger commit gains nothing from sharing a transaction with other jobs."""
_PLAIN_FIELDS = {
    *("number", "session", "memory", "author", "revision"),
    *("first_message", "messages", "records", "for_store", "read_from"),
}
"""Those that a commit may have set, and still only add points."""


class StoreDelivery(Delivery):
    """The store saves the number of its last commit with it, and by that drops a repeat."""

    def __init__(self, context: DeliveryContext) -> None:
        super().__init__(context, STORE, context.store_sink or "store", "The store")
        self._store = context.store
        self._job = job = context.job
        # Where the store is not among the sinks, no table is declared in it, and a refresh leaves its records alone.
        apart = replace(job.context, targets={}, columns={})
        model = job.sinks[context.store_sink] if context.store_sink else StoreSink(StoreSettings(), apart)
        assert isinstance(model, StoreSink)
        self._model, self._route = model, job.route(self.name)
        self._sink: StoreSink | None = None
        self._session: Session | None = None
        self._has_unread = False

    def deliver(self) -> None:
        while commits := self.next_commits():
            taken = self.attempt(partial(self._take, commits, self._sink, self._session))
            for author, refused in taken:
                self.context.refused_of(author).extend(refused)
            records = sum(len(commit.records) for commit in commits)
            self.context.health.count_refusals(STORE, records, [each for _, refused in taken for each in refused])
            self.attempt(partial(self.context.journal.delivered, STORE, commits[-1].number))
            self.succeeded()
            if commits[-1].ending:
                self.clean_up()
            if commits[-1].ending and not self.context.runs_again_soon:
                with suppress(Unavailable):  # The commits stand in the store's log all the same.
                    self._store.checkpoint()
            del commits  # Their memory can serve the next ones.

    def clean_up(self) -> None:
        """What an unfinished session has staged is dropped when the next one begins."""
        self._sink = self._session = None

    def _take(
        self, commits: list[Commit], sink: StoreSink | None, session: Session | None
    ) -> list[tuple[str, list[Rejected]]]:
        """`sink` and `session` are as they were before the first try."""
        journal, job = self.context.journal, self._job.name
        # The journal may be busy with a write, and other jobs wait for the store.
        journal_id, taken, is_complete = journal.fact("id"), journal.fact("stored"), self._is_complete(commits[-1])
        afterwards = Pairing(journal_id, commits[-1].number, is_complete)
        is_small = sum(len(commit.records) for commit in commits) <= _MOST_SHARED_POINTS
        if is_small and all(map(self._only_adds_points, commits)):
            points = self._records_of(commits).points
            append = Append(job=job, points=points, changes=_changes(commits), after=taken, pairing=afterwards)
            if self._store.append(append):
                return []
        with self._store.transaction() as connection:
            pairing = Pairing.load(connection, job)
            if not pairing or pairing.journal != journal_id or pairing.commit < taken:
                raise StoreReplaced(f"The store {self._store.path} was deleted or replaced. Run the job again.")
            new = [commit for commit in commits if commit.number > pairing.commit]
            if new:  # An earlier try was rolled back, with any `begin` or `finish` in it.
                self._sink, self._session = sink, session
            refused = [
                (author, self._write(connection, list(group)))
                for (author, *_), group in groupby(new, lambda commit: (commit.author, commit.session, commit.staged))
            ]
            if new and new[-1].ending:
                self._end(connection, new[-1])
            stored.save(connection, job, _changes(new) | afterwards.as_changes())
        return refused

    def _only_adds_points(self, commit: Commit) -> bool:
        """Whether `_write` would do no more than that."""
        records, sink = commit.records, self._sink
        if not (sink and commit.session == self._session == self.context.session) or self._has_unread:
            return False
        if any(getattr(commit, field.name) for field in fields(commit) if field.name not in _PLAIN_FIELDS):
            return False
        replaces = sink.run.full_refresh or sink.replaces_duplicates or grouped.revises(records)
        return len(records) == records.counts()[0] and not replaces

    def _write(self, connection: "DuckDBPyConnection", commits: list[Commit]) -> list[Rejected]:
        """Commits of one author. Returns the rejects for what the store refused."""
        first, job = commits[0], self._job.name
        if first.replaced:
            return self._replace(connection, first, first.replaced)
        refusals = []
        if first.session:
            sink = self._sink_for(connection, first.session)
            taken = commits
            if first.session != self.context.session and self.name in self.context.reject_waiting:
                # A commit without its messages has only points, which the store can always take.
                refusals = refuse_all(self._records_of([commit for commit in commits if commit.messages]))
                taken = [commit for commit in commits if not commit.messages]
            if len(records := self._records_of(taken)):
                refusals += sink.write(records)
        refused = as_rejects(self.name, refusals, commits)
        owner = rejects.staged_name(job) if first.staged else job
        rejects.remove(connection, owner, [each for commit in commits for each in commit.replayed])
        added: list[Rejected] = []
        for commit in commits:
            if commit.read_from and self._has_unread:
                rejects.add(connection, owner, added)
                rejects.remove_reread(connection, owner, commit.read_from)
                added = []
            added += commit.rejects
        rejects.add(connection, owner, added + refused)
        if expiry := commits[-1].expiry:
            self._expire(connection, expiry)
        return refused

    def _records_of(self, commits: list[Commit]) -> Records:
        """The store takes points as they are grouped."""
        records = grouped.concat([commit.records for commit in commits])
        return records if self._route.takes_whole(records) else self._route.select(records)

    def _replace(self, connection: "DuckDBPyConnection", commit: Commit, replaced: Replaced) -> list[Rejected]:
        assert commit.session
        job, sink, refused = self._job.name, fresh_sink(self._model), []
        sink.connection, sink.run = connection, self.context.sink_run(commit.session, replaced.replacement)
        if commit.for_store:
            sink.begin()
        rejects.remove_replaced(connection, job, replaced)
        for part in self.context.journal.parts.of(commit, by_store=True):
            records = self._route.select(part.records)
            refusals = sink.write(records) if commit.for_store and len(records) else []
            refused += (of_part := as_rejects(self.name, refusals, [part]))
            rejects.add(connection, job, part.rejects + of_part)
        if commit.for_store:
            sink.finish()
        self.clean_up()
        return refused

    def _expire(self, connection: "DuckDBPyConnection", expiry: Expiry) -> None:
        job = self._job.name
        if self._sink and expiry.records_before:
            self._sink.expire(expiry.records_before)
        if expiry.rejects_before:
            rejects.expire(connection, job, expiry.rejects_before)
        if expiry.reject_bytes and (removed := rejects.keep_within(connection, job, expiry.reject_bytes)):
            self.context.reporter.warning(
                f"The oldest {counted(removed, 'reject')} were removed, to keep within retention.rejects_size."
            )

    def _sink_for(self, connection: "DuckDBPyConnection", session: Session) -> StoreSink:
        if self._sink and session == self._session:
            self._sink.connection = connection
            return self._sink
        job = self._job.name
        self._sink, self._session = fresh_sink(self._model), session
        self._sink.connection = connection
        if self.context.store_sink:
            self._sink.run = self.context.sink_run(session)
        self._has_unread = rejects.any_unread(connection, job)
        rejects.drop_staged(connection, job)
        self._sink.begin()
        return self._sink

    def _end(self, connection: "DuckDBPyConnection", commit: Commit) -> None:
        job = self._job.name
        if self._sink and commit.session:
            finishes = commit.ending != "failed" and commit.session == self.context.session
            self._sink.finish() if finishes else self._sink.abort()
        if commit.ending == "swapped":
            stored.forget(connection, job, list(commit.memory))
            rejects.swap_staged(connection, job)
        rejects.drop_staged(connection, job)
        stored.forget(connection, job)
        if self._job.full_load:
            rejects.remove_repeated(connection, job)

    def _is_complete(self, last: Commit) -> bool:
        """Whether the journal would be no loss."""
        journal = self.context.journal
        others = journal.sinks.ids() - {STORE}
        if not others and not self._job.source.uses_inbox:
            return True
        is_over = bool(last.ending) and not self.context.health.receiving
        return is_over and journal.oldest_pending(others) is None and not journal.inbox.count()


def _changes(commits: list[Commit]) -> Changes:
    changes: Changes = {}
    for commit in commits:
        for kind, texts in commit.memory.items():
            changes.setdefault(kind, {}).update(texts)
    return changes
