"""What a process holds of a job: its lock, its journal, and its source's connection, which may outlast many runs."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from threading import Event, Lock, RLock
from typing import Self

from pointsmith.engine.delivery import Deliveries, DeliveryContext, StoreReplaced
from pointsmith.engine.health import Health
from pointsmith.engine.receiver import Receiver
from pointsmith.engine.recovery import open_journal
from pointsmith.engine.report import Reporter
from pointsmith.engine.retry import Retry
from pointsmith.engine.taps import Taps
from pointsmith.jobs.job import Job
from pointsmith.journal.commits import Session
from pointsmith.journal.journal import Journal
from pointsmith.store.database import Store


class JobRuntime:
    def __init__(
        self, name: str, store: Store, unattended: Reporter | None = None, shutdown: Event | None = None
    ) -> None:
        """With `unattended`, the connection outlasts each run and reports there, and no sink's error stops a job."""
        self.name = name
        self.unattended = unattended
        self.shutdown = shutdown
        """Ends the connection, where a run's own `stop` is not to."""
        self.keeps_listening = bool(unattended)
        """Whether the connection outlasts the run that is under way."""
        self.runs_again_soon = False
        """Whether the runs leave the store's checkpoint to whoever set this."""
        self.store = store
        self.health = Health()
        self.taps = Taps()
        self.journal: Journal | None = None
        """None until `open`."""
        self.receiver: Receiver | None = None
        self.deliveries: Deliveries | None = None
        """Those of the run that is under way. A replay beside it sends its commits through them."""
        self._delivering = Lock()
        self.replaying = Lock()
        self.store_replaced = False
        """Whether the journal has to be paired with the store again."""
        self._held = ExitStack()
        self._opening = RLock()

    def open(self, retry: Retry, reporter: Reporter) -> Journal:
        """Takes the job's lock and opens its journal, unless that is done."""
        with self._opening:
            if self.store_replaced:
                self.close()
            if self.journal is None:
                with ExitStack() as held:
                    held.enter_context(self.store.locked(self.name))
                    journal = open_journal(self.store, self.name, retry, reporter.warning)
                    self.journal, self._held = held.enter_context(closing(journal)), held.pop_all()
            return self.journal

    def listen(self, job: Job, reporter: Reporter, stop: Event) -> Receiver:
        """Has the job's source fill the inbox until `stop` or `close`. A connection with the same settings stays up."""
        with self._opening:
            assert self.journal
            if self.receiver and self.receiver.can_serve(job):
                self.receiver.serve(job)
                return self.receiver
            self.stop_listening()
            if self.unattended:
                reporter, stop = self.unattended, Event()
            self.health.receiving = True
            self.receiver = Receiver(job, self.store, self.journal, self.health, reporter, self.shutdown or stop)
            return self.receiver

    @contextmanager
    def delivering(self, *, wait: bool = True) -> Iterator[bool]:
        """Says whether the caller may start deliveries, which are closed afterwards. One caller at a time may."""
        if not self._delivering.acquire(blocking=wait):
            yield False
            return
        try:
            yield True
        finally:
            try:
                if deliveries := self.deliveries:
                    deliveries.close()
                    self.store_replaced = isinstance(deliveries.store.failure, StoreReplaced)
            finally:
                self.deliveries = None
                self._delivering.release()

    def start_deliveries(
        self,
        job: Job,
        reporter: Reporter,
        *,
        full_refresh: bool = False,
        accept_loss: bool = False,
        reject_waiting: frozenset[str] = frozenset(),
    ) -> Deliveries:
        """Of a new session, after what earlier ones left."""
        assert self.journal
        self.journal.drop_staged()
        self.health.sink_errors = {}
        session = Session(full_refresh=full_refresh, replace_duplicates=job.replaces_duplicates)
        context = DeliveryContext(
            job=job,
            store=self.store,
            journal=self.journal,
            session=session,
            health=self.health,
            reporter=reporter,
            unattended=bool(self.unattended),
            runs_again_soon=self.runs_again_soon,
            accept_loss=accept_loss,
            reject_waiting=reject_waiting,
        )
        self.deliveries = Deliveries(context)
        return self.deliveries

    def run_ended(self) -> None:
        if not self.keeps_listening or (self.shutdown and self.shutdown.is_set()):
            self.stop_listening()

    def stop_listening(self) -> None:
        with self._opening:
            if self.receiver:
                self.receiver.close()
                self.receiver = None
                self.health.forget_source()

    def close(self) -> None:
        """It can be opened again."""
        with self._opening:
            self.stop_listening()
            self.journal, self.store_replaced = None, False
            self._held.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
