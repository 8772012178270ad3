"""Frames a sequence of JSON values: each as a message, or with `each`, the elements of an array in each."""

import json
import pickle
from collections.abc import Iterator

from pointsmith.base.errors import did_you_mean, shorten
from pointsmith.reading.framing.marks import Piece
from pointsmith.reading.framing.scanner import BETWEEN_DOCUMENTS, Scanner, TooLarge, is_one_object
from pointsmith.reading.framing.settings import Framing, steps
from pointsmith.reading.framing.text import Text
from pointsmith.reading.framing.unpack import BLOCK, Broken

Path = tuple[str, ...]

_KINDS = {"{": "an object", '"': "a string", "n": "null", "t": "a boolean", "f": "a boolean"}
_KEYS_TO_OFFER = 50
_SMALL = 2**16


def documents(text: Text, framing: Framing) -> Iterator[Piece]:
    scanner = Scanner(text)
    while scanner.peek(BETWEEN_DOCUMENTS):
        if framing.each is None:
            yield scanner.values(elements=False)
        else:
            yield from _Document(scanner, framing.each, framing.keep).pieces()
    scanner.settle()
    yield Piece(end=text.consumed)


def lone_document(text: Text) -> list[Piece] | None:
    """What `documents` gives for a file that is one small object, as very many are. None for any other."""
    try:
        if text.consumed.size or not text.fill(_SMALL) or len(text.buffer) >= _SMALL or text.fill():
            return None
    except Broken:
        return None  # The text raises it again, after what comes before the fault.
    payload = bytes(text.buffer).rstrip(b" \t\r\n")
    if len(payload) > text.limits.message_size or not is_one_object(payload):
        return None
    message = Piece(payloads=[text.take(len(payload))], places=[1], data=payload, end=text.consumed)
    text.take(len(text.buffer))
    return [message, Piece(end=text.consumed)]


class _Document:
    """One pass over a document, which enters only what leads to the array or to a part to keep."""

    def __init__(self, scanner: Scanner, each: str, keep: tuple[str, ...]) -> None:
        self._scanner = scanner
        self._pointer = each
        self._each = steps(each)
        wanted = {steps(pointer) for pointer in keep}
        self._keep = {path for path in wanted if not any(path[:size] in wanted for size in range(len(path)))}
        self._on_the_way = {path[:size] for path in (self._each, *self._keep) for size in range(len(path))}
        self._kept: dict[Path, bytes] = {}
        self._arrays: set[Path] = set()
        self._found = False
        self._instead = ""

    def pieces(self) -> Iterator[Piece]:
        scanner, text = self._scanner, self._scanner.text
        scanner.settle()
        line, start, excerpt = text.line, text.consumed.size, scanner.excerpt()
        pieces = self._visit(())
        yield from self._with_envelope(pieces) if self._keep else pieces
        scanner.settle()
        if self._found:
            yield Piece(end=text.consumed)
        else:
            reason = f"the document has no array at {self._pointer or 'its root'}, which `each` names.{self._instead}"
            payload = excerpt[: text.consumed.size - start]
            yield Piece(payloads=[payload], places=[line], faults={0: reason}, cut=True, end=text.consumed)

    def _visit(self, path: Path) -> Iterator[Piece]:
        scanner = self._scanner
        first = scanner.peek()
        if path in self._keep:
            self._kept[path] = scanner.value()
        elif path == self._each and first == "[":
            self._found = True
            yield from self._elements()
        elif path in self._on_the_way and first in ("{", "["):
            if first == "[":
                self._arrays.add(path)
            keys: list[str] = []
            for key in scanner.members():
                if len(keys) < _KEYS_TO_OFFER:
                    keys.append(key)
                yield from self._visit((*path, key))
            if not (self._found or self._instead) and path == self._each[: len(path)]:
                self._instead = self._offer(self._each[len(path)], keys, first)
        else:
            if path == self._each:
                self._instead = f" That is {_KINDS.get(first, 'a number')}."
            scanner.skip()

    @staticmethod
    def _offer(missing: str, keys: list[str], opener: str) -> str:
        if opener == "[":
            return f' There is an array where {missing!r} should be a key (each: "" reads one at the root).'
        return did_you_mean(missing, keys) or f" The keys there are: {shorten(', '.join(keys)) or 'none'}."

    def _elements(self) -> Iterator[Piece]:
        scanner, text = self._scanner, self._scanner.text
        scanner.settle()
        opening_line, count, one_line = text.line, 0, False
        for _ in scanner.members():
            try:
                piece = scanner.values(elements=True)
            except TooLarge as error:
                scanner.skip()
                scanner.settle()
                faults = {0: text.too_large("Raise the limit, or point `each:` at an array inside it")}
                piece = Piece(payloads=[error.payload], places=[error.line or 0], faults=faults, end=text.consumed)
                piece.inside = piece.cut = True
            if not count:
                one_line = piece.places[0] == opening_line and b"\n" not in piece.payloads[0]
            if one_line:  # "Line 1" would not help anyone find it.
                piece.unit, piece.places = "element", range(count + 1, count + 1 + len(piece.payloads))
            count += len(piece.payloads)
            yield piece

    def _with_envelope(self, pieces: Iterator[Piece]) -> Iterator[Piece]:
        """Elements wait on disk while a part to keep may still follow them."""
        from tempfile import SpooledTemporaryFile

        with SpooledTemporaryFile(4 * BLOCK) as waiting:
            held, envelope = 0, None
            for piece in pieces:
                if held or len(self._kept) < len(self._keep):
                    pickle.dump(piece, waiting)
                    held += 1
                else:
                    piece.envelope = envelope = envelope or self._envelope(())
                    yield piece
            waiting.seek(0)
            envelope = self._envelope(())
            for _ in range(held):
                piece = pickle.load(waiting)
                piece.envelope = envelope
                yield piece

    def _envelope(self, path: Path) -> bytes:
        """The document with only the kept parts, so that the same pointers find them."""
        if path in self._kept:
            return self._kept[path]
        keys = dict.fromkeys(kept[len(path)] for kept in self._kept if kept[: len(path)] == path)
        parts = {key: self._envelope((*path, key)) for key in keys}
        if path in self._arrays:
            length = max(map(int, parts), default=-1) + 1
            return b"[%b]" % b",".join(parts.get(str(index), b"null") for index in range(length))
        return b"{%b}" % b",".join(b"%b:%b" % (json.dumps(key).encode(), part) for key, part in parts.items())
