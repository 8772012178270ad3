"""Sources bring messages in. The host calls all of a source's methods from one thread."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

from pointsmith.api.decoder import Presence
from pointsmith.api.message import Batch
from pointsmith.api.settings import Component, S
from pointsmith.base.errors import JobError


@dataclass(frozen=True, slots=True)
class Progress:
    """Messages `start` to `stop` (exclusive) of a batch, and how many records and rejects they gave.

    It is the whole batch, unless `max_rejects` ended the run inside it or its records took several commits.
    """

    batch: Batch
    start: int
    stop: int
    records: int
    rejects: int


@dataclass(frozen=True, kw_only=True)
class SourceUrl:
    """What `new --from` was given: `scheme://username:password@address`, and the `rest`."""

    scheme: str
    """In lower case."""
    address: str
    """HOST or HOST:PORT, or several with commas between."""
    rest: str
    """As it was typed, from the first / or ? on. A # is a part of it."""
    username: str = ""
    password: str = field(default="", repr=False)
    """Like `username`, it is decoded, and may be an `${ENV.NAME}`: put it in a setting as it is."""


class Run(Protocol):
    """What the host offers a source during one run."""

    @property
    def positions(self) -> MutableMapping[str, Any]:
        """The source's memory: JSON values, by any keys. What is assigned or deleted is saved with the next commit."""

    @property
    def dry(self) -> bool:
        """Whether nothing will be committed. The source must then change nothing outside, such as a group's offsets."""

    @property
    def from_start(self) -> bool:
        """Whether to read everything again, whatever any position says: for a full load or a full refresh."""

    @property
    def reads_json(self) -> bool:
        """Whether the job decodes JSON, so that a file may be cut into messages by its syntax."""

    def reads_json_from(self, topic: str) -> bool:
        """The same for one topic, since each process block has its own decoder."""

    def reads_bytes(self, topic: str) -> bool:
        """Whether the job takes this topic's messages as `bytes`, so that they are not unpacked unasked."""

    def takes_empty(self, topic: str) -> bool:
        """Whether an empty payload may be data on this topic. It is none for JSON, or for a `Decoder` class."""

    @property
    def revision(self) -> str:
        """A hash of the job's scripts, schemas and `process` settings."""

    @property
    def presence(self) -> Presence | None:
        """What the job's decoder wants announced to the senders. None in a dry run."""

    def commit(self) -> None:
        """From inside `read`: processes and commits all that was yielded so far, then returns.

        By then it is acknowledged too, unless a sink is down.
        """

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        """Reads the store."""

    def skip(self, reason: str, count: int = 1) -> None:
        """Counts something passed over, for the summary: `skip("unchanged files")`."""

    def notice(self, text: str) -> None:
        """Tells the user something."""

    def fail(self, text: str) -> None:
        """Reports an error that need not stop the run, which will end with exit status 1."""

    def progress(self, done: int, total: int | None) -> None:
        """Moves the progress bar. Any unit will do."""

    def disconnected(self, reason: str) -> None:
        """The source is away, and is trying again. The job is unhealthy until `connected` is called."""

    def connected(self) -> None:
        """The source is there, or is back."""

    def lag(self, messages: int) -> None:
        """How many messages wait at the source, for the job's metrics."""


class Source(Component[S], ABC):
    """Brings messages in, and keeps its position in `run.positions`."""

    listens: bool = False
    """Whether `read` goes on until the run is stopped."""
    overlaps: bool = False
    """Whether runs read the same data again. `on_duplicate` then defaults to `replace`."""
    max_rejects: int | None = None
    """Overrides the job's `max_rejects`: 0 stops at the first bad message and leaves it uncommitted."""
    batch_size: int | None = None
    """Overrides the job's `batch_size`, the most messages in one commit."""
    uses_inbox: bool = False
    """For a listener whose messages cannot be read again, such as MQTT's.

    It then runs on a thread of its own, through reloads, pauses and outages. It is acknowledged as soon as its
    messages are in the job's inbox, from where they are processed exactly once.
    """
    commits_itself: ClassVar[bool] = False
    """With `uses_inbox`: the inbox is written only at `run.commit()`, so a crash keeps all of what was yielded or none.

    The source must then commit about every MiB, and before it yields None.
    """
    default_history: ClassVar[float] = 0
    """The job's `history` in seconds, unless it sets one. Give a week if the messages cannot be read again."""
    whole_messages: ClassVar[bool] = False
    """Whether each message comes whole, as from a broker. A text sample for a block that takes text is then not cut."""

    @classmethod
    def skips_sample(cls, setting: Callable[[str], Any], *, retained: bool, empty: bool) -> str | None:
        """For `try` and `test`: why it would skip a message that is retained, or empty where JSON is wanted.

        `setting(name)` is a value from the job's source block, or None.
        """
        return None

    @classmethod
    def settings_from_url(cls, url: SourceUrl, *, sampling: bool) -> dict[str, Any] | None:
        """For `new --from`: the job's source block, without its `type`. None if the scheme is another source's.

        With `sampling`, the block for the dry run that takes the samples. It must take nothing from other consumers.
        """
        return None

    @abstractmethod
    def read(self, run: Run) -> Iterator[Batch | None]:
        """Yields what follows `run.positions`.

        While it waits, it yields None several times a second, so that the host can commit or stop. If it raises
        `PointsmithError`, what it yielded before is committed and the run fails.
        """

    def advance(self, run: Run, done: Sequence[Progress]) -> None:
        """Moves `run.positions` past these messages. The change is committed in one transaction with their records."""

    def acknowledge(self, run: Run, done: Sequence[Progress]) -> None:
        """Every sink has these messages: commit the offset, or delete the file.

        A crash may come before this call, so `read` has to cope with positions that were never acknowledged. After a
        long outage or a full refresh, it gets only the last progress of each stream, with empty payloads.
        """

    def needs_acknowledgements(self) -> bool:
        """If not, the host lets go of a batch at its commit. By default, whether `acknowledge` is overridden."""
        return getattr(self.acknowledge, "__func__", None) is not Source.acknowledge

    def watermark(self, run: Run) -> int | None:
        """After each yield, and at the end: the time stamp from which messages may still be waiting. None if none are.

        Timers and transforms wait for it, so that a backlog raises no false alarm. It matters only for a source whose
        batches have `times`, which are out of order or old, as when partitions take turns.
        """
        return None

    def keep_alive(self, run: Run) -> None:
        """With `uses_inbox`: called about twice a second or more while the inbox is full, and `read` is not asked."""

    def reply(self, topic: str, payload: bytes) -> None:
        """Sends a decoder's request to the messages' senders, if it can. It must not wait, and may drop it.

        With `uses_inbox`, this alone is called from another thread.
        """

    def rewind(self, run: Run) -> list[str]:
        """For `--reprocess`: moves `run.positions` back to the start of the streams that can still be read whole.

        Returns those streams. The host saves the positions when it replaces their records.
        """
        raise JobError("This job's source cannot read its messages again, so --reprocess is not possible.")

    def read_past(self, run: Run, wanted: Mapping[str, range]) -> Iterator[Batch | None]:
        """For `diff`, `capture` and `--reprocess`: yields again what it still has of these streams' sequences.

        It may yield more. The run is dry, and its positions are a copy. By default it calls `rewind` and `read`.
        """
        missing = wanted.keys() & self.rewind(run)
        for batch in self.read(run) if missing else ():
            yield batch
            if batch and batch.stream in missing and batch.sequences[-1] >= wanted[batch.stream][-1]:
                missing.remove(batch.stream)
            if not missing or (batch is None and self.listens and self.caught_up(run)):
                return

    def read_again(self, run: Run, rejected: Sequence[Batch]) -> Iterator[tuple[Batch, Batch]]:
        """For `rejects replay`: reads, with today's settings, messages that were faults, and so were not kept whole.

        Each of `rejected` is one such message as it was yielded. This yields those that it can read again, each with a
        batch of its `payloads`, `faults` and `envelope` as they are now. Changes to `run.positions` are saved.
        """
        return iter(())

    def reset_since(self, run: Run) -> None:
        """For `--reset-since`: drops from `run.positions` what makes the source ask only for what is new."""
        raise JobError("This job's source has no `since`, so leave out --reset-since.")

    def cannot_read_again(self, run: Run) -> str | None:
        """Before a `--full-refresh`, with the old positions: why some of what the job has loaded is gone from here.

        A clause, such as "an MQTT broker keeps no message that it has delivered". The refresh then needs `--discard`.
        """
        return None

    def caught_up(self, run: Run) -> bool:
        """For a listener in a `--full-refresh`, after each commit: whether it has read what was there at its start."""
        return True

    def check(self) -> str | None:
        """For `check --connect`: signs in, takes nothing, and says what it found. None if it cannot tell."""
        return None

    def close(self) -> None:
        """Called last, however the run ended."""
