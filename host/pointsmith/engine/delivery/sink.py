"""Delivery to any sink but the store."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from pointsmith.api.sink import Replacement, Sink
from pointsmith.engine.delivery.base import Delivery, DeliveryContext, fresh_sink, replaces
from pointsmith.engine.refusals import as_rejects, joined, still_refused
from pointsmith.engine.staging import SinkFiles
from pointsmith.journal.commits import Commit, Session
from pointsmith.journal.rejects import Rejected
from pointsmith.journal.sinks import Attempt
from pointsmith.records.batch import Records


class SinkDelivery(Delivery):
    """What earlier runs left comes first, each run's in a session that is then aborted, as it was never finished."""

    def __init__(self, context: DeliveryContext, sink_id: int, name: str, sink: Sink[Any]) -> None:
        super().__init__(context, sink_id, name, f"The sink {name!r}")
        self.files = SinkFiles.of(context.journal, sink_id, name, sink)
        self._route = context.job.route(name)
        self._model = sink
        self._model_is_used = False
        self._sink: Sink[Any] | None = None
        self._session: Session | None = None
        self._saved = Attempt()
        self._before_refresh: str | None = None
        """The checkpoint that stands until a refresh is swapped in."""
        self._finishing = False
        self._waits_for_refresh = context.session.full_refresh and not sink.stages_refresh

    @property
    def has_work(self) -> bool:
        is_held = self._waits_for_refresh and self._session == self.context.session
        return not is_held and super().has_work

    def ask_to_finish(self) -> None:
        """It delivers what is left, calls the sink's `finish`, and ends."""
        self._finishing = True
        self._wake()

    def deliver(self) -> None:
        current, journal = self.context.session, self.context.journal
        self._saved = journal.sinks.attempt(self.id)
        while (earlier := journal.next_for(self.id, self._saved.through)) and earlier[0].session != current:
            if self._closing.is_set():
                return
            self._deliver(earlier)
        sink = self._sink_for(current)
        if self._waits_for_refresh:
            self.next_commits(0, unless=lambda: self._finishing)
            if self._closing.is_set():
                return
            self.attempt(sink.reset)
            self._waits_for_refresh = False
        while commits := self.next_commits(self._saved.through, unless=lambda: self._finishing):
            self._deliver(commits)
        if not self._closing.is_set():
            sink = self._sink_for(current)
            self.attempt(sink.finish)
            if current.full_refresh or sink.checkpoint != self._saved.checkpoint:
                journal.sinks.save_attempt(self.id, Attempt(sink.checkpoint))
            self.files.delete()
            self._sink = None
            sink.close()

    def clean_up(self) -> None:
        """An error here must not hide the one that led to it."""
        sink, self._sink, self._session = self._sink, None, None
        for step in (sink.abort, sink.close) if sink else ():
            with suppress(Exception):
                step()

    def _sink_for(self, session: Session | None, replacement: Replacement | None = None) -> Sink[Any]:
        assert session
        if self._sink and session == self._session:
            return self._sink
        self.clean_up()
        is_first = session == self.context.session and not self._model_is_used
        self._model_is_used |= is_first
        self._sink = sink = self._model if is_first else fresh_sink(self._model)
        self._session = session
        if session.full_refresh:
            self._before_refresh, self._saved = self._saved.checkpoint, Attempt()
        sink.run, sink.checkpoint = self.context.sink_run(session, replacement), self._saved.checkpoint
        self.attempt(sink.begin)
        self._save(replace(self._saved, checkpoint=sink.checkpoint))
        self.tried.set()
        if not self.has_work:
            self.succeeded()
        return sink

    def _deliver(self, commits: list[Commit]) -> None:
        if commits[0].replaced:
            self._replace(commits[0], commits[0].replaced.replacement)
        else:
            self._send(self._sink_for(commits[0].session), commits)

    def _replace(self, commit: Commit, replacement: Replacement) -> None:
        """In a session of its own, which starts again if it is interrupted."""
        self.clean_up()
        sink = self._sink_for(commit.session, replacement if self._model.stages_replacement else None)
        if replaces(sink, replacement) and not sink.stages_replacement:
            self.attempt(partial(sink.delete, list(replacement.ranges)))

        def write(part: Commit, records: Records) -> list[Rejected]:
            rejects = as_rejects(self.name, sink.write(records) or (), [part])
            sink.flush()
            return rejects

        refused: list[Rejected] = []
        for part in self.context.journal.parts.of(commit, by_store=False):
            if self._closing.is_set():
                return
            if len(records := self._route.select(part.records)):
                refused += self.attempt(partial(write, part, records), progress=lambda: sink.checkpoint)
        self.attempt(sink.finish)
        self._settle(sink, [commit], refused)
        self._sink = None
        sink.close()

    def _send(self, sink: Sink[Any], commits: list[Commit]) -> None:
        records = self._route.select(self.files.records(commits))
        refused: list[Rejected] = []
        if sink.publishes and len(records) and self._saved.through is None and not commits[0].staged:
            # A receiver may know a repeat only by its request, so a repeat must have no more commits than this try.
            self._saved = replace(self._saved, through=commits[-1].number)
            self.attempt(partial(self.context.journal.sinks.save_attempt, self.id, self._saved))
        if len(records):
            refused = self.attempt(partial(self._write, sink, commits, records), progress=lambda: sink.checkpoint)
            self.context.health.count_refusals(self.id, len(records), refused)
        if (expiry := commits[-1].expiry) and expiry.records_before:
            self.attempt(partial(sink.expire, expiry.records_before))
        self._settle(sink, commits, refused)

    def _settle(self, sink: Sink[Any], commits: list[Commit], refused: list[Rejected]) -> None:
        first, through = commits[0], commits[-1].number
        self.context.refused_of(first.author).extend(refused)
        rejects = Commit(rejects=refused, staged=first.staged) if refused else None
        checkpoint = self._before_refresh if first.staged else sink.checkpoint
        # On a full disk only this is tried again, or a sink that keeps repeats would get one at each try.
        self.attempt(partial(self.context.journal.delivered, self.id, through, checkpoint, rejects))
        self.files.delete(commits)
        self._saved = Attempt(sink.checkpoint)
        self.succeeded()

    def _write(self, sink: Sink[Any], commits: list[Commit], records: Records) -> list[Rejected]:
        """A transactional sink drops a repeat unseen, and would not refuse anything again. So that is saved first."""
        earlier = still_refused(self._saved.refused, records, sink.holds)
        try:
            refused = joined(earlier + self.files.rejects(sink.write(records) or (), commits))
            self._save(Attempt(sink.checkpoint, commits[-1].number, refused if sink.transactional else []))
            sink.flush()
        except Exception:
            self._save(replace(self._saved, checkpoint=sink.checkpoint, through=commits[-1].number))
            raise
        return refused

    def _save(self, attempt: Attempt) -> None:
        if (attempt.checkpoint, attempt.refused) != (self._saved.checkpoint, self._saved.refused):
            if not (self._session and self._session.full_refresh):  # One that is interrupted starts again.
                self.context.journal.sinks.save_attempt(self.id, attempt)
            self._saved = attempt
