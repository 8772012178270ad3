"""One sink's thread. It takes the journal's commits in order, so a sink that is down delays only itself."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from threading import Event, Thread
from typing import Any, TypeVar

from pointsmith.api.cluster import ClusterSink
from pointsmith.api.sink import Replacement, Sink, SinkRun
from pointsmith.base.errors import PointsmithError, Unavailable
from pointsmith.engine.health import Health
from pointsmith.engine.report import Reporter
from pointsmith.engine.retry import outage, retry_for
from pointsmith.jobs.job import Job
from pointsmith.journal.commits import Commit, Session
from pointsmith.journal.journal import Journal
from pointsmith.journal.rejects import Rejected, printable
from pointsmith.store.database import Store
from pointsmith.store.sink import StoreSink

T = TypeVar("T")
S = TypeVar("S", bound=Sink[Any])

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 15.0


class StoreReplaced(PointsmithError):
    """No other try can help: the journal has to be paired with the new store."""


@dataclass(frozen=True, kw_only=True)
class DeliveryContext:
    job: Job
    store: Store
    journal: Journal
    session: Session
    health: Health
    reporter: Reporter
    refused: dict[str | None, deque[Rejected]] = field(default_factory=lambda: {None: deque()})
    """What sinks have refused, until it is reported: under None, unless the commits' author has asked for its own."""
    unattended: bool
    """Whether a sink that cannot even begin is tried again, where a person would rather see the error."""
    runs_again_soon: bool
    """Whether the store is spared the checkpoint at the end, which writes far more than a small run does."""
    accept_loss: bool
    reject_waiting: frozenset[str]
    """The sinks whose backlog from earlier runs is to become rejects."""

    @property
    def store_sink(self) -> str | None:
        """The name of the store among the job's sinks, if it is one."""
        return next((name for name, sink in self.job.sinks.items() if isinstance(sink, StoreSink)), None)

    @property
    def persistent(self) -> bool:
        """A listener's sink is built anew and tried again after any error."""
        return self.job.source.listens and not self.session.full_refresh

    def refused_of(self, author: str) -> deque[Rejected]:
        return self.refused.get(author, self.refused[None])

    def sink_run(self, session: Session, replacement: Replacement | None = None) -> SinkRun:
        return SinkRun(
            replacement=replacement,
            full_refresh=session.full_refresh,
            replace_duplicates=session.replace_duplicates,
            accept_loss=self.accept_loss,
        )


def fresh_sink(sink: S) -> S:
    """A sink serves one session, so each further one gets a new object."""
    new = type(sink)(sink.settings, sink.job)
    if isinstance(sink, ClusterSink) and isinstance(new, ClusterSink):
        new.cluster = sink.cluster
    return new


def ask_sink(model: Sink[Any], store: Store, question: Callable[[Sink[Any]], T]) -> T:
    """Of a sink that begins only for this."""
    with closing(fresh_sink(model)) as sink, ExitStack() as held:
        if isinstance(sink, StoreSink):
            sink.connection = held.enter_context(store.transaction())
        sink.begin()
        return question(sink)


def replaces(sink: Sink[Any], replacement: Replacement) -> bool:
    """Whether it can remove those messages' records. `Sink.delete` takes only whole streams."""
    is_whole = all(sequences == range(Replacement.END) for sequences in replacement.ranges.values())
    return sink.stages_replacement or (sink.can_delete and is_whole)


class Delivery(ABC):
    def __init__(self, context: DeliveryContext, sink_id: int, name: str, who: str) -> None:
        self.context = context
        self.id = sink_id
        self.name = name
        self.who = who
        """How messages speak of it."""
        self.tried = Event()
        """Set once the sink has begun, or has been found to be down."""
        self.error: str | None = None
        """Why it is failing now."""
        self.failure: BaseException | None = None
        """Why it has given up."""
        self._closing = Event()
        self._has_begun = False
        self._retry = retry_for(context.job, context.reporter, self._closing)
        self._thread = Thread(target=self._work, name=f"{context.job.name}: {who}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    @property
    def ended(self) -> bool:
        return not self._thread.is_alive()

    @property
    def is_down(self) -> bool:
        """Whether it gave up only because the sink stayed away."""
        return self.failure is not None and isinstance(self.failure.__cause__, Unavailable)

    @property
    def has_work(self) -> bool:
        return not self.ended and self.context.journal.oldest_pending([self.id]) is not None

    def ask_to_close(self) -> None:
        self._closing.set()
        self._wake()

    def join(self) -> None:
        self._thread.join()

    @abstractmethod
    def deliver(self) -> None:
        """Returns when the delivery is finished, or is asked to close."""

    @abstractmethod
    def clean_up(self) -> None:
        """After `deliver`, however it ended."""

    def next_commits(self, through: int | None = None, *, unless: Callable[[], bool] = bool) -> list[Commit]:
        """Waits for some. It gives none when the delivery is closing, or has nothing to do and `unless` holds."""
        journal = self.context.journal
        with journal.database.changed:
            journal.database.changed.wait_for(lambda: self._closing.is_set() or unless() or self.has_work)
        return [] if self._closing.is_set() else journal.next_for(self.id, through)

    def attempt(self, action: Callable[[], T], progress: Callable[[], object] = bool) -> T:
        """Tries again while the sink is unavailable."""

        def noting_errors() -> T:
            try:
                return action()
            except Unavailable as error:
                self._set_error(outage(self.who, error))
                self.tried.set()
                raise
            except OSError as error:
                raise PointsmithError(f"{self.who} failed: {error}") from error

        return self._retry(self.who, noting_errors, progress)

    def succeeded(self) -> None:
        self._has_begun = True
        if self.error:
            self.context.reporter.notice(f"{self.who} is working again.")
        self._set_error(None)
        self.tried.set()

    def _work(self) -> None:
        pause = _FIRST_PAUSE
        while True:
            try:
                self.deliver()
                break
            except BaseException as error:
                text, earlier = printable(str(error) or type(error).__name__), self.error
                self._set_error(text)
                may_recover = self._has_begun or self.context.unattended or earlier is not None
                is_final = isinstance(error, StoreReplaced) or self._closing.is_set()
                if is_final or not (self.context.persistent and may_recover):
                    self.failure = error
                    break
                if text != earlier:
                    self.context.reporter.warning(f"{self.who} is failing, and will be tried again: {text}")
                pause = min(2 * pause, _LONGEST_PAUSE) if earlier else _FIRST_PAUSE
            finally:
                self.clean_up()
            self.tried.set()
            if self._closing.wait(pause):
                break
        self.tried.set()
        self._wake()

    def _set_error(self, text: str | None) -> None:
        text = text and printable(text)
        self.error = text
        if self.context.health.sink_errors.get(self.id, "unknown") != text:
            self.context.health.sink_errors[self.id] = text
            with suppress(PointsmithError):  # The disk may be full.
                self.context.journal.sinks.set_error(self.id, text)

    def _wake(self) -> None:
        with self.context.journal.database.changed:
            self.context.journal.database.changed.notify_all()
