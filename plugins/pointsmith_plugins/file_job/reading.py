"""Reads one file from a position. All here can be pickled, so that another machine can do it."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import Any

from pointsmith import Batch, Limits
from pointsmith.kit.files import File, Files
from pointsmith.reading.framing import Changed, Extent, Framing, Mark, frame
from pointsmith_plugins.file_job.digests import HASH, MOST_IN_A_FILE, SIZE, digests_of
from pointsmith_plugins.file_job.position import Position, name_of


@dataclass(frozen=True, slots=True)
class ListedFile:
    """A file that the job's `path` leads to."""

    file: File
    params: Mapping[str, Any] = field(default_factory=dict)
    index: str = ""
    """The index file that lists it."""
    entry: str = ""
    """Its name there."""

    @property
    def entry_params(self) -> str:
        """A hash of the params that an index gives it."""
        return blake2b(ascii(sorted(self.params.items())).encode(), digest_size=8).hexdigest() if self.index else ""


ReadPlan = list[tuple[ListedFile, Position]]
"""The arguments for `Reader.read`, of each file in order."""


@dataclass(slots=True)
class Receipt:
    listed: ListedFile
    start: Position
    """Where this reading of the file began."""
    extent: Extent
    last: bool = False
    digests: bytes = b""

    def position(self, count: int, size: int) -> Position:
        """After `count` of the batch's `size` messages. What earlier batches added is not in it."""
        extent = self.extent
        if count < size:
            return self.start._replace(mark=extent.after(count))
        return self.start._replace(
            mark=extent.end, finished=self.last, broken=extent.broken, unfinished=extent.unfinished, cut=extent.cut
        )


@dataclass(frozen=True)
class Reader:
    files: Files
    framing: Framing
    limits: Limits
    reads_json: bool
    revision: str
    topic: str = ""
    forgets: bool = False
    """Whether positions are forgotten, so that a stream's name must tell a later, identical file from this one."""
    reads_bytes: bool = False
    compares: bool = True
    """Whether a file's versions are compared, which takes a digest of each message."""

    @property
    def fingerprint(self) -> list[Any]:
        """First, what decides which messages a file has; then, what decides whether they can be read."""
        framing = self.framing
        cuts = [framing.format, framing.each, framing.as_array, self.reads_json]
        packing = framing.encoding if framing.compression == "auto" else [framing.encoding, framing.compression]
        return [cuts, packing, self.limits.message_size]

    def read(self, listed: ListedFile, position: Position) -> Generator[Batch, None, None]:
        """At least one batch, each with a `Receipt`. A file that no longer starts as it did is a new version."""
        with closing(self._framed(listed.file, position.mark)) as batches:
            if (first := next(batches)) is not None:
                yield from self._stamped(first, batches, listed, position)
                return
        yield from self.read(listed, position.rewritten())

    def batches(self, file: File) -> Generator[Batch, None, None]:
        """From the file's start, each with an `Extent`."""
        return self._framed(file, Mark())

    def still_starts(self, file: File, position: Position) -> bool:
        """Whether the file begins with what was read of it."""
        with closing(self._as_it_was_read(position)._framed(file, position.mark)) as batches:
            return position.is_surely(file) or next(batches) is not None

    def still_is(self, file: File, position: Position) -> bool:
        """Whether the file holds what was read of it, and nothing more."""
        if position.is_surely(file):
            return True
        with closing(self._as_it_was_read(position)._framed(file, position.mark)) as batches:
            return all(batch is not None and not batch.payloads and not batch.receipt.unfinished for batch in batches)

    def survey(self, file: File, position: Position) -> tuple[Position, bytes] | None:
        """The position and the digests that today's encoding and limit give what was read. None if that has changed."""
        if position.framing[0] != self.fingerprint[0] or not self.still_starts(file, position):
            return None
        is_recoded, count, digests = position.framing[1] != self.fingerprint[1], position.mark.sequence, bytearray()
        with closing(self.batches(file)) as batches:
            for batch in batches:
                extent: Extent = batch.receipt
                if extent.broken:
                    break
                digests += digests_of(batch)
                if extent.end.sequence >= count or (not is_recoded and extent.end.sequence >= MOST_IN_A_FILE):
                    if is_recoded:
                        position = position._replace(mark=extent.after(count - extent.start.sequence))
                    # The limit stays, since a change of it shows that a broken file is worth another try.
                    framing = [*self.fingerprint[:2], position.framing[2]]
                    return position._replace(framing=framing, digested=HASH), bytes(digests[: count * SIZE])
        return None

    def _as_it_was_read(self, position: Position) -> "Reader":
        """A mark counts the bytes of the recoded text, so it holds only with the settings that made it."""
        if not position.framing or (packing := position.framing[1]) == self.fingerprint[1]:
            return self
        encoding, compression = packing if isinstance(packing, list) else (packing, "auto")
        return replace(self, framing=self.framing.model_copy(update={"encoding": encoding, "compression": compression}))

    def _framed(self, file: File, mark: Mark) -> Generator[Any, None, None]:
        """The batches after the mark, or a lone None if what precedes it has changed."""
        with self.files.open(file.url) as stream:
            try:
                yield from frame(
                    stream,
                    self.framing,
                    origin=name_of(file.url),
                    name=file.name,
                    limits=self.limits,
                    reads_json=self.reads_json,
                    reads_bytes=self.reads_bytes,
                    resume=mark,
                )
            except Changed:
                yield None

    def _stamped(self, batch: Batch, following: Iterator[Batch], listed: ListedFile, old: Position) -> Iterator[Batch]:
        file = listed.file
        start = Position(
            old.stream,
            old.generation,
            old.mark,
            revision=old.revision or self.revision,
            framing=self.fingerprint,
            params=listed.entry_params,
            size=file.size,
            modified=file.modified,
            version="" if file.is_fresh else file.version,
            identity=file.identity,
            earlier=old.earlier,
            previous=old.previous,
            digested=(old.digested if old.mark.sequence else HASH) if self.compares else "",
        )
        for current, last in _without_empty(batch, following):
            extent: Extent = current.receipt
            if extent.broken and extent.broken == old.broken and extent.end.sequence == old.mark.sequence:
                current = Batch(payloads=[], origin=current.origin)  # It has its reject already.
            if current.payloads and not start.stream:
                start = start._replace(stream=self._stream_name(file, start.generation, current.payloads[0]))
            current.stream, current.topic, current.params = start.stream, self.topic, listed.params
            digests = digests_of(current) if self.compares and not extent.broken else b""
            current.receipt = Receipt(listed, start, extent, last, digests)
            yield current

    def _stream_name(self, file: File, generation: int, first_message: bytes) -> str:
        """The same whenever these contents are read from the same position, so that a sink knows what it has."""
        parts: list[object] = [file.url, generation]
        if self.forgets:
            parts += [file.size, file.modified, file.version, file.identity]
        elif self.framing.format_of(file.name, self.reads_json) != "lines":
            parts += [file.size, file.modified]
        return blake2b(ascii(parts).encode() + first_message, digest_size=12).hexdigest()


def _without_empty(held: Batch, following: Iterator[Batch]) -> Iterator[tuple[Batch, bool]]:
    """Each batch, and whether it is the last. An empty one only moves the end of the one before."""
    for batch in following:
        if batch.payloads:
            if held.payloads:
                yield held, False
            held = batch
        else:
            held.receipt.end, held.receipt.unfinished = batch.receipt.end, batch.receipt.unfinished
    yield held, True
