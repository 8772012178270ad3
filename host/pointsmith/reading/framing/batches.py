"""Chooses an input's framer, and turns its pieces into numbered batches that can be resumed."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from typing import BinaryIO

from pointsmith.api.message import Batch
from pointsmith.api.settings import Limits
from pointsmith.reading.framing.documents import documents, lone_document
from pointsmith.reading.framing.lines import CUT_OFF, Lines, elements_of_lines, one_array
from pointsmith.reading.framing.marks import Changed, Extent, Mark, Piece, checked
from pointsmith.reading.framing.scanner import is_unfinished, syntax_error
from pointsmith.reading.framing.settings import Format, Framing
from pointsmith.reading.framing.text import EXCERPT, USE_EACH, Text
from pointsmith.reading.framing.unpack import BLOCK, Broken, Unpackable, as_utf8, unpacked

STANDARD_INPUT = "-"
_START = Mark()


def read_batches(
    stream: BinaryIO,
    framing: Framing,
    *,
    origin: str,
    name: str,
    limits: Limits,
    reads_json: bool = True,
    reads_bytes: bool = False,
) -> Iterator[Batch]:
    """The messages of an input, whose `name` gives the default format. Only a fault that ends it has a receipt.

    With the name "-", as for standard input, the default goes by how the input starts.
    """
    for batch in frame(
        stream, framing, origin=origin, name=name, limits=limits, reads_json=reads_json, reads_bytes=reads_bytes
    ):
        if batch.payloads:
            if CUT_OFF in batch.faults.values():
                batch.receipt.broken = CUT_OFF
            batch.receipt = batch.receipt if batch.receipt.broken else None
            yield batch


def frame(
    stream: BinaryIO,
    framing: Framing,
    *,
    origin: str,
    name: str,
    limits: Limits,
    reads_json: bool,
    reads_bytes: bool = False,
    resume: Mark | None = None,
) -> Iterator[Batch]:
    """Batches whose receipts are `Extent`s. The last one tells how the input ended, and may be empty.

    With `resume` the input is a file that may grow. Only what follows that mark is yielded, and if the file no longer
    starts as it did, `Changed` is raised before anything is.
    """
    start = resume or _START
    mark = start._replace(sequence=start.restart_sequence)
    is_text = reads_json or framing.encoding is not None
    text = lines = None
    with ExitStack() as cleanup:
        try:
            blocks, name = unpacked(
                stream,
                name,
                cleanup,
                compression=framing.compression,
                reads_bytes=reads_bytes,
                live=name == STANDARD_INPUT,
            )
            blocks = as_utf8(blocks, framing.encoding) if is_text else blocks
            text = Text(checked(blocks, start) if start.size else blocks, limits)
            text.skip_to(start.restart)
            form = framing.format_of(name, reads_json)
            if name == STANDARD_INPUT and form == "document" and not framing.format:
                form = _guess_format(text)
            if form == "lines":
                lines = Lines(text, reads_json=reads_json, growing=resume is not None)
            is_plain_file = resume is not None and form == "document" and framing.each is None
            for piece in (is_plain_file and lone_document(text)) or _pieces(text, lines, form, framing):
                before, mark = mark, mark.moved(piece.end, len(piece.payloads), piece.inside)
                if mark.sequence <= start.sequence or not piece.payloads:
                    continue
                if is_text:
                    _check_encoding(piece, framing.encoding)
                yield _batch(piece, before, mark, origin, done=max(start.sequence - before.sequence, 0))
            mark = max(mark, start, key=_progress)
            extent = Extent(start=mark, end=mark, unfinished=lines.unfinished if lines else 0)
            yield Batch(payloads=[], origin=origin, receipt=extent)
        except Broken as error:
            mark = max(mark, start, key=_progress)
            if start.size and not (text and _reaches(text, start.size)):
                raise Changed from None
            yield Batch(
                payloads=[error.payload],
                origin=origin,
                sequences=[mark.sequence],
                unit="line",
                places=[error.line or (text.line if text else 1)],
                faults={0: error.reason},
                receipt=Extent(start=mark, end=mark, broken=error.reason, damaged=isinstance(error, Unpackable)),
            )


def _progress(mark: Mark) -> tuple[int, int]:
    return mark.sequence, mark.size


def _reaches(text: Text, offset: int) -> bool:
    """Reads on to the offset, which makes sure that all before it was checked."""
    try:
        text.skip_to(offset)
    except Broken:
        return False
    return text.consumed.size >= offset


def _pieces(text: Text, lines: Lines | None, form: Format, framing: Framing) -> Iterator[Piece]:
    if lines is None:
        return documents(text, framing) if form == "document" else _whole(text)
    if framing.as_array:  # With each: "" too, that array's elements are the lines.
        return one_array(lines, text) if framing.each is None else iter(lines)
    return iter(lines) if framing.each is None else elements_of_lines(lines, text, framing)


def _whole(text: Text) -> Iterator[Piece]:
    text.fill(text.limits.message_size + 1)
    if text.buffer and text.consumed.size:
        raise Changed
    if len(text.buffer) > text.limits.message_size or text.fill():
        advice = f"If it has a message a line, set `format: lines`. {USE_EACH}"
        raise Broken(text.too_large(advice), 1, bytes(text.buffer[:EXCERPT]))
    if text.buffer:
        yield Piece(payloads=[text.take(len(text.buffer))], places=[1], end=text.consumed)


def _guess_format(text: Text) -> Format:
    """For an input with no name: lines, unless the first holds several values or opens a longer document."""

    def first_lines(count: int) -> list[bytes]:
        while True:
            ended = (line for line in bytes(text.buffer).split(b"\n")[:-1] if line.strip())
            if len(found := list(islice(ended, count))) == count or len(text.buffer) > BLOCK:
                return found
            if not text.fill():
                return [line for line in bytes(text.buffer).split(b"\n") if line.strip()][:count]

    if not (head := first_lines(1)):
        return "document"
    if not (error := syntax_error(head[0])):
        return "lines"
    if error.msg == "Extra data" and error.doc[error.pos] in "{[":
        return "document"
    if not (is_unfinished(error) and head[0].lstrip()[:1] in b"{["):
        return "lines"
    # The first line may be a message that was cut off. Then whole ones follow that no document could hold.
    head = first_lines(3)
    joined = syntax_error(b"\n".join(head))
    is_cut_line = joined and len(head) > 1 and not any(map(syntax_error, head[1:])) and head[0].strip() not in b"{["
    return "lines" if is_cut_line else "document"


def _check_encoding(piece: Piece, encoding: str | None) -> None:
    if _bad_byte(piece.data or b"".join(piece.payloads)) is not None:
        for index, payload in enumerate(piece.payloads):
            if index not in piece.faults and (at := _bad_byte(payload)) is not None:
                near = payload[max(at - 20, 0) : at + 10].decode(errors="replace")
                piece.cut |= encoding not in (None, "utf-8")  # Recoding has replaced what it could not decode.
                piece.faults[index] = (
                    f"the text is not {encoding or 'UTF-8'}, at {near!r}. "
                    "Set the source's `encoding:` to the file's, such as latin-1 or cp1252"
                )
    if piece.envelope and _bad_byte(piece.envelope) is not None:
        reason = f"a part that `keep` names is not {encoding or 'UTF-8'}. Set the source's `encoding:` to the file's"
        piece.envelope, piece.faults, piece.cut = None, dict.fromkeys(range(len(piece.payloads)), reason), True


def _bad_byte(data: bytes) -> int | None:
    try:
        if not data.isascii():
            data.decode()
    except UnicodeDecodeError as error:
        return error.start
    return None


def _batch(piece: Piece, before: Mark, after: Mark, origin: str, done: int) -> Batch:
    """The piece without its first `done` messages, which an earlier run read."""
    if piece.plain_lines:
        piece.data = b""  # A batch is in memory until its commit.
    several = piece if len(piece.payloads) > 1 else None
    extent = Extent(start=before, end=after, cut=piece.cut, piece=several, inside=piece.inside)
    if done:
        extent = extent.without(done)
    return Batch(
        payloads=piece.payloads[done:] if done else piece.payloads,
        origin=origin,
        sequences=range(extent.start.sequence, after.sequence),
        unit=piece.unit,
        places=piece.places[done:],
        faults={index - done: reason for index, reason in piece.faults.items() if index >= done},
        envelope=piece.envelope,
        receipt=extent,
    )
