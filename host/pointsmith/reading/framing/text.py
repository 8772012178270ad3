"""A sliding window on an input, which knows how much lies behind it."""

from collections.abc import Iterator

from pointsmith.api.settings import Limits
from pointsmith.reading.framing.marks import Prefix
from pointsmith.reading.framing.unpack import Broken

EXCERPT = 4096
"""How much of a message that cannot be framed goes into its reject."""


class Text:
    def __init__(self, blocks: Iterator[bytes], limits: Limits) -> None:
        self.limits = limits
        self.buffer = bytearray()
        self.consumed = Prefix()
        self.line = 1
        self.column = 1
        self._blocks = blocks
        self._failure: Broken | None = None

    def fill(self, size: int = 1) -> bool:
        """Adds at least `size` bytes, or what is left. Returns False at the end."""
        before = len(self.buffer)
        try:
            while len(self.buffer) < before + size and (block := next(self._blocks, b"")):
                self.buffer += block
        except Broken as failure:
            self._failure = failure
        if len(self.buffer) == before and self._failure:
            raise self._failure
        return len(self.buffer) > before

    def take(self, size: int) -> bytes:
        """Consumes bytes whose lines the caller counts."""
        with memoryview(self.buffer) as view:
            data = bytes(view[:size])
        del self.buffer[:size]
        self.consumed = self.consumed.plus(data)
        return data

    def consume(self, size: int) -> bytes:
        self.line, self.column = self.place(size)
        return self.take(size)

    def skip_to(self, offset: int) -> None:
        while self.consumed.size < offset and (self.buffer or self.fill()):
            self.consume(min(len(self.buffer), offset - self.consumed.size))

    def place(self, index: int) -> tuple[int, int]:
        """The line and column of a byte in the buffer."""
        line_start = self.buffer.rfind(b"\n", 0, index) + 1
        characters = len(self.buffer[line_start:index].decode(errors="replace"))
        if not line_start:
            return self.line, self.column + characters
        return self.line + self.buffer.count(b"\n", 0, line_start), 1 + characters

    def too_large(self, advice: str) -> str:
        return f"the message is larger than limits.message_size ({self.limits.message_size:,} bytes). {advice}"


USE_EACH = "If it holds a long array, set `each:` to read that an element at a time; or raise the limit"
