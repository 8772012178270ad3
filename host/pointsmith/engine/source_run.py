"""What a source is given for one run: the public `Run`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pointsmith.api.decoder import Presence
from pointsmith.engine.health import Health
from pointsmith.engine.report import Reporter, Summary
from pointsmith.jobs.job import Processing
from pointsmith.journal.memory import Positions
from pointsmith.journal.rejects import printable
from pointsmith.store.database import Store


@dataclass(kw_only=True)
class SourceRun:
    job: Processing
    store: Store
    reporter: Reporter
    summary: Summary
    health: Health
    positions: Positions
    commit: Callable[[], None]
    dry: bool = False
    from_start: bool = False

    @property
    def reads_json(self) -> bool:
        return self.job.reads_json

    def takes_empty(self, topic: str) -> bool:
        return self.job.takes_empty(topic)

    def reads_json_from(self, topic: str) -> bool:
        return self.job.reads_json_from(topic)

    def reads_bytes(self, topic: str) -> bool:
        return self.job.reads_bytes(topic)

    @property
    def revision(self) -> str:
        return self.job.revision

    @property
    def presence(self) -> Presence | None:
        return None if self.dry else self.job.presence

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        return self.store.query(sql)[1]

    def skip(self, reason: str, count: int = 1) -> None:
        self.summary.skipped[reason] += count

    def notice(self, text: str) -> None:
        self.reporter.notice(printable(text))

    def fail(self, text: str) -> None:
        # One cause, such as a lost cluster, may fail the source, the commit and a sink alike.
        if (text := printable(text)) not in self.summary.errors[-5:]:
            self.summary.errors.append(text)
            self.reporter.error(text)

    def progress(self, done: int, total: int | None) -> None:
        self.reporter.progress(done, total)

    def connected(self) -> None:
        self.health.connected, self.health.source_error = True, None

    def disconnected(self, reason: str) -> None:
        if (reason := printable(reason)) != self.health.source_error:
            self.reporter.warning(reason)
        self.health.connected, self.health.source_error = False, reason

    def lag(self, messages: int) -> None:
        self.health.source_lag = messages
