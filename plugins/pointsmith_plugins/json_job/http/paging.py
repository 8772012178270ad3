"""Finds the page that follows a page."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from urllib.parse import urljoin

from pointsmith.toolkit.basics import shorten
from pointsmith_plugins.json_job.http.page import Page
from pointsmith_plugins.json_job.http.settings import Paging

if TYPE_CHECKING:
    import httpx

Token = str | int
"""What names a page: its address, cursor or number."""

# RFC 8288. httpx's own reader cuts an address at a semicolon, and gives up at a parameter that holds `=`.
_LINK = re.compile(r'<([^>]*)>((?:"(?:[^"\\]|\\.)*"|[^"<])*)')
_LINK_PARAMETER = re.compile(r'([\w*-]+)\s*=\s*("(?:[^"\\]|\\.)*"|[^;,]*)')


def is_empty(paging: Paging, page: Page, *, first: bool) -> bool:
    """Whether the page is past the end of the listing. Raises ValueError if the settings cannot tell."""
    pointer, each = paging.until_empty, page.framing.each
    if pointer is None and paging.type != "page":
        return False  # An empty page may still lead on to a full one.
    if pointer is None and (each is not None or page.framing.format_of(page.name, True) == "lines"):
        return next(page.batches(), None) is None
    arrays = [value for value in page.values_at(pointer or "") if value is not None]
    if not all(isinstance(value, list) for value in arrays) or (first and pointer and not arrays):
        raise ValueError(
            f"it has no array at {pointer or 'its root'}, by which to tell the last page. "
            "Set `paging.until_empty` to the array of results, such as /items"
        )
    return not any(arrays)


def next_token(
    paging: Paging, page: Page, response: "httpx.Response", current: Token | None, notice: Callable[[str], None]
) -> Token | None:
    """None after the last page."""
    if paging.type == "page":
        return int(current or 0) + 1
    token = _link_header(response) if paging.next is None else _in_body(paging.next, page, current is None, notice)
    if token is not None and paging.type == "link":
        token = urljoin(str(response.url), str(token))
    return None if token == current else token  # Some servers end a listing by repeating the cursor.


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
