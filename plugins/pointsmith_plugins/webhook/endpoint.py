"""A job's path on a port. It takes requests on the port's event loop, and holds each until the job's source answers."""

import asyncio
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence

from aiohttp import HttpVersion11, web
from aiohttp.http import HttpProcessingError

from pointsmith import JobContext
from pointsmith.kit import encodable
from pointsmith_plugins.webhook.credentials import Credentials
from pointsmith_plugins.webhook.requests import ACCEPTED, NOT_RUNNING, Answer, Refused, Request, too_large
from pointsmith_plugins.webhook.settings import WebhookSettings

SMALL_BODY = 2**16
_LARGE_BODIES = 4
"""Bodies past `SMALL_BODY` share memory for this many of the largest size. Small ones never wait for them."""
_LEAST_MEMORY = 2**26


class Endpoint:
    loop: asyncio.AbstractEventLoop
    """The server sets it."""

    def __init__(self, settings: WebhookSettings, job: JobContext) -> None:
        self.settings, self.job_name = settings, job.name
        self.prefix = settings.path.rstrip("/") + "/"
        self.is_closed = False
        self._credentials = Credentials(settings)
        self._largest = job.limits.message_size
        self._free_bytes = max(_LARGE_BODIES * self._largest, _LEAST_MEMORY)
        self._unanswered: dict[Request, asyncio.Future[Answer]] = {}
        self._queue: deque[Request] = deque()
        self._arrived = threading.Event()
        self._refusals: Counter[Answer] = Counter()
        self._counting = threading.Lock()

    # These are for the source's thread.

    def wait(self, seconds: float) -> None:
        """For a request to take."""
        self._arrived.clear()
        if not self._queue:
            self._arrived.wait(seconds)

    def take(self) -> Iterator[Request]:
        """Those that wait now. What the caller does not ask for stays."""
        return (self._queue.popleft() for _ in range(len(self._queue)))

    def answer(self, requests: Sequence[Request], answer: Answer) -> None:
        if requests:
            self.loop.call_soon_threadsafe(self._answer, requests, answer)

    def refusals(self) -> Counter[Answer]:
        """Since the last call."""
        with self._counting:
            refusals, self._refusals = self._refusals, Counter()
        return refusals

    # These are for the event loop.

    async def handle(self, incoming: web.BaseRequest, on_whole: Callable[[], None]) -> Answer:
        """`on_whole` is called when the sender has done its part, and the request waits only for the job."""
        parts: list[bytes] = []
        try:
            request = await self._receive(incoming, parts)
            on_whole()
            answer = NOT_RUNNING if self.is_closed else await self._enqueue(request)
        except Refused as refused:
            answer = refused.answer
        finally:
            self._free_bytes += _charge(sum(map(len, parts)))
        if answer is not ACCEPTED:
            with self._counting:
                self._refusals[answer] += 1
        return answer

    def close(self) -> None:
        self.is_closed = True
        self._queue.clear()
        self._answer(list(self._unanswered), NOT_RUNNING)

    async def _receive(self, incoming: web.BaseRequest, parts: list[bytes]) -> Request:
        """The body is read only after the rest has passed."""
        headers = incoming.headers
        query: Mapping[str, str] = incoming.query if incoming.query_string else {}
        if incoming.method not in ("POST", "PUT"):
            raise Refused(405, "the method is not POST or PUT")
        self._credentials.check_head(headers, query)
        if (incoming.content_length or 0) > self._largest:
            raise too_large(self._largest)
        await self._read_body(incoming, parts)
        parts[:] = [body := b"".join(parts)]
        self._credentials.check_signature(headers, body)
        path, key_header = encodable(incoming.path), self.settings.idempotency_header
        return Request(
            path=path,
            topic=path[len(self.prefix) :],
            query=self._credentials.safe_query(query),
            headers=self._credentials.safe_headers(headers),
            body=body,
            content_encoding=headers.get("Content-Encoding", "").lower(),
            idempotency_key=headers.get(key_header) if key_header else None,
        )

    async def _read_body(self, incoming: web.BaseRequest, parts: list[bytes]) -> None:
        content = incoming.content
        try:
            size = self._keep(content.read_nowait(), parts, 0)
            if not content.at_eof():
                async with asyncio.timeout(self.settings.timeout):
                    await _ask_for_body(incoming)
                    while part := await content.readany():
                        size = self._keep(part, parts, size)
        except TimeoutError:
            raise Refused(408, f"the body did not come within `timeout` ({self.settings.timeout:g} s)") from None
        except (OSError, web.RequestPayloadError, HttpProcessingError):
            raise Refused(400, "the body is cut off or malformed") from None

    def _keep(self, part: bytes, parts: list[bytes], size_before: int) -> int:
        """Adds a part to a body, and takes its share of the memory. Returns the body's size."""
        if (size := size_before + len(part)) > self._largest:
            raise too_large(self._largest)
        if (more := _charge(size) - _charge(size_before)) > self._free_bytes:
            raise Refused(503, "too many large requests are under way. Send it again later")
        self._free_bytes -= more
        parts.append(part)
        return size

    def _enqueue(self, request: Request) -> asyncio.Future[Answer]:
        answered = self._unanswered[request] = self.loop.create_future()
        self._queue.append(request)
        if len(self._queue) == 1:
            # After the other requests that are ready, so that they share a write to the disk.
            self.loop.call_soon(self._arrived.set)
        return answered

    def _answer(self, requests: Sequence[Request], answer: Answer) -> None:
        for request in requests:
            if (answered := self._unanswered.pop(request, None)) and not answered.done():
                answered.set_result(answer)


def _charge(size: int) -> int:
    return max(size - SMALL_BODY, 0)


async def _ask_for_body(incoming: web.BaseRequest) -> None:
    if incoming.headers.get("Expect", "").lower() == "100-continue" and incoming.version == HttpVersion11:
        await incoming.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        incoming.writer.output_size = 0  # The real answer has not begun.
