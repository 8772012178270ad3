"""What the job remembers of each file, and what that means for the next run."""

from collections import defaultdict
from collections.abc import Callable, MutableMapping, Sequence
from typing import Any, NamedTuple

from pointsmith.kit.basics import encodable
from pointsmith.kit.files import File
from pointsmith.reading.framing import Mark

_KEYS = {"to_delete": "doomed"}
"""Fields that are stored under another name."""
_NAMES = {key: name for name, key in _KEYS.items()}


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

    @classmethod
    def of(cls, fields: dict[str, Any]) -> "Position":
        fields = {_NAMES.get(key, key): value for key, value in fields.items()}
        return cls(**fields)._replace(mark=Mark(*fields["mark"]))

    def as_json(self) -> dict[str, Any]:
        """Defaults are left out, as there may be very many."""
        return {_KEYS.get(name, name): value for name, value in self._asdict().items() if value} | {
            "mark": list(self.mark)
        }

    @property
    def streams(self) -> list[str]:
        return [*self.earlier, self.stream]

    @property
    def complete(self) -> bool:
        return self.finished and not self.broken and not self.unfinished

    def afresh(self) -> "Position":
        """For other contents at this path."""
        return Position(generation=self.generation + 1)

    def rewound(self) -> "Position":
        """For the same contents, read again."""
        return Position(self.stream, self.generation)

    def looks_like(self, file: File) -> bool:
        return self.size == file.size and self.modified == file.modified

    def is_surely(self, file: File) -> bool:
        """Whether the file is known to be as it was, without reading it."""
        return bool(file.version) and self.version == file.version and self.looks_like(file)


def name_of(url: str) -> str:
    """The file's origin, and its position's key. A file's name need not be valid text, but these must."""
    return encodable(url)


class FilePositions:
    """`run.positions`, typed."""

    def __init__(self, saved: MutableMapping[str, Any]) -> None:
        self._saved = saved

    def __getitem__(self, url: str) -> Position:
        return Position.of(fields) if (fields := self._saved.get(name_of(url))) else Position()

    def __setitem__(self, url: str, position: Position) -> None:
        self._saved[name_of(url)] = position.as_json()

    def forget(self, url: str) -> None:
        self._saved.pop(name_of(url), None)

    def to_delete(self) -> list[str]:
        return [url for url, fields in self._saved.items() if fields.get(_KEYS["to_delete"])]

    def follow_renames(self, files: Sequence[File], was_renamed: Callable[[str, Position, File], bool]) -> None:
        """Hands a position on to the file that has its inode now, so that a rotated log is not read twice.

        All are moved before anything is read: the next file under an old name would overwrite its position.
        """
        names: dict[str, list[str]] = defaultdict(list)
        for url, fields in self._saved.items():
            if fields.get("identity") and not fields.get(_KEYS["to_delete"]):
                names[fields["identity"]].append(url)
        moves, listed = [], {(name_of(file.url), file.identity) for file in files}
        for file in files:
            if name_of(file.url) not in (old_names := names.get(file.identity, [])):
                for old in old_names:
                    if (old, file.identity) not in listed and was_renamed(old, position := self[old], file):
                        moves.append((old, file.url, position, self[file.url].generation))
                        old_names.remove(old)
                        break
        for old, _, position, _ in moves:
            self[old] = position.afresh()
        for _, new, position, generation in moves:
            self[new] = position._replace(generation=generation + 1)
