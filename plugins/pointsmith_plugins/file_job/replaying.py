"""For `rejects replay`: reads again the messages that were rejected for their encoding or size."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from pointsmith import Batch
from pointsmith.kit.files import File
from pointsmith.reading.framing import Packing, unpack_batch
from pointsmith_plugins.file_job.position import Position
from pointsmith_plugins.file_job.reading import Reader


def is_whole(fault: str) -> bool:
    """Whether a message with this fault still has all its bytes, as they were in the file."""
    return fault.lower().startswith("the text is not utf-8, at")


def recoded(rejected: Sequence[Batch], reader: Reader) -> Iterator[tuple[Batch, Batch]]:
    """Those that are whole, and need no file."""
    packing = Packing(compression="none", encoding=reader.framing.encoding)
    for old in rejected if packing.encoding else ():
        if is_whole(old.faults[0]):
            (new,) = unpack_batch(replace(old, faults={}), packing, reader.limits, reads_bytes=False)
            yield old, old if new.faults else new


def reread(rejected: Sequence[Batch], file: File, position: Position, reader: Reader) -> Iterator[tuple[Batch, Batch]]:
    """The others, in one pass over the file. One that ended the file is left to the next run, which goes on there."""
    if position.framing[0] != reader.fingerprint[0]:
        return
    # A line that was too long counted as one message, though `each` finds many in it.
    by_line = reader.framing.each is not None and reader.framing.format_of(file.name, reader.reads_json) == "lines"
    sought = {
        (old.places if by_line else old.sequences)[0]: old
        for old in rejected
        if not is_whole(old.faults[0]) and old.sequences[0] < position.mark.sequence
    }
    if by_line:  # Of a line that is broken halfway, the first elements are loaded already.
        sought = {line: old for line, old in sought.items() if "limits.message_size" in old.faults[0]}
    if not sought:
        return
    found: dict[int, Batch] = {}
    last = max(sought)
    with closing(reader.batches(file)) as batches:
        for batch in batches:
            numbers = batch.places if by_line else batch.sequences
            if batch.receipt.broken or (numbers and numbers[0] > last):
                break
            for index, number in enumerate(numbers):
                if number in sought:
                    new = found.setdefault(number, Batch(payloads=[], origin=batch.origin, envelope=batch.envelope))
                    if index in batch.faults:
                        new.faults = {**new.faults, len(new): batch.faults[index]}
                    new.payloads.append(batch.payloads[index])  # type: ignore[attr-defined]
    for number, new in found.items():
        yield sought[number], new
