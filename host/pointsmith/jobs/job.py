"""A job: its description, which lasts, and what is built from that for one run."""

import pickle
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from pointsmith.api.decoder import Decoder, Presence
from pointsmith.api.settings import JobContext
from pointsmith.api.sink import Sink
from pointsmith.api.source import Source
from pointsmith.api.transform import Transform
from pointsmith.base.times import EARLIEST, LATEST, to_micros
from pointsmith.jobs.fetched import FETCHED, read_fetched
from pointsmith.jobs.model import JobSettings, Only
from pointsmith.jobs.paths import find_samples
from pointsmith.jobs.revisions import Revision
from pointsmith.jobs.routes import Route
from pointsmith.jobs.samples import SampleSource
from pointsmith.reading.framing import Framing
from pointsmith.worker.plan import Block, WorkerPlan


@dataclass(frozen=True, kw_only=True)
class Processing:
    """The part of a job that turns messages into records: all that `try` and `test` need.

    It holds its scripts and schemas in memory, so that a later change of their files does not touch it.
    """

    path: Path
    settings: JobSettings
    context: JobContext
    blocks: list[Block]
    transforms: list[tuple[str, Transform[Any]]]
    """Each after its type's name. A run works with copies."""
    framing: Framing
    """How the job's source cuts a file into messages."""
    topic: str
    """The topic for sample messages that name none: the source's, if it has just one."""
    sample_source: SampleSource
    files: list[Path]
    """Everything that it was built from."""
    revision: str
    saved_as: Revision
    """What history keeps of it."""
    fetched: dict[str, str] = field(default_factory=dict)
    """What its decoders have fetched before, beside what its samples have."""
    sample_fetched: dict[str, str] = field(default_factory=dict)
    """The copies beside the samples that are being run."""

    @property
    def name(self) -> str:
        return self.context.name

    @property
    def samples(self) -> Path:
        return find_samples(self.context.folder, self.name, self.settings.samples)

    @property
    def history(self) -> float:
        """For how many seconds its raw messages are kept."""
        wanted = self.settings.history
        return self.sample_source.source_class.default_history if wanted is None else wanted

    @property
    def source_reads_past(self) -> bool:
        source = self.sample_source.source_class
        return source.rewind is not Source.rewind or source.read_past is not Source.read_past

    @property
    def stateful(self) -> bool:
        """Whether its decoders or processors keep state, and so run on one worker."""
        return any(block.stateful for block in self.blocks)

    @property
    def keeps_state(self) -> bool:
        """Whether its processors or its transforms do, so that its records depend on earlier messages."""
        return self.stateful or any(transform.stateful for _, transform in self.transforms)

    @property
    def uses_timers(self) -> bool:
        return any(block.processor.uses_timers for block in self.blocks)

    @property
    def acts_on_time(self) -> bool:
        return bool(self.transforms) or self.uses_timers

    @property
    def reads_points(self) -> bool:
        return any(block.processor.reads_points for block in self.blocks)

    @property
    def replaces_duplicates(self) -> bool:
        """As far as its settings tell. A `Job` also knows its source."""
        return self.settings.on_duplicate == "replace"

    @property
    def reads_json(self) -> bool:
        return any(block.reads_json for block in self.blocks)

    @property
    def presence(self) -> Presence | None:
        return next((block.presence for block in self.blocks if block.presence), None)

    def reads_json_from(self, topic: str) -> bool:
        return next((block.reads_json for block in self.blocks if block.takes(topic)), False)

    def reads_bytes(self, topic: str) -> bool:
        return any(block.decode == "bytes" and block.takes(topic) for block in self.blocks)

    def takes_empty(self, topic: str) -> bool:
        decoder = next((block.decoder for block in self.blocks if block.takes(topic)), None)
        return not self.reads_json and not isinstance(decoder, Decoder)

    def why_skipped(self, topic: str, retained: bool, payload: bytes) -> str | None:
        """Why the job's source would pass over a sample message, if it would."""
        return self.sample_source.why_skipped(retained=retained, empty=not payload and not self.takes_empty(topic))

    def kept(self) -> dict[str, str]:
        """All that its decoders need not fetch in a trial."""
        fetches = any(getattr(block.decoder, "fetches_from", "") for block in self.blocks)
        of_samples = read_fetched(sorted(self.samples.rglob(f"*{FETCHED}")) if fetches else ())
        return of_samples | self.fetched | self.sample_fetched

    def spare(self) -> dict[str, str]:
        """The running samples' copies from an address that no decoder has now, as on another machine."""
        in_use = {getattr(block.decoder, "fetches_from", "") for block in self.blocks}
        return {name: text for name, text in self.sample_fetched.items() if name.partition(" ")[0] not in in_use}

    def at(self, now: int) -> Self:
        """A copy whose clock is fixed at that time."""
        # Each processor holds the context too, so it is swapped wherever the copy meets it.
        return deepcopy(self, {id(self.context): replace(self.context, fixed_time=now)})

    def copy(self) -> Self:
        """With a context and processors of its own, which a run may change."""
        context, blocks = pickle.loads(pickle.dumps((self.context, self.blocks)))
        return replace(self, context=context, blocks=blocks)

    def plan(self) -> WorkerPlan:
        """What a worker needs. The processors first fetch what they could not at load."""
        for block in self.blocks:
            block.processor.prepare()
        window, around = (EARLIEST, LATEST), None
        if valid := self.settings.valid_times:
            zone = self.settings.timezone
            earliest, latest = (
                default if end is None else to_micros(end.replace(tzinfo=end.tzinfo or zone))
                for end, default in ((valid.earliest, EARLIEST), (valid.latest, LATEST))
            )
            past, future = (
                LATEST - EARLIEST if span is None else round(span * 1e6) for span in (valid.past, valid.future)
            )
            window, around = (earliest, latest), (past, future)
        return WorkerPlan(self.blocks, self.context, self.stateful, self.reads_points, window, around)


@dataclass(frozen=True, kw_only=True)
class Job(Processing):
    """Built for one run, and then dropped."""

    source: Source[Any]
    sinks: dict[str, Sink[Any]]
    """By the name that rejects use."""
    only: dict[str, Only] = field(default_factory=dict)
    """Of the sinks that have that setting."""
    backfill_path: str | None = None
    """The files that it reads in the place of a source of another type."""
    replay: bool = False
    """Whether its messages are rejects, and so older than its state."""
    in_the_past: bool = False
    """Whether its messages run again, so that its clock shows each one's arrival."""

    def plan(self) -> WorkerPlan:
        return replace(super().plan(), replay=self.replay, in_the_past=self.in_the_past)

    def route(self, sink: str) -> Route:
        """One that the job no longer has is taken to have had every record."""
        return Route(self.sinks[sink].kinds, self.only.get(sink)) if sink in self.sinks else Route()

    @property
    def max_rejects(self) -> int | None:
        if self.source.max_rejects is not None:
            return self.source.max_rejects
        unlimited = self.source.listens and "max_rejects" not in self.settings.model_fields_set
        return None if unlimited else self.settings.max_rejects

    @property
    def full_load(self) -> bool:
        return any(target.mode == "replace" for target in self.settings.targets.values())

    @property
    def replaces_duplicates(self) -> bool:
        wanted = self.settings.on_duplicate
        return wanted == "replace" if wanted else self.source.overlaps or self.full_load


@dataclass(frozen=True, kw_only=True)
class JobDescription:
    """A checked job that can run any number of times. A later change of its files does not touch it."""

    name: str
    settings: JobSettings
    listens: bool
    files: tuple[Path, ...]
    """Everything that it was read from, the job file first."""
    build: Callable[[], Job]
    """Gives a source, processors and sinks that no run has used."""
