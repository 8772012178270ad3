"""A long call of the library, on a thread of its own, with what it has reported so far."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import TypeVar

from pointsmith.library import Reporter

T = TypeVar("T")

_MOST_NOTICES = 6
_LOOK_SECONDS = 0.2


class Watched(Reporter):
    def __init__(self) -> None:
        self.stop = Event()
        self.done = 0
        self.total: int | None = None
        self.trouble = ""
        """The latest warning, such as of a sink that is down, until the work moves on."""
        self._notices: deque[str] = deque(maxlen=_MOST_NOTICES)

    @property
    def notices(self) -> list[str]:
        """The latest ones, which say how it ended."""
        return list(dict.fromkeys(self._notices.copy()))

    def notice(self, text: str) -> None:
        self._notices.append(text)

    def warning(self, text: str) -> None:
        self.trouble = text

    def progress(self, done: int, total: int | None) -> None:
        self.done, self.total, self.trouble = done, total, ""

    async def run(self, call: Callable[[], T], show: Callable[[], None]) -> T:
        """Calls `show` a few times a second. The page's shared threads are few, so it takes none of them."""
        threads = ThreadPoolExecutor(1)
        result = asyncio.wrap_future(threads.submit(call))
        threads.shutdown(wait=False)
        try:
            while not result.done():
                show()
                await asyncio.wait([result], timeout=_LOOK_SECONDS)
        except BaseException:  # As when the server stops.
            self.stop.set()
            raise
        return result.result()
