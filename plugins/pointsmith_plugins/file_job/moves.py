"""Finds the files that were read before under another name: rotated, renamed, or moved with their project.

A file takes over a position only if it starts with what was read, and the old name no longer does. Equal contents alone
prove nothing, as two files may be equal. So an inode, a time stamp or the names have to suggest it first.
"""

import os
import re
import time
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

from pointsmith.kit.files import File, FileError
from pointsmith_plugins.file_job.position import FilePositions, name_of
from pointsmith_plugins.file_job.reading import ListedFile, Reader
from pointsmith_plugins.file_job.writers import open_for_writing

_COMPRESSED = re.compile(r"\.(gz|bz2|xz|zst|lz4|zip)$", re.I)
_ROTATED = re.compile(r"(\.[A-Za-z]\w*)[._-](\d[\d_T:-]*|old|bak)$")
"""a.jsonl.1, a.jsonl-20250314"""
_NUMBERED = re.compile(r"[._-]\d[\d_T:-]*(\.\w+)$")
"""a.1.jsonl, a-20250314.jsonl"""
_MOST_CANDIDATES, _MOST_TRIES = 20, 8
"""For one file, so that the work stays linear when thousands of files replace thousands of others."""
_ROTATION_SECONDS = 60


def _log_of(url: str) -> str:
    """The name that a rotated or compressed file had at first."""
    return _ROTATED.sub(r"\1", _COMPRESSED.sub("", url))


class Moves:
    def __init__(self, listed: Sequence[ListedFile], positions: FilePositions, reader: Reader) -> None:
        self._listed = {name_of(one.file.url): one for one in listed}
        self._files = {name: one.file for name, one in self._listed.items()}
        self._positions = positions
        self._reader = reader
        self._origins: dict[str, str] = {}
        """For each file that takes over a position: the name that it had."""
        self._given: set[str] = set()
        self._starts = cache(self._starts_with)
        self._writers = cache(open_for_writing)
        self.unfinished_copies: set[str] = set()
        """Of a rotation that is under way. Once the original is gone or empty, they will take over its position."""

    def follow(self, job_folder: Path) -> None:
        """All are moved before anything is read: the next file under an old name would overwrite its position."""
        positions = self._positions
        self._follow_project(str(job_folder))
        changed = [name for name, file in self._files.items() if not positions[name].is_at(file)]
        if not changed:
            return
        others = (name for name in positions if name not in self._files)
        left = [name for name in (*changed, *others) if positions[name].mark.size]
        self._match_inodes(changed, left)
        self._match_contents([name for name in changed if name not in self._origins and self._files[name].size], left)
        moves = [(old, new, positions[old], positions[new].generation) for new, old in self._origins.items()]
        for old, _, position, _ in moves:
            positions[old] = position.rewritten()
        for _, new, position, generation in moves:
            positions[new] = position._replace(generation=generation + 1)

    def in_order(self) -> list[ListedFile]:
        """As listed, except that a log's rotated files come before it, the oldest first."""
        logs: dict[str, list[str]] = defaultdict(list)
        names = [name for name in self._files if name not in self.unfinished_copies]
        for name in names:
            log = _log_of(self._origins.get(name, name))
            logs[log if log in self._files or log in self._positions else name].append(name)
        turns: dict[str, str] = {}
        for log, members in logs.items():
            if len(members) > 1:
                ordered = sorted((name == log, -_rotations(name), name) for name in members)
                turns.update(zip(members, (name for *_, name in ordered), strict=True))
        return [self._listed[turns.get(name, name)] for name in names]

    def _follow_project(self, job_folder: str) -> None:
        """Moves the positions from where the project was to where it is."""
        positions = self._positions
        unlisted = [
            name for name in positions if name not in self._files and name[0] == "/" and positions[name].framing
        ]
        for (old_root, root), pairs in self._counterparts(unlisted, job_folder).items():
            if not any(self._is_gone(old) or self._starts(name, old) for name, old in pairs[:_MOST_CANDIDATES]):
                # Either an edited copy or another project, so the old files keep their positions.
                for name, old in pairs:
                    positions[name] = positions[name]._replace(previous=positions[old].rewritten().previous)
                continue
            for old in unlisted:
                name, position = root + old.removeprefix(old_root), positions[old]
                is_inside = root.startswith(old_root) and old.startswith(root)
                if old.startswith(old_root) and not is_inside and position.framing and not positions[name].framing:
                    positions[old] = position.afresh()
                    positions[name] = position._replace(generation=positions[name].generation + 1, to_delete=False)
        self._starts.cache_clear()

    def _counterparts(self, unlisted: list[str], job_folder: str) -> dict[tuple[str, str], list[tuple[str, str]]]:
        """New files that lie where others did, as seen from the job's folder: by the old and new start of the path."""

        @cache
        def depth(folder: str) -> int:
            return folder.count("/") - os.path.commonpath([folder or "/", job_folder]).rstrip("/").count("/") + 1

        @cache
        def by_ending(parts: int) -> dict[str, list[str]]:
            found = defaultdict(list)
            for old in unlisted:
                found[_split(_log_of(old), parts)[1]].append(old)
            return found

        pairs = defaultdict(list)
        for name in self._files if unlisted else ():
            if name[0] == "/" and not self._positions[name].framing:
                root, ending = _split(_log_of(name), parts := depth(name.rpartition("/")[0]))
                for old in by_ending(parts).get(ending, [])[:_MOST_TRIES]:
                    if (old_root := _split(old, parts)[0]) != root:
                        pairs[old_root, root].append((name, old))
        return pairs

    def _match_inodes(self, changed: list[str], left: list[str]) -> None:
        by_inode: dict[str, list[str]] = defaultdict(list)
        for old in left:
            by_inode[self._positions[old].identity].append(old)
        for name in changed:
            file = self._files[name]
            if not file.identity or self._positions[name].identity == file.identity:
                continue
            for old in by_inode.get(file.identity, ()):
                position = self._positions[old]
                # Inodes are used again, most of all those of the files that the job deletes.
                is_like = position.looks_like(file) or (file.size > position.size and not position.to_delete)
                if is_like and old not in self._given and not self._is_hard_link(old, file) and self._starts(name, old):
                    self._give(old, name)
                    break

    def _match_contents(self, changed: list[str], left: list[str]) -> None:
        positions = self._positions
        left = [old for old in left if old not in self._given and not positions[old].to_delete]
        hints: dict[Hashable, list[str]] = defaultdict(list)
        for old in left:
            position, log = positions[old], _log_of(old)
            for hint in (position.modified, position.size), (log, position.size), log:
                hints[hint].append(old)
            if old in self._files:
                hints["rewritten"].append(old)
            elif not _COMPRESSED.search(old):
                hints["not compressed"].append(old)
        for name in changed:
            candidates = self._candidates(name, hints) if left else []
            if candidates and self._holds_its_own(name):
                continue
            lost = (old for old in candidates if old not in self._given and self._has_lost_its_own(old))
            if old := next((old for old in islice(lost, _MOST_TRIES) if self._starts(name, old)), ""):
                self._give(old, name)
            elif not positions[name].framing:
                self._relate(name)

    def _candidates(self, name: str, hints: dict[Hashable, list[str]]) -> list[str]:
        file, log = self._files[name], _log_of(name)
        keys: list[Hashable] = [(file.modified, file.size)]
        if log != name:
            keys += [(log, file.size), log]
        if (unnumbered := _NUMBERED.sub(r"\1", log)) != log:
            keys.append(unnumbered)
        if not self._positions[name].framing:
            anywhere = ["rewritten", "not compressed"] if _COMPRESSED.search(name) else ["rewritten"]
            keys += [key for key in anywhere if len(hints.get(key, ())) <= _MOST_TRIES]
        found = [old for key in keys for old in hints.get(key, [])[:_MOST_CANDIDATES]]
        found += [old for old in hints.get(name, [])[:_MOST_CANDIDATES] if _COMPRESSED.sub("", old) == name]
        found = [old for old in dict.fromkeys(found) if old != name]
        # One old file may be the start of another, so the best match is the longest.
        return sorted(found, key=lambda old: (self._positions[old].size != file.size, -self._positions[old].mark.size))

    def _relate(self, name: str) -> None:
        """For a new file with a rotated name, which does not simply go on from what was read of its log."""
        positions, file, log = self._positions, self._files[name], _log_of(name)
        for original in {log, _COMPRESSED.sub("", name)} - {name}:
            if (
                time.time() - file.written < _ROTATION_SECONDS
                and original in self._files
                and self._holds_its_own(original)
                and (os.path.realpath(file.url) in self._writers() or self._starts(name, original))
            ):
                self.unfinished_copies.add(name)
                return
        if log != name and (position := positions[log]).framing and not position.to_delete and log not in self._given:
            # The log's last version may have been replaced before this copy of it came to be listed.
            previous = position.rewritten().previous if self._has_lost_its_own(log) else position.previous
            positions[name] = positions[name]._replace(previous=previous)

    def _give(self, old: str, name: str) -> None:
        self._origins[name] = old
        self._given.add(old)

    def _holds_its_own(self, name: str) -> bool:
        is_taken = name in self._given or name in self._origins
        return not is_taken and bool(self._positions[name].mark.size) and self._starts(name, name)

    def _has_lost_its_own(self, name: str) -> bool:
        return not self._holds_its_own(name) if name in self._files else self._is_gone(name)

    def _starts_with(self, name: str, old: str) -> bool:
        """Whether the listed file starts with what was read under the old name."""
        try:
            return self._reader.still_starts(self._files[name], self._positions[old])
        except FileError:
            return name == old  # Reading it will fail as well, and say why.

    def _is_gone(self, name: str) -> bool:
        with suppress(FileError):
            return self._reader.files.stat(name) is None
        return False

    def _is_hard_link(self, old: str, file: File) -> bool:
        with suppress(FileError):
            there = self._reader.files.stat(old)
            if not there or there.identity != file.identity:
                return False
            return old in self._files or os.path.realpath(old) != os.path.realpath(file.url)
        return True


def _split(path: str, parts: int) -> tuple[str, str]:
    """The start of a path, with its slash, and its last so many parts."""
    start = path.rsplit("/", parts)[0] + "/"
    return start, path[len(start) :]


def _rotations(name: str) -> int:
    """The 2 of a.jsonl.2.gz. A longer number is a date, and those sort by name."""
    number = found[2] if (found := _ROTATED.search(_COMPRESSED.sub("", name))) else ""
    return int(number) if number.isdecimal() and len(number) <= 3 else 0
