"""For sinks that post lines of text to a server, and find the lines that it refuses."""

from abc import ABC
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from pointsmith.api.sink import Sink
from pointsmith.base.errors import Unavailable
from pointsmith.kit.http.client import open_client
from pointsmith.kit.http.errors import HttpError, check_status, explained
from pointsmith.kit.http.settings import Connection

if TYPE_CHECKING:
    import httpx

C = TypeVar("C", bound=Connection)
T = TypeVar("T")


@dataclass(frozen=True)
class Failure:
    """A server would not take some lines of a request."""

    reason: str
    of_all: bool = False
    """Whether it is known that every line is at fault."""


def find_failures(items: Sequence[T], send: Callable[[Sequence[T]], Failure | None]) -> Iterator[tuple[T, str]]:
    """Sends the items, and then halves of whatever fails, to yield those at fault and why.

    Both halves are always sent, in order, so that of two items that overwrite each other the later still wins.
    """
    failure = send(items)
    if failure and (failure.of_all or len(items) == 1):
        yield from ((item, failure.reason) for item in items)
    elif failure:
        yield from find_failures(items[: len(items) // 2], send)
        yield from find_failures(items[len(items) // 2 :], send)


class PostingSink(Sink[C], ABC):
    """Posts from `write`, so that there is nothing left to flush."""

    _client: "httpx.Client | None" = None
    _signed_in = False

    def post(
        self, url: str, text: str, headers: Mapping[str, str], *, expect: Callable[["httpx.Response"], bool]
    ) -> "httpx.Response":
        """A 2xx response, or one to `expect`. Raises `Unavailable` for what may pass, and `HttpError` for the rest."""
        self._client = self._client or open_client(self.settings)
        headers = {"Content-Type": "text/plain; charset=utf-8", **headers}
        try:
            with explained(url):
                response = self._client.post(url, content=text.encode(), headers=headers)
                if not expect(response):
                    check_status(response)
        except HttpError as error:
            # Credentials that never worked are a mistake in the job. Those that did may work again.
            if error.transient or (error.status in (401, 403) and self._signed_in):
                raise Unavailable(str(error), retry_after=error.retry_after) from error
            raise
        self._signed_in = True
        return response

    def close(self) -> None:
        if self._client:
            self._client.close()
            self._client = None
