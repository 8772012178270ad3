"""Downloads, with retries and redirects. Credentials go only to the origin that the job names."""

import hashlib
import re
import threading
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from io import BytesIO
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, cast

import httpx
import tenacity

from pointsmith.base.secrets import redact
from pointsmith.kit.http.client import encoded, open_client
from pointsmith.kit.http.content import codings_of, decoded
from pointsmith.kit.http.errors import EXCERPT_BYTES, HttpError, check_status, excerpt, explained
from pointsmith.kit.http.settings import Connection
from pointsmith.kit.tls import Tls

MOST_REDIRECTS = 10
LONGEST_WAIT = 300
_IN_MEMORY = 2**20
_HTML = re.compile(rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<(!doctype\s+html|html|head|body|title|h1|!--)", re.I)
_CONDITIONS = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}  # The stronger first.
_BACK_OFF = tenacity.wait_exponential(multiplier=0.5, max=30) + tenacity.wait_random(0, 0.2)


@dataclass(frozen=True, kw_only=True)
class Request:
    """What a `Session` is to download."""

    url: str
    home: str
    """The address that the job names. Only its origin gets the sign-in, headers, cookies and client certificate."""
    method: str = "GET"
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes | None = None
    validators: Mapping[str, str] = field(default_factory=dict)
    """From an earlier download of it. If they still hold, the body is not downloaded."""
    peek: bool = False
    """Whether the start of the body is enough."""


@dataclass(frozen=True)
class Download:
    """A whole response. Whoever gets it closes `body`."""

    response: httpx.Response
    body: BinaryIO
    digest: str
    unchanged: bool = False
    """Whether the request's validators still hold. The body is then empty."""

    @property
    def validators(self) -> dict[str, str]:
        """The headers by which a later request can tell that nothing has changed."""
        headers = self.response.headers
        found = {name: headers[name] for name in _CONDITIONS if name in headers}
        if headers.get("last-modified") == headers.get("date"):
            found.pop("last-modified", None)  # It may change again within this second.
        return found

    @property
    def codings(self) -> list[str]:
        """The response's Content-Encodings, which `body` no longer has."""
        return codings_of(self.response)

    def refuse_html(self) -> None:
        """Proxies and sign-in pages answer 200 too. The body decides, since some servers call everything text/html."""
        start = self.body.read(EXCERPT_BYTES)
        self.body.seek(0)
        if _HTML.match(start):
            self.body.close()
            raise HttpError(
                self.response.url, f"the answer is an HTML page ({excerpt(start)}), not data. Check the URL and `auth`."
            )


class Session:
    """Downloads with retries and redirects. Threads may share it. Close it after use."""

    def __init__(
        self,
        connection: Connection,
        *,
        retries: int = 3,
        max_size: int = 2**28,
        notice: Callable[[str], None] = lambda text: None,
        slots: threading.Semaphore | None = None,
    ) -> None:
        """Sessions that are given the same `slots` share that limit on requests under way."""
        self._slots = slots or threading.Semaphore(connection.max_connections)
        self._connection = connection
        self._retries = retries
        self._max_size = max_size
        self._notice = notice
        self._closed = threading.Event()
        self._clients = [open_client(connection)]

    def download(self, request: Request) -> Download:
        """The response, or `HttpError`. Nothing of a failed attempt is kept."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_worth_retrying),
            stop=tenacity.stop_after_attempt(self._retries + 1) | tenacity.stop_when_event_set(self._closed),
            wait=lambda attempt: max(_BACK_OFF(attempt), _error_of(attempt).retry_after),
            sleep=tenacity.sleep_using_event(self._closed),
            before_sleep=lambda it: self._notice(f"{_error_of(it)} Trying again in {it.upcoming_sleep:.1f} s."),
            reraise=True,
        )
        try:
            return retrying(self._follow, request)
        except HttpError as error:
            if error.retry_after > LONGEST_WAIT:
                error.args = (f"{error} It asks for a wait of {error.retry_after:.0f} s, too long for one run.",)
            raise

    def probe(self, request: Request) -> str:
        """For `check`: makes the request, reads only the start of the answer, and says how the server answered."""
        download = self.download(replace(request, peek=True))
        with download.body:
            download.refuse_html()
        return redact(f"{request.url} answered {download.response.status_code}")

    def close(self) -> None:
        self._closed.set()
        for client in self._clients:
            client.close()

    @cached_property
    def _anonymous(self) -> httpx.Client:
        """The client for other origins: it trusts the same authorities, and holds no credentials."""
        own = self._connection
        trust = Tls.model_construct(verify=own.tls.verify, ca_file=own.tls.ca_file)
        self._clients.append(open_client(own.model_copy(update={"headers": {}, "auth": None, "tls": trust})))
        return self._clients[-1]

    def _follow(self, request: Request) -> Download:
        for _ in range(MOST_REDIRECTS + 1):
            with self._slots, explained(request.url), closing(self._send(request)) as response:
                if (redirect := response.next_request) is None:
                    if _still_hold(request.validators, response):
                        return Download(response, BytesIO(), "", unchanged=True)
                    return self._spool(check_status(response), request.peek)
            request = replace(request, url=str(redirect.url), validators={})
            if redirect.method != request.method:
                request = replace(request, method=redirect.method, body=None)
        raise HttpError(request.home, f"it redirects more than {MOST_REDIRECTS} times.")

    def _send(self, request: Request) -> httpx.Response:
        url, home = httpx.URL(request.url), httpx.URL(request.home)
        if _same_origin(home, url):
            conditions = {_CONDITIONS[name]: value for name, value in request.validators.items()}
            client, headers = self._clients[0], encoded({**request.headers, **conditions})
            url = url.copy_with(userinfo=home.userinfo) if home.userinfo else url
        elif request.body:
            raise HttpError(request.home, f"it leads to another host ({url}), which is not sent the payload.")
        else:
            client, headers = self._anonymous, {}
        return client.send(
            client.build_request(request.method, url, headers=headers, content=request.body), stream=True
        )

    def _spool(self, response: httpx.Response, peek: bool) -> Download:
        body = cast(BinaryIO, SpooledTemporaryFile(_IN_MEMORY))  # noqa: SIM115
        digest = hashlib.sha256()
        try:
            for chunk in decoded(response):
                if max(body.tell() + len(chunk), int(response.headers.get("content-length", 0))) > self._max_size:
                    raise HttpError(response.url, f"the response is over the limit of {self._max_size:,} bytes.")
                body.write(chunk)
                digest.update(chunk)
                if peek and body.tell() >= EXCERPT_BYTES:
                    break
        except BaseException:
            body.close()
            raise
        body.seek(0)
        return Download(response, body, digest.hexdigest())


def _same_origin(home: httpx.URL, url: httpx.URL) -> bool:
    """A move from http to https on the usual ports stays at home."""
    upgraded = url.scheme == "https" and url.port is None
    return (url.host, url.port) == (home.host, home.port) and (url.scheme == home.scheme or upgraded)


def _still_hold(validators: Mapping[str, str], response: httpx.Response) -> bool:
    """A server that ignores conditions shows it by giving the same validator again."""
    strongest = next((name for name in _CONDITIONS if name in validators), None)
    if strongest is None:
        return False
    repeated = response.is_success and response.headers.get(strongest) == validators[strongest]
    return repeated or response.status_code == httpx.codes.NOT_MODIFIED


def _worth_retrying(error: BaseException) -> bool:
    return isinstance(error, HttpError) and error.transient and error.retry_after <= LONGEST_WAIT


def _error_of(attempt: tenacity.RetryCallState) -> HttpError:
    assert attempt.outcome
    return cast(HttpError, attempt.outcome.exception())
