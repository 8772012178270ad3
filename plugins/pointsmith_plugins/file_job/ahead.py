"""The positions that a sink may have reached in a commit that the store never finished.

That sink drops what it has of a stream. So the same messages have to keep that name, and others must not get it.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import blake2b
from typing import Any, NamedTuple

from pointsmith import Progress
from pointsmith.kit.files import FileError
from pointsmith_plugins.file_job.position import Position, name_of
from pointsmith_plugins.file_job.reading import Plan, Reader, Wanted


class _Reached(NamedTuple):
    url: str
    cuts: list[Any]
    """What decided which messages the file has."""
    position: Position


class Ahead:
    def __init__(self, note: str | None, reader: Reader) -> None:
        self._reader = reader
        entries = (_Reached(url, cuts, Position.of(fields)) for url, cuts, fields in json.loads(note or "[]"))
        self._by_stream = {each.position.stream: each for each in entries}
        self._claimed: set[str] = set()
        """The streams that this run goes on with."""

    @property
    def note(self) -> str | None:
        entries = [(url, cuts, position.as_json()) for url, cuts, position in self._by_stream.values()]
        return json.dumps(entries) if entries else None

    def reach(self, done: Sequence[Progress]) -> None:
        for wanted, position in _positions(done):
            old = self._by_stream.get(position.stream)
            if position.stream and (old is None or position.mark.sequence > old.position.mark.sequence):
                self._by_stream[position.stream] = _Reached(name_of(wanted.file.url), self._cuts(wanted), position)

    def catch_up(self, done: Sequence[Progress]) -> None:
        generations = {}
        for wanted, position in _positions(done) if self._by_stream else ():
            generations[name_of(wanted.file.url)] = position.generation
            if (old := self._by_stream.get(position.stream)) and position.mark.sequence >= old.position.mark.sequence:
                del self._by_stream[position.stream]
        for stream, (url, _, position) in list(self._by_stream.items()):
            if stream not in self._claimed and position.generation < generations.get(url, 0):
                del self._by_stream[stream]

    def adjusted(self, plan: Plan) -> Plan:
        """Where to read each file from, and under which name."""
        if not self._by_stream:
            return plan
        # A kill may leave thousands of entries, for thousands of files.
        found: dict[tuple[str, str], list[_Reached]] = defaultdict(list)
        for each in sorted(self._by_stream.values(), key=_age, reverse=True):
            streams = [("stream", stream) for stream in each.position.streams]
            for key in ("url", each.url), ("identity", each.position.identity), *streams:
                found[key].append(each)
        starts = [self._continued(wanted, start, found["stream", start.stream]) for wanted, start in plan]
        # A rotated log has a better claim than the new file under its old name.
        for at, (wanted, start) in enumerate(plan):
            if identity := wanted.file.identity:
                starts[at] = starts[at] or self._begun(wanted, start, found["identity", identity])
        adjusted = []
        for (wanted, start), better in zip(plan, starts, strict=True):
            here = found["url", name_of(wanted.file.url)]
            start = better or self._begun(wanted, start, here) or start
            unused = max([start.generation, *(each.position.generation + 1 for each in here)])
            adjusted.append((wanted, start._replace(generation=unused)))
        for stream, each in list(self._by_stream.items()) if self._reader.forgets else ():
            if stream not in self._claimed and self._reader.files.stat(each.url) is None:
                del self._by_stream[stream]  # A later file of that name is another, even if it starts alike.
        return adjusted

    def _continued(self, wanted: Wanted, start: Position, entries: list[_Reached]) -> Position | None:
        """For a file of which the store has a part, and the sink more. If that has changed, it gets a new name."""
        if not entries:
            return None
        ahead = entries[0].position
        if self._claims(wanted, entries[0]):
            return start._replace(stream=ahead.stream, earlier=ahead.earlier)
        return start._replace(stream=blake2b(ahead.stream.encode(), digest_size=12).hexdigest(), earlier=ahead.streams)

    def _begun(self, wanted: Wanted, start: Position, entries: list[_Reached]) -> Position | None:
        """For contents of which only the sink has a part."""
        reader, file = self._reader, wanted.file
        with suppress(FileError):
            if not entries or (start.mark.sequence and reader.still_starts(file, start)):
                return None
        for each in entries:
            if each.position.earlier or each.position.stream in self._claimed:
                continue
            is_its_file = each.url == name_of(file.url) or reader.was_renamed(each.url, each.position, file)
            if is_its_file and self._claims(wanted, each):
                return Position(each.position.stream, start.generation)
        return None

    def _claims(self, wanted: Wanted, reached: _Reached) -> bool:
        """Whether the file still starts with the messages that the sink has."""
        try:
            is_same = reached.cuts == self._cuts(wanted) and self._reader.still_starts(wanted.file, reached.position)
        except FileError:
            is_same = True  # Reading it will fail as well, and say why.
        if is_same:
            self._claimed.add(reached.position.stream)
        return is_same

    def _cuts(self, wanted: Wanted) -> list[Any]:
        framing, reads_json = self._reader.framing, self._reader.reads_json
        return [framing.format_of(wanted.file.name, reads_json), framing.each, framing.as_array, wanted.entry_params]


def _positions(done: Sequence[Progress]) -> Iterator[tuple[Wanted, Position]]:
    for progress in done:
        if receipt := progress.batch.receipt:
            yield receipt.wanted, receipt.position(progress.stop, len(progress.batch))


def _age(reached: _Reached) -> tuple[int, int]:
    return len(reached.position.earlier), reached.position.generation
