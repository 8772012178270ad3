"""A large mapping that is saved at the cost of its changes: the state of transforms, and timers.

It is stored as numbered pages, each with changed entries, among which None removes one. A row for each entry
would cost the journal and the store several times what the change itself does.
"""

from collections import deque
from collections.abc import Iterator, Mapping, MutableMapping
from itertools import islice, repeat
from typing import Any

from pointsmith.base.page_text import decode_page, encode_page

_PAGE_ENTRIES = 5_000
_PAGE_WEIGHT = 20
"""What a page costs beside its entries, so that small ones do not pile up."""


class Pages(MutableMapping[str, Any]):
    """Bytes, or JSON values other than None, by text. A value that is changed in place must be assigned again."""

    def __init__(self, saved: Mapping[str, str], prefix: str) -> None:
        """Its pages are those of `saved` whose keys start with `prefix`."""
        self._prefix = prefix
        self._values: dict[str, Any] = {}
        self._changed: dict[str, Any] = {}
        self._pages: deque[tuple[int, list[str]]] = deque()
        self._page_of: dict[str, int] = {}
        self._weight = 0
        for name in sorted(name for name in saved if name.startswith(prefix)):
            page = decode_page(saved[name])
            self._values |= page
            self._add_page(int(name.removeprefix(prefix)), page)
        self._values = {key: value for key, value in self._values.items() if value is not None}
        self._next = self._pages[-1][0] + 1 if self._pages else 0
        self.get = self._values.get  # type: ignore[method-assign]

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._values[key] = self._changed[key] = value

    def __delitem__(self, key: str) -> None:
        del self._values[key]
        self._changed[key] = None

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def save(self) -> dict[str, str | None]:
        """The pages to write, and with None those to delete."""
        if not self._changed:
            return {}
        changes: dict[str, str | None] = dict.fromkeys(map(self._name, self._drop_oldest()))
        entries, self._changed = iter(self._changed.items()), {}
        while page := dict(islice(entries, _PAGE_ENTRIES)):
            changes[self._name(self._next)] = encode_page(page)
            self._add_page(self._next, page)
            self._next += 1
        return changes

    def _drop_oldest(self) -> Iterator[int]:
        """While the pages weigh twice what they hold. What is still current in one joins the changes."""
        allowance = 3 * (len(self._changed) + _PAGE_WEIGHT)
        while self._pages and allowance > 0 and self._weight + len(self._changed) > 2 * (len(self) + _PAGE_WEIGHT):
            number, keys = self._pages.popleft()
            self._weight -= len(keys) + _PAGE_WEIGHT
            allowance -= len(keys) + _PAGE_WEIGHT
            for key in [key for key in keys if self._page_of[key] == number]:
                del self._page_of[key]
                if key in self._values:
                    self._changed[key] = self._values[key]
            yield number

    def _add_page(self, number: int, page: dict[str, Any]) -> None:
        self._pages.append((number, list(page)))
        self._page_of.update(zip(page, repeat(number)))
        self._weight += len(page) + _PAGE_WEIGHT

    def _name(self, number: int) -> str:
        return f"{self._prefix}{number:012}"
