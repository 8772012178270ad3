"""Frames a message a line. Lines are split in blocks and not parsed: a worker finds the bad ones."""

from codecs import BOM_UTF8
from collections.abc import Iterator

from pointsmith.reading.framing.documents import documents
from pointsmith.reading.framing.marks import Piece
from pointsmith.reading.framing.scanner import syntax_error
from pointsmith.reading.framing.settings import Framing
from pointsmith.reading.framing.text import EXCERPT, USE_EACH, Text
from pointsmith.reading.framing.unpack import Broken

CUT_OFF = "the last line is cut off: it has no line end, and is not whole JSON"
_PRETTY = "this line opens a document, but the file is read as a message a line. Set `format: document`"


class Lines:
    def __init__(self, text: Text, *, reads_json: bool, growing: bool) -> None:
        self._text = text
        self._reads_json = reads_json
        self._growing = growing
        self.unfinished = 0
        """In a file that may still grow: the number of a last line that was left unread."""

    def __iter__(self) -> Iterator[Piece]:
        text, buffer, searched = self._text, self._text.buffer, 0
        while True:
            # A final \r may be half of \r\n.
            if end := buffer.rfind(b"\n", searched) + 1 or buffer.rfind(b"\r", max(searched - 1, 0), -1) + 1:
                yield from self._whole_lines(end)
                searched = 0
            elif len(buffer) > text.limits.message_size + 1:
                yield self._overlong_line()
                searched = 0
            else:
                searched = len(buffer)
                if not text.fill():
                    break
        yield from self._last_line()

    def _whole_lines(self, size: int) -> Iterator[Piece]:
        text = self._text
        start, data = text.consumed, text.take(size)
        is_plain = b"\r" not in data and data.endswith(b"\n")
        lines = data.split(b"\n")[:-1] if is_plain else data.splitlines()
        numbers = range(text.line, text.line + len(lines))
        text.line = numbers.stop
        if size > text.limits.message_size and max(map(len, lines)) > text.limits.message_size:
            # Rare. The long lines become pieces of their own, as all faults do that keep only an excerpt.
            for raw, number in zip(data.splitlines(keepends=True), numbers, strict=True):
                line, end = raw.rstrip(b"\r\n"), start.plus(raw)
                if len(line) > text.limits.message_size:
                    yield self._too_large(line[:EXCERPT], number, Piece(end=end))
                else:
                    yield self._tidy(Piece(payloads=[line], places=[number], start=start, data=raw, end=end))
                start = end
        else:
            piece = self._tidy(Piece(payloads=lines, places=numbers, start=start, data=data, end=text.consumed))
            piece.plain_lines = is_plain and piece.payloads is lines
            yield piece

    def _tidy(self, piece: Piece) -> Piece:
        """Drops blank lines, and the byte order marks of files that were joined."""
        lines = piece.payloads
        if self._reads_json and not piece.data.isascii() and BOM_UTF8 in piece.data:
            lines = piece.payloads = [line.removeprefix(BOM_UTF8) for line in lines]
        if min(lines) < b"!":
            piece.places = [number for number, line in zip(piece.places, lines, strict=True) if line.strip()]
            piece.payloads = [line for line in lines if line.strip()]
        if self._reads_json and 1 in piece.places[:1] and piece.payloads[0].strip() in (b"[", b"{"):
            piece.faults[0] = _PRETTY
        return piece

    def _too_large(self, excerpt: bytes, number: int, piece: Piece) -> Piece:
        piece.payloads, piece.places, piece.cut = [excerpt], [number], True
        piece.faults = {0: self._text.too_large(f"{USE_EACH}. A line that long also needs `format: document`")}
        return piece

    def _overlong_line(self) -> Piece:
        """Passes the rest of the line without keeping it."""
        text = self._text
        excerpt, number = bytes(text.buffer[:EXCERPT]), text.line
        while not (end := text.buffer.find(b"\n") + 1):
            text.take(len(text.buffer))
            if not text.fill():
                # With no end, there is no place to go on from.
                raise Broken(self._too_large(excerpt, number, Piece(end=text.consumed)).faults[0], number, excerpt)
        text.take(end)
        text.line += 1
        return self._too_large(excerpt, number, Piece(end=text.consumed))

    def _last_line(self) -> Iterator[Piece]:
        text = self._text
        rest = bytes(text.buffer)
        is_whole = not rest.strip() or not syntax_error(rest.removeprefix(BOM_UTF8))
        if rest and (is_whole or not (self._growing or self._reads_json)):
            yield from self._whole_lines(len(rest))
        elif rest and self._growing:
            self.unfinished = text.line
        elif rest:
            text.take(len(rest))
            yield Piece(payloads=[rest], places=[text.line], faults={0: CUT_OFF}, end=text.consumed)


def elements_of_lines(lines: Lines, text: Text, framing: Framing) -> Iterator[Piece]:
    """`each` on JSON Lines: every line is a document, and a broken one costs only what is left of it."""
    for piece in lines:
        if not piece.data:  # A line that is too long, or cut off.
            yield piece
            continue
        start, at = piece.start, 0
        for payload, number in zip(piece.payloads, piece.places, strict=True):
            stop = piece.data.index(payload, at) + len(payload)
            raw = piece.data[at : stop + (2 if piece.data.startswith(b"\r\n", stop) else 1)]
            line = Text(iter([raw]), text.limits)
            line.consumed, line.line = start, number - raw.count(b"\n", 0, stop - at)
            start, at = start.plus(raw), at + len(raw)
            try:
                for part in documents(line, framing):
                    part.unit, part.places, part.inside = "line", [number] * len(part.payloads), True
                    yield part
                yield Piece(end=start)
            except Broken as error:
                yield Piece(payloads=[payload], places=[number], faults={0: error.reason}, end=start)
        yield Piece(end=piece.end)


def one_array(lines: Lines, text: Text) -> Iterator[Piece]:
    """`as_array`: the good lines as one message, in which each keeps its line number."""
    array, first, last = bytearray(), 0, 0
    for piece in lines:
        for index, (payload, number) in enumerate(zip(piece.payloads, piece.places, strict=True)):
            fault = piece.faults.get(index)
            if not fault and (error := syntax_error(payload)):
                fault = f"invalid JSON at line {number}, column {error.colno}: {error.msg.removesuffix(' at').lower()}"
            if fault:
                yield Piece(
                    payloads=[payload], places=[number], faults={0: fault}, end=piece.end, inside=True, cut=piece.cut
                )
                continue
            array += b"," + b"\n" * (number - last) + payload if first else b"[" + payload
            first, last = first or number, number
            if len(array) >= text.limits.message_size:
                advice = "Leave out `as_array`, so that each line is a message; or raise the limit"
                raise Broken(text.too_large(advice), first, bytes(array[:EXCERPT]))
    yield Piece(payloads=[bytes(array + b"]")] if first else [], places=[first] if first else [], end=text.consumed)
