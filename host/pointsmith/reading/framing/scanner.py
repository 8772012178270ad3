"""Finds where JSON values end, in text that arrives a block at a time.

The standard library's C scanner does the work. It sees the bytes as Latin-1, so that its indexes count bytes.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from pointsmith.reading.framing.marks import Piece
from pointsmith.reading.framing.text import EXCERPT, USE_EACH, Text
from pointsmith.reading.framing.unpack import BLOCK, Broken

SPACE = re.compile(r"[ \t\r\n]*")
BETWEEN_DOCUMENTS = re.compile(r"(?:[ \t\r\n\x1e]|\xef\xbb\xbf)*+")  # RFC 7464's separator; joined files' marks.
BETWEEN_ELEMENTS = re.compile(r"[ \t\r\n]*,[ \t\r\n]*")
_AFTER_DOCUMENT = frozenset(" \t\r\n\x1e")
_AFTER_MEMBER = frozenset(" \t\r\n,:]}")
_OPEN_TOKEN = re.compile(r"[\w.+\\\xef\xbb-]{0,12}\Z", re.ASCII)  # Part of a number, a word, an escape or a mark.
_RUNS_ON = "Unexpected text after a value"
_RETRY_AT_ONCE = 2**18  # A longer unfinished value is scanned again only when it has doubled.

# Objects and numbers are not built: that would waste time and memory, and fails on very long integers.
_decoder = json.JSONDecoder(object_pairs_hook=len, parse_int=len, parse_float=len)
_scan: Any = _decoder.scan_once  # type: ignore[attr-defined]


def is_unfinished(error: json.JSONDecodeError) -> bool:
    """Whether more text could mend it."""
    return error.msg.startswith("Unterminated string") or bool(_OPEN_TOKEN.match(error.doc, error.pos))


def syntax_error(data: bytes) -> json.JSONDecodeError | None:
    """Why this is not exactly one JSON value."""
    try:
        _decoder.decode(data.decode("latin-1"))
    except json.JSONDecodeError as error:
        return error
    except RecursionError:
        pass  # The decoder will say so.
    return None


def is_one_object(data: bytes) -> bool:
    try:
        return data[:1] == b"{" and bool(_scan(data.decode("latin-1"), 0)[1] == len(data))
    except (StopIteration, ValueError, RecursionError):
        return False


class TooLarge(Broken):
    """The value ahead is larger than was asked for. Nothing of it is consumed."""


class Scanner:
    def __init__(self, text: Text) -> None:
        self.text = text
        self._chars = text.buffer.decode("latin-1")
        self._base = 0  # Where the text's buffer starts in _chars.
        self._at = 0

    def settle(self) -> bytes:
        """Consumes all that was passed, so that the text's line and prefix are those of this place."""
        size, self._base = self._at - self._base, self._at
        return self.text.consume(size) if size else b""

    def excerpt(self) -> bytes:
        return self._chars[self._at : self._at + EXCERPT].encode("latin-1")

    def peek(self, gap: re.Pattern[str] = SPACE) -> str:
        """Passes a gap, and returns the next character: "" at the end."""
        while True:
            self._at = gap.match(self._chars, self._at).end()  # type: ignore[union-attr]
            ahead = self._chars[self._at : self._at + 3]
            if ahead not in ("", "\xef", "\xef\xbb") or not self._more():
                return ahead[:1]

    def value(self) -> bytes:
        end = self._end(self.text.limits.message_size, _AFTER_MEMBER)
        start, self._at = self._at, end
        return self._chars[start:end].encode("latin-1")

    def values(self, *, elements: bool) -> Piece:
        """The value ahead, and those after it that can be had without waiting: documents, or an array's elements."""
        gap, closers = (BETWEEN_ELEMENTS, _AFTER_MEMBER) if elements else (BETWEEN_DOCUMENTS, _AFTER_DOCUMENT)
        limit = self.text.limits.message_size
        end = self._end(limit, closers)
        self.settle()
        chars, start, line, before = self._chars, self._at, self.text.line, self.text.consumed
        payloads, lines, full = [chars[start:end].encode("latin-1")], [line], start + BLOCK
        while end < full and (found := gap.match(chars, end)):
            following = found.end()
            try:
                stop = _scan(chars, following)[1]
            except (StopIteration, ValueError, RecursionError):
                break
            if stop - following > limit or (chars[stop - 1] not in "}]" and chars[stop : stop + 1] not in closers):
                break
            line += chars.count("\n", start, following)
            start, end = following, stop
            payloads.append(chars[start:end].encode("latin-1"))
            lines.append(line)
        self._at = end
        data = self.settle()
        return Piece(payloads=payloads, places=lines, start=before, data=data, end=self.text.consumed, inside=elements)

    def members(self) -> Iterator[str]:
        """Enters the object or array ahead, and stops before each value with its key. The caller passes the value."""
        closer = "}" if self.peek() == "{" else "]"
        self._at += 1
        index = 0
        while self.peek() != closer:
            if index:
                self._expect(",", f"Expecting ',' or '{closer}'")
            if closer == "]":
                yield str(index)
            else:
                if self.peek() != '"':
                    raise self._broken("Expecting property name enclosed in double quotes", self._at)
                key = json.loads(self.value().decode(errors="replace"))
                self._expect(":", "Expecting ':' delimiter")
                yield key
            index += 1
        self._at += 1

    def skip(self, depth: int = 0) -> None:
        """Passes the value ahead, however large, and checks its syntax."""
        if self.peek() not in ("{", "["):
            self.value()
            return
        try:
            self._at = self._end(BLOCK, _AFTER_MEMBER)
        except TooLarge:
            if depth >= self.text.limits.depth:
                raise self._too_deep() from None
            for _ in self.members():
                self.skip(depth + 1)

    def _expect(self, character: str, complaint: str) -> None:
        if self.peek() != character:
            raise self._broken(complaint, self._at)
        self._at += 1
        self.peek()

    def _more(self) -> bool:
        self.settle()
        waiting = len(self.text.buffer)
        wanted = 1 if waiting < _RETRY_AT_ONCE else min(waiting, self.text.limits.message_size + 1 - waiting)
        if not self.text.fill(max(wanted, 1)):
            return False
        self._chars, self._base, self._at = self.text.buffer.decode("latin-1"), 0, 0
        return True

    def _end(self, limit: int, closers: frozenset[str]) -> int:
        """Reads on until the value ahead is whole, and returns where it ends. A scalar must be followed by a closer."""
        while True:
            chars = self._chars
            try:
                end = place = _decoder.raw_decode(chars, self._at)[1]
                complaint = "" if chars[end - 1] in "}]" or chars[end : end + 1] in closers else _RUNS_ON
                may_go_on = bool(_OPEN_TOKEN.match(chars, end))
            except json.JSONDecodeError as error:
                end, place, complaint, may_go_on = len(chars), error.pos, error.msg, is_unfinished(error)
            except RecursionError:
                raise self._too_deep() from None
            if complaint and not may_go_on:
                raise self._broken(complaint, place)
            if end - self._at > limit:
                line, _ = self.text.place(self._at - self._base)
                raise TooLarge(self.text.too_large(USE_EACH), line, self.excerpt())
            if not complaint:
                return end
            if not self._more():
                # The input's end closes a scalar too, but a number inside a document may have been cut short.
                is_cut_number = closers is _AFTER_MEMBER and chars[-1].isdigit()
                if complaint == _RUNS_ON and end == len(chars) and not is_cut_number:
                    return end
                raise self._broken(complaint, place)

    def _broken(self, complaint: str, index: int) -> Broken:
        line, column = self.text.place(index - self._base)
        where = f"line {line}, column {column}"
        if index >= len(self._chars):
            reason = f"the JSON is cut off: it ends at {where}, in the middle of a value"
        elif complaint.startswith("Unterminated"):
            reason = f"the JSON is cut off: it ends inside the string that starts at {where}"
        elif self._chars[index] == "<":
            reason = f"invalid JSON at {where}: this looks like HTML or XML"
        else:
            found = self._chars[index : index + 20].encode("latin-1").decode(errors="replace").splitlines()[0]
            reason = f"invalid JSON at {where}: {complaint.removesuffix(' at').lower()}, at {found!r}"
        return Broken(reason, line, self.excerpt())

    def _too_deep(self) -> Broken:
        reason = f"the JSON is nested deeper than limits.depth ({self.text.limits.depth} levels)"
        return Broken(reason, self.text.place(self._at - self._base)[0], self.excerpt())
