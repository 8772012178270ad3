"""Words what went wrong with a request: the URL, the cause, and what to look at."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from pointsmith.base.errors import PointsmithError, shorten
from pointsmith.base.secrets import redact

if TYPE_CHECKING:
    import httpx

EXCERPT_BYTES = 4096
_HINTS = {401: " Check `auth`.", 403: " Check `auth`, and what that account may do.", 404: " Check the URL."}


class HttpError(PointsmithError):
    """A request failed. It is `transient` if the same request may work later."""

    def __init__(
        self, url: object, cause: str, *, transient: bool = False, status: int | None = None, retry_after: float = 0
    ) -> None:
        super().__init__(redact(f"{url}: {cause}"))
        self.transient = transient
        self.status = status
        self.retry_after = retry_after


@contextmanager
def explained(url: object) -> Iterator[None]:
    """Turns the errors of httpx into `HttpError`."""
    import httpx

    try:
        yield
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        cause, transient = _diagnose(error)
        raise HttpError(url, cause, transient=transient) from error


def _diagnose(error: Exception) -> tuple[str, bool]:
    import httpx

    detail = re.sub(r"\[Errno -?\d+\] | \(_ssl\.c:\d+\)", "", str(error)).rstrip(".") or type(error).__name__
    if "CERTIFICATE_VERIFY_FAILED" in detail:
        reason = detail.rpartition("verify failed: ")[2]
        return f"the server's certificate is not trusted ({reason}). Name its authority in `tls.ca_file`.", False
    if re.search(r"ALERT_(CERTIFICATE|UNKNOWN_CA|BAD_CERTIFICATE|HANDSHAKE)", detail):
        return f"the server wants a client certificate that it trusts ({detail}). Check `tls.cert_file`.", False
    if "[SSL" in detail and "EOF" not in detail:
        return f"TLS failed ({detail}). Check that this port speaks https.", False
    match error:
        case httpx.ConnectTimeout():
            return "no connection was made within `connect_timeout`.", True
        case httpx.TimeoutException():
            return "the server stayed silent for longer than `timeout`.", True
        case httpx.ConnectError() | httpx.ProxyError():
            return f"cannot connect ({detail}).", True
        case httpx.RemoteProtocolError() if "complete message body" in detail:
            return f"the download was cut off ({detail}).", True
        case httpx.NetworkError() | httpx.RemoteProtocolError():
            return f"the connection was cut off ({detail}).", True
        case httpx.DecodingError():
            return f"the response is not compressed as its Content-Encoding says ({detail}).", False
    return f"the request cannot be made ({detail}).", False


def check_status(response: "httpx.Response") -> "httpx.Response":
    """Returns a 2xx response, and raises `HttpError` for any other. 408, 429 and 5xx are transient."""
    if response.is_success:
        return response
    status = response.status_code
    said = excerpt(next(response.iter_bytes(EXCERPT_BYTES), b""))
    hint = f" It redirects to {response.headers['location']}." if response.has_redirect_location else ""
    raise HttpError(
        response.url,
        f"the server answered {status} {response.reason_phrase}".rstrip()
        + (f" ({said})." if said else ".")
        + _HINTS.get(status, hint),
        transient=status in (408, 429) or status >= 500,
        status=status,
        retry_after=_retry_after(response.headers.get("retry-after", "")),
    )


def excerpt(body: bytes) -> str:
    """The start of a body, or a page's title, as one printable line."""
    text = redact(body.decode(errors="replace"))
    if title := re.search(r"<title[^>]*>([^<]+)", text, re.I):
        text = title[1]
    return shorten(" ".join("".join(c if c.isprintable() else " " for c in text).split()), 200)


def _retry_after(header: str) -> float:
    from email.utils import parsedate_to_datetime

    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", header):
        return float(header)
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(header).timestamp() - time.time())
    return 0
