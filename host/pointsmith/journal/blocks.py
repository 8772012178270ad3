"""History's raw messages. Each commit adds a block of one entry, and small blocks are then merged, to compress well."""

import json
from collections.abc import Iterable, Iterator, Sequence

from pointsmith.api.message import Batch
from pointsmith.journal import frames
from pointsmith.journal.messages import decode_messages

_CODEC = "zstd"


def pack_block(messages: bytes | memoryview, sequences: Sequence[int]) -> tuple[bytes, int]:
    """From `pack_messages`, and where each batch with no stream starts in the journal's. Gives its raw size too."""
    text, data = map(frames.decompress, frames.split(messages))
    line = b"%b\t%d\t%b\n" % (json.dumps(sequences, separators=(",", ":")).encode(), len(data), text)
    return _pack(line, data), len(line) + len(data)


def merge_blocks(blocks: Iterable[bytes]) -> bytes:
    lines, data = zip(*map(_unpack, blocks), strict=True)
    return _pack(b"".join(lines), b"".join(data))


def unpack_block(block: bytes, skip: int) -> Iterator[tuple[Batch, int | None]]:
    """All but the first `skip` entries: each batch, and its start in the journal's stream if it has none of its own."""
    lines, data = _unpack(block)
    end = 0
    for number, line in enumerate(lines.splitlines()):
        sequences, size, text = line.split(b"\t", 2)
        start, end = end, end + int(size)
        if number >= skip:
            firsts, following = iter(json.loads(sequences)), 0
            for batch in decode_messages(text, data[start:end]):
                first = None if batch.stream else next(firsts) or following
                following = following if first is None else first + len(batch)
                yield batch, first


def shortened(starts: Iterable[tuple[int, int]]) -> list[int]:
    """For `pack_block`, from each batch's first sequence and length. A batch that follows on from the last has 0."""
    firsts, following = [], 0
    for first, count in starts:
        firsts.append(0 if first == following else first)
        following = first + count
    return firsts


def _pack(lines: bytes, data: bytes) -> bytes:
    return frames.join([frames.compress(lines, _CODEC), frames.compress(data, _CODEC)])


def _unpack(block: bytes) -> tuple[bytes, bytes]:
    lines, data = (frames.decompress(frame, _CODEC) for frame in frames.split(block))
    return lines, data
