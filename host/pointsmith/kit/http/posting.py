"""For sinks that post lines of text to a server, and find the lines that it refuses."""

import hashlib
import json
from abc import ABC
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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


def _outcomes(items: Sequence[T], send: Callable[[Sequence[T]], Failure | None]) -> Iterator[tuple[int, str | None]]:
    """Sends the items, then halves of whatever fails. Yields, in order, how many are settled and why if refused.

    Both halves are always sent, in order, so that of two items that overwrite each other the later still wins.
    """
    failure = send(items)
    if failure is None or failure.of_all or len(items) == 1:
        yield len(items), failure.reason if failure else None
    else:
        yield from _outcomes(items[: len(items) // 2], send)
        yield from _outcomes(items[len(items) // 2 :], send)


class PostingSink(Sink[C], ABC):
    """A sink that posts text from `write`, and so has nothing to flush. Its settings extend `Connection`."""

    _client: "httpx.Client | None" = None
    _signed_in = False

    def deliver(
        self, batches: Iterable[Sequence[T]], send: Callable[[Sequence[T]], Failure | None]
    ) -> Iterator[tuple[T, str]]:
        """Calls `send` for each batch, and for halves of one that fails. Yields the items at fault, and why.

        Call it once in `write`, with batches that follow from the records and the settings alone. After `Unavailable`
        it notes in `checkpoint` how far it came, and the next `write` goes on from there.
        """
        settings = hashlib.sha256(self.settings.model_dump_json().encode()).hexdigest()[:16]
        saved = json.loads(self.checkpoint or "{}")
        done, refused = (saved["done"], dict(saved["refused"])) if saved.get("settings") == settings else (0, {})
        self.checkpoint, start = None, 0
        try:
            for batch in batches:
                stop = start + len(batch)
                if refused:
                    yield from ((item, refused[at]) for at, item in enumerate(batch, start) if at in refused)
                for count, reason in _outcomes(batch[done - start :], send) if done < stop else ():
                    if reason is not None:
                        refused |= dict.fromkeys(range(done, done + count), reason)
                        yield from ((item, reason) for item in batch[done - start : done - start + count])
                    done += count
                start = stop
        except Unavailable:
            if done:
                self.checkpoint = json.dumps({"settings": settings, "done": done, "refused": list(refused.items())})
            raise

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
