"""Reads one file from a position. All here can be pickled, so that another machine can do it."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from hashlib import blake2b
from os.path import realpath
from typing import Any

from pointsmith import Batch
from pointsmith.kit.basics import Limits
from pointsmith.kit.files import File, FileError, Files
from pointsmith.reading.framing import Changed, Extent, Framing, Mark, frame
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

    @property
    def fingerprint(self) -> list[Any]:
        """First, what decides which messages a file has; then, what decides whether they can be read."""
        framing = self.framing
        cuts = [framing.format, framing.each, framing.as_array, self.reads_json]
        packing = framing.encoding if framing.compression == "auto" else [framing.encoding, framing.compression]
        return [cuts, packing, self.limits.message_size]

    def read(self, listed: ListedFile, position: Position) -> Generator[Batch, None, None]:
        """At least one batch, each with a `Receipt`. A file that no longer starts as it did is read afresh."""
        with closing(self._framed(listed.file, position.mark)) as batches:
            if (first := next(batches)) is not None:
                yield from self._stamped(first, batches, listed, position)
                return
        yield from self.read(listed, position.afresh())

    def still_starts(self, file: File, position: Position) -> bool:
        """Whether the file begins with what was read of it."""
        with closing(self._framed(file, position.mark)) as batches:
            return position.is_surely(file) or next(batches) is not None

    def still_is(self, file: File, position: Position) -> bool:
        """Whether the file holds what was read of it, and nothing more."""
        if position.is_surely(file):
            return True
        with closing(self._framed(file, position.mark)) as batches:
            return all(batch is not None and not batch.payloads and not batch.receipt.unfinished for batch in batches)

    def was_renamed(self, old_url: str, position: Position, file: File) -> bool:
        """Whether a file with this position's inode is the same file. Inodes are used again, and shared by links."""
        if not position.mark.size or not (position.looks_like(file) or file.size > position.size):
            return False
        with suppress(FileError):
            at_old_name = self.files.stat(old_url)
            is_hard_link = (
                at_old_name and at_old_name.identity == file.identity and realpath(old_url) != realpath(file.url)
            )
            return not is_hard_link and self.still_starts(file, position)
        return False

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
        )
        for current, last in _without_empty(batch, following):
            extent: Extent = current.receipt
            if extent.broken and extent.broken == old.broken and extent.end.sequence == old.mark.sequence:
                current = Batch(payloads=[], origin=current.origin)  # It has its reject already.
            if current.payloads and not start.stream:
                start = start._replace(stream=self._stream_name(file, start.generation, current.payloads[0]))
            current.stream, current.topic, current.params = start.stream, self.topic, listed.params
            current.receipt = Receipt(listed, start, extent, last)
            yield current

    def _stream_name(self, file: File, generation: int, first_message: bytes) -> str:
        """The same after a kill that saved no position, so that a sink which is ahead knows what it has."""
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
