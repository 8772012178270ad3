"""A digest of each message that was read, by which a file's next version is compared with its last."""

from array import array
from base64 import b64decode, b64encode
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, MutableMapping
from itertools import repeat
from typing import Any

from xxhash import xxh3_64_digest, xxh3_64_intdigest

from pointsmith import Batch

HASH, SIZE = "xxh3", 8
MOST_IN_A_FILE, MOST_IN_A_JOB = 1_000_000, 2_000_000
_KEY = "#digests "
_CHUNK = 1024 * SIZE
"""A chunk is saved again each time it grows, until it has this size."""


def digests_of(batch: Batch) -> bytes:
    """The envelope counts, as it may hold the messages' time. Messages past the limit for a file have none."""
    payloads = batch.payloads[: max(MOST_IN_A_FILE - batch.sequences[0], 0)] if batch.payloads else ()
    seed = xxh3_64_intdigest(batch.envelope) if batch.envelope else 0
    return b"".join(map(xxh3_64_digest, payloads, repeat(seed)))


class Digests:
    """Saved in chunks among the positions. Past the job's limit, the streams that were read longest ago lose theirs."""

    def __init__(self, saved: MutableMapping[str, Any]) -> None:
        self._saved = saved
        self._chunks: dict[str, int] = defaultdict(int)
        for key in saved:
            if key.startswith(_KEY):
                self._chunks[key.split()[1]] += 1
        self._sizes: dict[str, int] | None = None
        """By stream, the oldest first. It is worked out when something is first added."""
        self._total = 0
        self._turn = 0
        """Counts the streams that were added to, and is saved with each chunk to give their order."""

    def of(self, streams: Iterable[str]) -> bytes:
        return b"".join(b64decode(self._saved[key][1]) for stream in streams for key in self._keys(stream))

    def add(self, stream: str, digests: bytes) -> None:
        if not digests:
            return
        sizes = self._sizes_by_age()
        self._turn += stream != next(reversed(sizes), None)
        sizes[stream] = sizes.pop(stream, 0) + len(digests)
        self._total += len(digests)
        count = self._chunks[stream]
        if count and len(last := b64decode(self._saved[_key(stream, count - 1)][1])) < _CHUNK:
            count, digests = count - 1, last + digests
        for start in range(0, len(digests), _CHUNK):
            self._saved[_key(stream, count)] = [self._turn, b64encode(digests[start : start + _CHUNK]).decode()]
            self._chunks[stream] = count = count + 1
        while self._total > MOST_IN_A_JOB * SIZE:
            self.remove(next(iter(sizes)))

    def remove(self, stream: str) -> None:
        for key in self._keys(stream):
            del self._saved[key]
        self._chunks.pop(stream, None)
        if self._sizes:
            self._total -= self._sizes.pop(stream, 0)

    def keep_only(self, streams: Collection[str]) -> None:
        for stream in self._chunks.keys() - streams:
            self.remove(stream)

    def _keys(self, stream: str) -> list[str]:
        return [_key(stream, number) for number in range(self._chunks.get(stream, 0))]

    def _sizes_by_age(self) -> dict[str, int]:
        if self._sizes is None:
            found = []
            for stream in self._chunks:
                chunks = [self._saved[key] for key in self._keys(stream)]
                found.append((chunks[-1][0], stream, sum(len(text.rstrip("=")) * 3 // 4 for _, text in chunks)))
            self._sizes = {stream: size for _, stream, size in sorted(found)}
            self._total, self._turn = sum(self._sizes.values()), max(found, default=(0,))[0]
        return self._sizes


def _key(stream: str, number: int) -> str:
    return f"{_KEY}{stream} {number}"


class LastVersion:
    """The messages that a file used to hold. Each answers for one equal message in the new version."""

    def __init__(self, digests: bytes) -> None:
        self._sorted = array("Q", sorted(array("Q", digests)))
        self._used = array("I", [0]) * (len(self._sorted) + 1)

    def match(self, digests: bytes) -> list[int]:
        """The indexes of those that it holds."""
        known, used, found = self._sorted, self._used, []
        for index, digest in enumerate(array("Q", digests)):
            first = bisect_left(known, digest)
            if (at := first + used[first]) < len(known) and known[at] == digest:
                used[first] += 1
                found.append(index)
        return found
