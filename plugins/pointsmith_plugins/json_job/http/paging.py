"""Finds the page that follows a page."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from urllib.parse import urljoin

from pointsmith.kit import shorten
from pointsmith_plugins.json_job.http.page import Page
from pointsmith_plugins.json_job.http.settings import Paging

if TYPE_CHECKING:
    import httpx

Token = str | int
"""What names a page: its address, cursor, number or offset."""

# RFC 8288. httpx's own reader cuts an address at a semicolon, and gives up at a parameter that holds `=`.
_LINK = re.compile(r'<([^>]*)>((?:"(?:[^"\\]|\\.)*"|[^"<])*)')
_LINK_PARAMETER = re.compile(r'([\w*-]+)\s*=\s*("(?:[^"\\]|\\.)*"|[^;,]*)')


def count_results(paging: Paging, page: Page, *, first: bool) -> int | None:
    """0 for a page past the end of the listing. Raises ValueError if the settings cannot tell."""
    pointer, each = paging.until_empty, page.framing.each
    if pointer is None and not paging.counts:
        return None  # An empty page may still lead on to a full one.
    if pointer is None and (each is not None or page.framing.format_of(page.name, True) == "lines"):
        return _count_messages(paging, page)
    arrays = [value for value in page.values_at(pointer or "") if value is not None]
    if not all(isinstance(value, list) for value in arrays) or (first and pointer and not arrays):
        raise ValueError(
            f"it has no array at {pointer or 'its root'}, by which to tell the last page. "
            "Set `paging.until_empty` to the array of results, such as /items"
        )
    return sum(map(len, arrays))


def next_token(
    paging: Paging,
    page: Page,
    response: "httpx.Response",
    current: Token | None,
    results: int | None,
    notice: Callable[[str], None],
) -> Token | None:
    """None after the last page."""
    if paging.counts:
        # Not by `limit`: a server may have a lower one of its own.
        return int(current or 0) + ((results or 0) if paging.type == "offset" else 1)
    token = _link_header(response) if paging.next is None else _in_body(paging.next, page, current is None, notice)
    if token is not None and paging.type == "link":
        token = urljoin(str(response.url), str(token))
    return None if token == current else token  # Some servers end a listing by repeating the cursor.


def _count_messages(paging: Paging, page: Page) -> int:
    count = 0
    for batch in page.batches(framing=page.framing.model_copy(update={"as_array": False, "keep": ()})):
        if paging.type == "page":
            return len(batch)  # Any will do.
        if batch.receipt:
            raise ValueError(f"its results cannot be counted: {batch.faults[0]}")
        count += len(batch)
    return count


def _link_header(response: "httpx.Response") -> str | None:
    for address, parameters in _LINK.findall(response.headers.get("link", "")):
        if "next" in dict(_LINK_PARAMETER.findall(parameters.lower())).get("rel", "").strip("\"' ").split():
            return str(address).strip()
    return None


def _in_body(pointer: str, page: Page, first: bool, notice: Callable[[str], None]) -> Token | None:
    found: list[Any] = list(page.values_at(pointer))
    if first and not found:
        notice(f"{page.origin} has nothing at {pointer}, so it is taken as the only page. If not, fix `paging.next`.")
    if not found or found[-1] is None or found[-1] is False or found[-1] == "":
        return None
    if type(token := found[-1]) not in (str, int):
        raise ValueError(f"`paging.next` has to name text or a whole number, but {pointer} is {shorten(repr(token))}")
    return token  # type: ignore[no-any-return]
