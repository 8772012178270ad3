"""The keys of the newest requests. They are the source's positions, and so are saved with their messages."""

from base64 import b64encode
from collections import deque
from collections.abc import Iterable, MutableMapping
from hashlib import blake2b
from typing import Any

_PREFIX = "idempotency keys "
_PAGE = 64
"""Keys in one position. A write saves only the last page, and the oldest page goes whole."""


def fingerprint(topic: str, key: str) -> str:
    """Of one size for any key. With the topic, so that devices which each count from 1 do not collide."""
    return b64encode(blake2b(ascii((topic, key)).encode(), digest_size=12).digest()).decode()


class SeenKeys:
    def __init__(self, positions: MutableMapping[str, Any], most: int) -> None:
        self._positions, self._most = positions, most
        numbers = sorted(int(name.removeprefix(_PREFIX)) for name in positions if name.startswith(_PREFIX))
        self._pages: deque[tuple[int, list[str]]] = deque((each, positions[f"{_PREFIX}{each}"]) for each in numbers)
        self._seen = {key for _, page in self._pages for key in page}

    def __contains__(self, key: str) -> bool:
        return key in self._seen

    def add(self, keys: Iterable[str]) -> None:
        pages, changed = self._pages, {}
        for key in keys:
            if not pages or len(pages[-1][1]) >= _PAGE:
                pages.append((pages[-1][0] + 1 if pages else 0, []))
            number, page = pages[-1]
            page.append(key)
            self._seen.add(key)
            changed[f"{_PREFIX}{number}"] = page
        self._positions.update(changed)
        while pages and len(self._seen) - len(pages[0][1]) >= self._most:
            number, page = pages.popleft()
            self._seen.difference_update(page)
            del self._positions[f"{_PREFIX}{number}"]
