"""For sinks that post to a server."""

from abc import ABC
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeVar

from pointsmith.base.errors import Unavailable
from pointsmith.kit.batching import BatchingSink
from pointsmith.kit.http.client import encoded, open_client
from pointsmith.kit.http.errors import HttpError, check_status, explained
from pointsmith.kit.http.settings import Connection

if TYPE_CHECKING:
    import httpx

C = TypeVar("C", bound=Connection)


class PostingSink(BatchingSink[C], ABC):
    """A sink that posts from `write`. Its settings extend `Connection`."""

    _client: "httpx.Client | None" = None
    _signed_in = False

    def post(
        self,
        url: str,
        body: str | bytes,
        headers: Mapping[str, str],
        *,
        expect: Callable[["httpx.Response"], bool],
        method: str = "POST",
    ) -> "httpx.Response":
        """A 2xx response, or one to `expect`. Raises `Unavailable` for what may pass, and `HttpError` for the rest."""
        from httpx import ByteStream

        self._client = self._client or open_client(self.settings)
        if isinstance(body, str):
            body, headers = body.encode(), {"Content-Type": "text/plain; charset=utf-8", **headers}
        try:
            with explained(url):
                response = self._client.request(method, url, content=body, headers=encoded(headers))
                # Its stream refers back to it, which would keep the body in memory until the next full collection.
                response.stream = ByteStream(b"")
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
