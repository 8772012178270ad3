"""Sinks take records out. A run calls `begin`, then `write` and `flush` for each commit, then `finish` or `abort`."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from pointsmith.api.settings import Component, S

if TYPE_CHECKING:
    from pointsmith.records.batch import Records
    from pointsmith.records.kinds import Record


@dataclass(frozen=True, slots=True)
class Refusal:
    """A record that a sink will never take. It becomes a reject that names the sink."""

    record: "Record"
    """As it came out of `Records`."""
    reason: str


@dataclass(frozen=True, slots=True)
class Replacement:
    """The messages that `--reprocess` has run again."""

    END: ClassVar[int] = 2**63 - 1

    ranges: Mapping[str, range]
    """By stream, their sequences. A whole stream is `range(0, Replacement.END)`. It may name thousands of streams."""
    is_latest: bool
    """Whether they are the job's latest messages. If not, a stored duplicate from another message is kept."""


@dataclass(frozen=True, slots=True, kw_only=True)
class SinkRun:
    """What a sink may know of the run. The host sets it before `begin`."""

    full_refresh: bool = False
    """Whether this run's records take the place of all that the job has written before."""
    replace_duplicates: bool = False
    """Whether the last record wins for a series and a time, as `on_duplicate: replace` asks."""
    accept_loss: bool = False
    """Whether to go on although the target has lost records that it had taken."""
    replacement: Replacement | None = None
    """The messages whose records this run replaces, for a sink with `stages_replacement`."""


class Sink(Component[S], ABC):
    """Any method may raise `Unavailable`. The host then waits and calls it again, from `write` if it was `flush`.

    So a sink that raises it first drops what it has not flushed. Any other error ends a finite run, and in a
    listener has the sink built anew. Either way its records wait in the journal. All calls come from one thread.
    """

    kinds: Collection[str] = ("point", "property", "event", "row")
    """The kinds of record that it can hold. It is sent no others. Add "message" for those of `app.Publish`."""
    publishes: bool = False
    """Whether others act on what it sends. It is then left out of a run over past messages, unless the user asks."""
    transactional: bool = False
    """Whether it saves `records.marks()` with the data, and writes only `records.after(saved marks)`."""
    can_delete: bool = False
    """Whether it implements `delete`."""
    stages_refresh: bool = False
    """Whether, if `run.full_refresh`, it keeps the old data and marks until `finish` swaps in the new.

    It is then never `reset`. For a listener, `finish` comes once the source has caught up, and a new sink goes on.
    """
    stages_replacement: bool = False
    """Whether, given `run.replacement`, it swaps the job's records of those messages for the new ones in `finish`.

    It takes the new ones whatever its marks say. The whole run may be repeated, and then refuses the same again.
    """
    run: SinkRun = SinkRun()
    checkpoint: str | None = None
    """Text that the host keeps for the sink, and sets before `begin`.

    A change is saved before `flush` is called, after it, and when either raises. If it was saved in the middle of a
    delivery, the next `write` gets exactly the same records, even in a later run.
    """

    def begin(self) -> None:
        """Connects, before anything is read."""

    @abstractmethod
    def write(self, records: "Records") -> Iterable[Refusal] | None:
        """Takes one commit's records, and returns those that it refuses. They are saved before `flush` is called."""

    def flush(self) -> None:
        """Makes what was written durable. Only then does the commit leave the journal."""

    def holds(self, records: "Records") -> bool:
        """Whether a `flush` of these records, which was interrupted after `write` had refused some, went through.

        If not, the host forgets those refusals, since the repeat will say what is refused now. It asks for one
        table's records at a time.
        """
        return True

    def expire(self, before: int) -> None:
        """For `retention`: durably removes the job's points and events that are older. It may be repeated."""

    def check(self) -> str | None:
        """For `check --connect`: signs in, changes nothing, and says what it found. None if it cannot tell."""
        return None

    def feeds_source(self, topic: str) -> bool:
        """Whether a message that it sends to this topic would come back to the job, by `job.inputs`."""
        return False

    def cannot_replace(self, replacement: Replacement) -> str | None:
        """After `begin`, changing nothing: why it cannot find those messages' records, and what to do instead."""
        return None

    def delete(self, streams: Sequence[str]) -> None:
        """For `--reprocess`: durably removes the records of these streams, and their marks. It may be repeated."""
        raise NotImplementedError

    def reset(self) -> None:
        """For `--full-refresh`: durably empties the job's tables. It may be repeated.

        The host holds the new records back until the source has ended, then calls this and writes them.
        """

    def count(self) -> Mapping[str, int] | None:
        """After `begin`: how many of the job's records each table holds, if it knows. A refused refresh shows it."""
        return None

    def finish(self) -> None:
        """The source was read to its end with no error: swap in a full load."""

    def abort(self) -> None:
        """The run failed or was stopped. What was flushed stays, except for an unfinished full load."""

    def close(self) -> None:
        """Called last, however the run ended."""
