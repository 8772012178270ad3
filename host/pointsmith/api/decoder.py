"""Decoders turn a message's payload into JSON-like data, in a locked-down worker process."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from pointsmith.api.message import Message
from pointsmith.api.settings import Component, S


@dataclass(frozen=True, slots=True)
class Several:
    """What a decoder returns for a payload that holds any number of values, even none.

    Each is validated and processed as a message's data is. They pass or fail together.
    """

    values: Iterable[Any]


@dataclass(frozen=True)
class Presence:
    """A retained message that tells senders whether the job is connected. A source with a last will keeps it true."""

    topic: str
    payload: Callable[[bool, int], bytes]
    """A module-level function of whether the job is online, and the time at which its connection began."""


class Decoding(Protocol):
    """What the host offers a decoder."""

    @property
    def state(self) -> MutableMapping[str, Any]:
        """For a `stateful` decoder: JSON values that are committed with the records. Assign a value to save it.

        It describes the stream, so a change stays even if the message is then rejected.
        """

    def fetched(self, key: str) -> str:
        """What the decoder's `fetch` gives in the host. It waits through an outage. Each call is a round trip."""

    def skip(self, reason: str, count: int = 1) -> None:
        """Counts something passed over, for the summary."""

    def reply(self, topic: str, payload: bytes) -> None:
        """Sends a request back through the source, such as one for a lost header, even if the message is rejected.

        It is sent at most once, after the commit, and never in a trial, a dry run or for a past message.
        """


class Decoder(Component[S], ABC):
    """Built in the host, where it may read files; then pickled, and copied to each worker.

    A decoder that needs only the payload may be a module-level function from bytes to data instead.
    """

    stateful: bool = False
    """Whether it uses `decoding.state`. The job then runs in order, on one worker."""
    presence: Presence | None = None
    """What the source is to announce. A job can have one."""
    fetches_from: str = ""
    """The address that `fetch` asks, with no secret. What is kept from one address is not used for another's."""
    host_settings: ClassVar[tuple[str, ...]] = ()
    """The settings that only `fetch` needs, such as a sign-in. In a worker they are None."""

    @classmethod
    def recognise(cls, message: Message) -> Mapping[str, Any] | None:
        """For `new --from`, in the host: if the topic, headers or first bytes show this format, settings for it."""
        return None

    def fetch(self, key: str) -> str:
        """In the host, on any thread: gets what `decoding.fetched` asks for. The key comes from a worker, so check it.

        It raises `Unavailable` to make the job wait, and `Reject` if there is no such thing.
        """
        raise NotImplementedError

    def load(self) -> None:
        """In the worker, before it is locked down: import libraries."""

    @abstractmethod
    def decode(self, message: Message, decoding: Decoding) -> Any:
        """The message's `data`: dicts, lists and scalars, or `Several`. Whatever it raises rejects the message."""
