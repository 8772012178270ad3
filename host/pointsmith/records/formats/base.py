"""What every format's printer has."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from threading import Thread
from typing import TYPE_CHECKING, TextIO, TypeVar

if TYPE_CHECKING:
    from pointsmith.records.batch import Records

T = TypeVar("T")


class Inexpressible(Exception):
    """A format has no way to write a record. The text names such records in the plural, to follow a count."""


class Printer(ABC):
    def __init__(self, out: TextIO) -> None:
        self.out = out
        self.left_out: Counter[str] = Counter()
        """How many records the format could not express, by reason."""

    @abstractmethod
    def lines(self, records: "Records") -> Iterable[str]:
        """The text to print, with its line ends."""

    def write(self, records: "Records") -> None:
        write_lines(self.out, self.lines(records))

    def close(self) -> None:
        """Ends the output. The stream stays open."""
        self.out.flush()


def write_lines(out: TextIO, lines: Iterable[str]) -> None:
    for block in blocks(lines, 1000):
        out.write("".join(block))
    out.flush()


def one_ahead(items: Iterator[T]) -> Iterator[T]:
    """The same items. From the third on, a thread makes each while the one before is used."""
    yield from islice(items, 1)
    made, failures = list(islice(items, 1)), list[BaseException]()

    def make_next() -> None:
        try:
            made.extend(islice(items, 1))
        except BaseException as error:
            failures.append(error)

    while made:
        # An executor would refuse its work once a program's main thread has ended.
        item, thread = made.pop(), Thread(target=make_next, daemon=True)
        thread.start()
        try:
            yield item
        finally:
            thread.join()
    if failures:
        raise failures[0]


def blocks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """The items, in lists of up to `size`."""
    remaining = iter(items)
    while block := list(islice(remaining, size)):
        yield block
