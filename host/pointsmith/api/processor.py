"""Processors turn a decoded message into records, in a locked-down worker process."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from pointsmith.api.message import Message
from pointsmith.api.settings import Component, S

if TYPE_CHECKING:
    from pointsmith.records.output import Output


class Processor(Component[S], ABC):
    """Built in the host, where it may read files; then pickled, and copied to each worker."""

    decode: str | Mapping[str, Any] = "json"
    """The decoder for a block that names none: its name, or its `type` and settings."""
    stateful: bool = False
    """Whether it uses `output.state`. The job then runs in order, on one worker."""
    reads_points: bool = False
    """Whether it uses `output.last_point`. It must be `stateful` too."""
    uses_timers: bool = False
    """Whether it uses `output.set_timer` or `output.cancel_timer`. It must be `stateful` too."""
    topics: Collection[str] = ()
    """Those that it is known to publish to, with "..." for what varies. One that the job's source takes is an error."""

    def prepare(self) -> None:
        """In the host, before each run's workers start: fetch what is not in local files. `check` skips this."""

    def load(self) -> None:
        """In the worker, before it is locked down: import libraries. No user's code may run yet."""

    def start(self, output: "Output") -> None:
        """In the worker, after it is locked down. Raising `PointsmithError` fails the run."""

    @abstractmethod
    def process(self, message: Message, output: "Output") -> None:
        """Writes the message's records. If it raises, they and its changes of state are undone: it is a reject."""

    def fire(self, name: str, data: Any, time: int, output: "Output") -> None:
        """As `process`, for a timer that it set, and that is due at `time`."""
        raise NotImplementedError("the processor has set a timer, and has no method `fire`")
