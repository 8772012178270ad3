"""What the job remembers of each file, and what that means for the next run."""

from collections.abc import Iterator, MutableMapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

from pointsmith.kit import encodable
from pointsmith.kit.files import File
from pointsmith.reading.framing import Mark
from pointsmith_plugins.file_job.digests import Digests

_KEYS = {"to_delete": "doomed"}
"""Fields that are stored under another name."""
_NAMES = {key: name for name, key in _KEYS.items()}
_FIRST_GENERATION = "#generation"
"""That of a new path. It is past those of all pruned positions, so that no stream's name is given twice."""


class Position(NamedTuple):
    stream: str = ""
    """Empty until the file's first message."""
    generation: int = 0
    """How often this path was started afresh."""
    mark: Mark = Mark()
    finished: bool = False
    """Whether the run got as far as the file allowed. `broken` and `unfinished` say what stopped it early."""
    broken: str = ""
    unfinished: int = 0
    cut: bool = False
    """Whether some message is only in the file, as its reject holds just an excerpt."""
    records: int = 0
    to_delete: bool = False
    """Whether it was to be deleted right after the commit that saved this."""
    revision: str = ""
    framing: Sequence[Any] = ()
    params: str = ""
    """`ListedFile.entry_params`. With others, the same contents give other records."""
    # The file as it was listed, just before it was read:
    size: int = 0
    modified: str = ""
    version: str = ""
    identity: str = ""
    earlier: Sequence[str] = ()
    """The names that its stream had before, for messages that are still at the file's start."""
    previous: Sequence[str] = ()
    """The streams of the file's last version, whose messages are not loaded again."""
    repeats: int = 0
    """How many of its messages that version held."""
    digested: str = ""
    """The hash with which digests were taken from its first message on, if any. They may have been dropped since."""
    folder: str = ""
    """The identity of the folder that it was in."""
    missing_since: int = 0
    """When its folder was first found missing, in seconds since 1970."""

    @classmethod
    def of(cls, fields: dict[str, Any]) -> "Position":
        fields = {_NAMES.get(key, key): value for key, value in fields.items()}
        return cls(**fields)._replace(mark=Mark(*fields["mark"]))

    def as_json(self) -> dict[str, Any]:
        """Defaults are left out, as there may be very many."""
        return dict(compress(zip(_STORED_KEYS, self, strict=True), self), mark=list(self.mark))

    @property
    def streams(self) -> list[str]:
        return [*self.earlier, self.stream]

    @property
    def complete(self) -> bool:
        return self.finished and not self.broken and not self.unfinished

    def afresh(self) -> "Position":
        """For other contents at this path."""
        return Position(generation=self.generation + 1)

    def rewritten(self) -> "Position":
        """For a new version of the contents. One that was not read whole does not replace the version before it."""
        if self.to_delete:
            return self.afresh()  # A file that is delivered again is loaded again.
        older = [] if self.complete and self.stream else self.previous[:1]
        return self.afresh()._replace(previous=[*older, *filter(None, [self.stream])])

    def rewound(self) -> "Position":
        """For the same contents, read again."""
        return Position(self.stream, self.generation, previous=self.previous)

    def looks_like(self, file: File) -> bool:
        return self.size == file.size and self.modified == file.modified

    def is_at(self, file: File) -> bool:
        """Whether nothing suggests that other contents have come to this path."""
        return bool(self.framing) and self.looks_like(file) and self.identity == file.identity

    def is_surely(self, file: File) -> bool:
        """Whether the file is known to be as it was, without reading it."""
        return bool(file.version) and self.version == file.version and self.looks_like(file)


_STORED_KEYS = [_KEYS.get(name, name) for name in Position._fields]


def name_of(url: str) -> str:
    """The file's origin, and its position's key. A file's name need not be valid text, but these must."""
    return encodable(url)


class FilePositions:
    """`run.positions`, typed. The keys that start with # are not files."""

    def __init__(self, saved: MutableMapping[str, Any]) -> None:
        self._saved = saved
        self._positions = {name: Position.of(saved[name]) for name in saved if not name.startswith("#")}
        self._new = Position(generation=saved.get(_FIRST_GENERATION, 0))
        self.digests = Digests(saved)

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._positions))

    def __contains__(self, url: str) -> bool:
        return name_of(url) in self._positions

    def __getitem__(self, url: str) -> Position:
        return self._positions.get(name_of(url), self._new)

    def __setitem__(self, url: str, position: Position) -> None:
        self._positions[name := name_of(url)] = position
        self._saved[name] = position.as_json()

    def forget(self, url: str) -> None:
        """For a file that the job has deleted. The name of its stream came from its time stamps too."""
        if position := self._positions.pop(name_of(url), None):
            del self._saved[name_of(url)]
            for stream in position.stream, *position.previous:
                self.digests.remove(stream)

    def prune(self, names: Sequence[str]) -> None:
        """For files that others have removed."""
        generations = [self[name].generation + 1 for name in names]
        self._saved[_FIRST_GENERATION] = max([self._saved.get(_FIRST_GENERATION, 0), *generations])
        for name in names:
            if self._positions.pop(name, None):
                del self._saved[name]
        self.drop_unused_digests()

    def drop_unused_digests(self) -> None:
        self.digests.keep_only(
            {stream for each in self._positions.values() for stream in (each.stream, *each.previous)}
        )
