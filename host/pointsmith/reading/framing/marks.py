"""Places in an input from which reading can go on, and the proof that what came before is still the same."""

import re
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from zlib import crc32

_LINE_END = re.compile(rb"\r\n|[\r\n]|")
_IN_NUMBER = re.compile(rb"\d[\d.eE]")


class Changed(Exception):
    """The input no longer starts with what was read before."""


class Prefix(NamedTuple):
    """The start of an input, once decompressed and in UTF-8. A CRC can be carried on from any message's end."""

    size: int = 0
    crc: int = 0

    def plus(self, data: bytes) -> "Prefix":
        return Prefix(self.size + len(data), crc32(data, self.crc))


class Mark(NamedTuple):
    """A place between two messages."""

    size: int = 0
    crc: int = 0
    sequence: int = 0
    """How many messages come before it."""
    restart: int = 0
    """Where framing can start again: here, or for a place inside an array, before that document."""
    restart_sequence: int = 0

    def moved(self, prefix: Prefix, messages: int, inside: bool) -> "Mark":
        sequence = self.sequence + messages
        if inside:
            return Mark(*prefix, sequence, self.restart, self.restart_sequence)
        return Mark(*prefix, sequence, prefix.size, sequence)


@dataclass(slots=True, kw_only=True)
class Piece:
    """What a framer yields: consecutive messages, with nothing but separators between them in `data`."""

    end: Prefix
    payloads: list[bytes] = field(default_factory=list)
    places: Sequence[int] = ()
    unit: str = "line"
    faults: dict[int, str] = field(default_factory=dict)
    envelope: bytes | None = None
    inside: bool = False
    """Whether it ends within a document."""
    cut: bool = False
    """Whether it is a fault whose payload is only a part of what could not be read."""
    start: Prefix = field(default_factory=Prefix)
    data: bytes = b""
    """The input from `start` to `end`. A piece with a single message can do without both."""
    plain_lines: bool = False
    """Whether `data` is just each payload and a line feed, and so need not be kept."""


@dataclass(slots=True, kw_only=True)
class Extent:
    """A framed batch's receipt. Pickled, it holds no message's bytes, and still gives the mark after each."""

    start: Mark
    end: Mark
    cut: bool = False
    """The batch has a fault whose reject will not hold all that could not be read."""
    broken: str = ""
    """The batch is this fault, which ended the input. `end` is before it."""
    damaged: bool = False
    """The fault is in the input's compression."""
    unfinished: int = 0
    """The number of a last line that was left unread."""
    piece: Piece | None = None
    between: Sequence[int] = ()
    """The size and CRC of the input up to the end of each message but the last, once `piece` has given them."""
    inside: bool = False

    def after(self, count: int) -> Mark:
        """The mark after the batch's first `count` messages."""
        if self.start.sequence + count >= self.end.sequence:
            return self.end
        if not count:
            return self.start
        if (piece := self.piece) and piece.plain_lines:
            return self.start.moved(piece.start.plus(b"\n".join([*piece.payloads[:count], b""])), count, self.inside)
        return self.start.moved(Prefix(*self._ends()[2 * count - 2 : 2 * count]), count, self.inside)

    def without(self, count: int) -> "Extent":
        """For the batch without its first `count` messages."""
        between = self._ends()[2 * count :]
        return Extent(start=self.after(count), end=self.end, cut=self.cut, between=between, inside=self.inside)

    def _ends(self) -> Sequence[int]:
        if piece := self.piece:
            ends, crc, at = array("Q"), piece.start.crc, 0
            data = b"\n".join(piece.payloads) if piece.plain_lines else piece.data
            for payload in piece.payloads[:-1]:
                line_end = _LINE_END.match(data, data.index(payload, at) + len(payload))
                assert line_end
                crc, at = crc32(data[at : line_end.end()], crc), line_end.end()
                ends.extend((piece.start.size + at, crc))
            self.between, self.piece = ends, None
        return self.between

    def __getstate__(self) -> Any:
        self._ends()
        return object.__getstate__(self)


def checked(blocks: Iterator[bytes], mark: Mark) -> Iterator[bytes]:
    """Passes the blocks on, but nothing past the mark unless all before it is unchanged."""
    seen, last = Prefix(), b""
    while seen.size < mark.size:
        if not (block := next(blocks, b"")):
            raise Changed
        head, rest = block[: mark.size - seen.size], block[mark.size - seen.size :]
        seen, last = seen.plus(head), head[-1:]
        if seen.size == mark.size:
            if not rest and last.isdigit():
                block += (rest := next(blocks, b""))
            # 12 is the start of 123, but not of the same message.
            if seen.crc != mark.crc or _IN_NUMBER.match(last + rest[:1]):
                raise Changed
        yield block
    yield from blocks
