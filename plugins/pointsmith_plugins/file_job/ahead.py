"""The positions that a sink may have reached in a commit that the store never finished."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress

from pointsmith import Progress
from pointsmith.toolkit.files import Missing
from pointsmith_plugins.file_job.position import Position, Positions
from pointsmith_plugins.file_job.reading import Reader, Wanted


class Ahead:
    def __init__(self, note: str | None) -> None:
        self._saved = json.loads(note or "{}")
        self._positions = Positions(self._saved)

    @property
    def note(self) -> str | None:
        return json.dumps(self._saved) if self._saved else None

    def reach(self, done: Sequence[Progress]) -> None:
        for url, position in _reached(done):
            if position.stream and _order(position) > _order(self._positions[url]):
                self._positions[url] = position

    def catch_up(self, done: Sequence[Progress]) -> None:
        for url, position in _reached(done) if self._saved else ():
            if _order(position) >= _order(self._positions[url]):
                self._positions.forget(url)

    def start(self, reader: Reader, wanted: Wanted, start: Position) -> Position:
        """The sink drops what it has of its stream. So the same messages keep that name, and others get a new one."""
        ahead = self._positions[wanted.file.url]
        if not ahead.stream or ahead.generation < start.generation:
            return start
        with suppress(Missing):
            is_read_alike = (ahead.framing[0], ahead.params) == (reader.fingerprint[0], wanted.entry_params)
            if not (is_read_alike and reader.still_starts(wanted.file, ahead)):
                return ahead.afresh()
        return start if start.stream == ahead.stream else ahead.rewound()


def _reached(done: Sequence[Progress]) -> Iterator[tuple[str, Position]]:
    for progress in done:
        if receipt := progress.batch.receipt:
            yield receipt.wanted.file.url, receipt.position(progress.stop, len(progress.batch))


def _order(position: Position) -> tuple[int, int]:
    return position.generation, position.mark.sequence
