"""The shapes in a job's latest history that none of its samples has."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress

from pointsmith.api.message import Batch
from pointsmith.authoring.capture.shapes import Fields, MessageShape, shape_reader
from pointsmith.base.errors import PointsmithError, counted, shorten
from pointsmith.jobs.job import Processing
from pointsmith.jobs.paths import shown
from pointsmith.journal.rejects import printable
from pointsmith.testing.cases import list_cases

_MOST_MESSAGES, _MOST_BYTES = 20_000, 2**22
_MOST_SHAPES, _MOST_FIELDS = 10, 8


def describe_gaps(job: Processing, latest: Iterable[Batch]) -> Iterator[str]:
    """Lines for a person, or none. `latest` has the newest messages first, and only some are read."""
    shape_of, seen, origins = shape_reader(job), Counter[MessageShape](), dict[MessageShape, str]()
    for batch, index in _first(latest):
        seen[shape := shape_of(batch, index, None)] += 1
        origins.setdefault(shape, batch.topic or batch.origin)
    covered: set[MessageShape] = set()
    for case in list_cases(job.samples) if seen else ():
        with suppress(PointsmithError):  # Its test says why.
            covered |= {shape_of(batch, index, None) for batch in case.batches(job) for index in range(len(batch))}
    if not (gaps := [(shape, count) for shape, count in seen.most_common() if shape not in covered]):
        return
    shapes, messages = counted(len(gaps), "shape"), counted(seen.total(), "message")
    yield f"{job.name}: no sample covers {shapes} seen in the latest {messages} of its history:"
    for shape, count in gaps[:_MOST_SHAPES]:
        others = [each.fields for each in covered if each.blocks == shape.blocks]
        yield printable(f"  {counted(count, 'message')}, as from {shorten(origins[shape])}: {_describe(shape, others)}")
    if len(gaps) > _MOST_SHAPES:
        yield f"  and {len(gaps) - _MOST_SHAPES:,} more"
    yield f"  `pointsmith capture {shown(job.path.parent)}` adds samples."


def _first(batches: Iterable[Batch]) -> Iterator[tuple[Batch, int]]:
    count = size = 0
    for batch in batches:
        for index, payload in enumerate(batch.payloads):
            if count >= _MOST_MESSAGES or size >= _MOST_BYTES:
                return
            count, size = count + 1, size + len(payload)
            if payload and len(payload) <= _MOST_BYTES and index not in batch.faults:
                yield batch, index


def _describe(shape: MessageShape, others: list[Fields]) -> str:
    """By how it differs from the nearest sample, if that is shorter."""
    fields = shape.fields
    nearest = min(others, key=lambda other: (len(other ^ fields), sorted(other)), default=frozenset())
    if len(nearest ^ fields) > len(fields) or not nearest & fields:
        return _listed(fields) + ("" if shape.blocks else ". No block takes its topic")
    lost = frozenset(field for field in nearest if field[0] not in dict(fields))
    parts = ("with", fields - nearest), ("without", lost or (nearest - fields if fields < nearest else frozenset()))
    return "like a sample, but " + " and ".join(f"{word} {_listed(some)}" for word, some in parts if some)


def _listed(fields: Fields) -> str:
    names = [f"{shorten(pointer, 60)} ({kind})" if pointer else kind for pointer, kind in sorted(fields)]
    return ", ".join(names[:_MOST_FIELDS]) + ", ..." * (len(names) > _MOST_FIELDS)
