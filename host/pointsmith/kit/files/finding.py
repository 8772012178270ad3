"""Finds the files that a path, folder or glob stands for."""

import fnmatch
import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from pointsmith.kit.files.client import Files
from pointsmith.kit.files.storage import File, FileError, split_url

_WILDCARD = re.compile(r"[*?[]")
_LOCKS, _JOURNAL = ".locks", ".journal"
_NOT_DATA = re.compile(
    r"""^(\.|~\$|\#.*\#$)                                                   # hidden, or open in an editor
    | (~|\.(sw[a-p]|tmp|temp|part|partial|filepart|crdownload|_COPYING_))$  # still being written
    | \.(duckdb|duckdb\.journal|wal|lock)$                                  # a store
    | ^(_SUCCESS|_temporary|Thumbs\.db|desktop\.ini|__MACOSX|lost\+found)$""",
    re.VERBOSE | re.IGNORECASE,
)


@dataclass
class Found:
    """What `find` gives: the `files`, and counts of what it passed over."""

    files: list[File] = field(default_factory=list)
    """In name order."""
    missing: bool = False
    """The path has no wildcard, and nothing is there."""
    hidden: int = 0
    """Hidden and temporary files, which a wildcard or a folder does not stand for."""
    excluded: int = 0
    folders: int = 0
    """Sub-folders that were not entered."""


def absolute(path: str, folder: Path | str) -> str:
    """A URL as it is, and a local path from the root."""
    path = path.removeprefix("file://")
    return path.rstrip("/") if split_url(path)[0] else os.path.abspath(os.path.join(folder, os.path.expanduser(path)))


def absolute_pattern(pattern: str, folder: Path | str) -> str:
    """As `absolute`, for a glob: a bracket in the folder's name is no wildcard."""
    return absolute(pattern, glob.escape(os.path.abspath(folder)))


def unescaped(pattern: str) -> str:
    """The pattern as its author would write it."""
    return re.sub(r"\[([*?[])\]", r"\1", pattern)


def find(files: Files, pattern: str, *, recursive: bool = False, exclude: re.Pattern[str] | None = None) -> Found:
    """The files that an absolute pattern matches. `**` stands for any folders, and a folder for the files in it."""
    search = _Search(files, recursive)
    root, path = split_url(pattern)
    literal = unescaped(pattern)
    is_literal = glob.escape(literal) == pattern
    # A name such as data[1].json means that file, if there is one.
    if (is_literal or not re.search(r"[*?]", pattern)) and (file := files.stat(literal)):
        if file.kind == "other":
            raise FileError(f"Cannot read {literal}: it is not a regular file. A pipe has to be the only path.")
        matches = [file] if file.kind == "file" else list(search.inside(literal, ["*"]))
    elif is_literal:
        return Found(missing=True)
    else:
        matches = list(search.inside(root, [segment for segment in path.split("/") if segment]))
    unique = {file.url: file for file in matches}
    found = search.found
    found.files = [unique[url] for url in sorted(unique) if not (exclude and exclude.search(url))]
    found.excluded = len(unique) - len(found.files)
    return found


def fixed_folder(pattern: str) -> str:
    """The pattern up to its first segment with a wildcard: all that it matches is there or below."""
    root, path = split_url(pattern)
    fixed = takewhile(lambda segment: glob.escape(unescaped(segment)) == segment, path.split("/"))
    return root + unescaped("/".join(fixed)) or "/"


def is_empty(files: Files, folder: str) -> bool:
    """Whether the folder exists, and holds nothing that could be data."""
    found = files.stat(folder)
    return bool(found and found.kind == "folder") and all(_NOT_DATA.search(each.name) for each in files.entries(folder))


def _is_locks(entry: File) -> bool:
    return entry.kind == "folder" and entry.url.endswith(_LOCKS)


class _Search:
    def __init__(self, files: Files, recursive: bool) -> None:
        self._files = files
        self._recursive = recursive
        self.found = Found()

    def inside(self, folder: str, segments: list[str]) -> Iterator[File]:
        """With `recursive`, the last segment is also looked for in all sub-folders."""
        segment, *rest = segments
        if rest and not _WILDCARD.search(segment):
            yield from self.inside(f"{folder}/{segment}", rest)
            return
        if segment == "**":
            yield from self.inside(folder, rest or ["*"])
        matches = re.compile(fnmatch.translate(segment)).match
        asks_for_hidden = _NOT_DATA.search(segment)
        entries = self._files.entries(folder)
        # A store may have any name, but always has its locks beside it.
        stores = (entry.url.removesuffix(_LOCKS) for entry in entries if _is_locks(entry))
        ours = {store + ending for store in stores for ending in ("", _LOCKS, _JOURNAL)}
        for entry in entries:
            name = entry.name
            is_match = name == segment or matches(name)
            if entry.kind == "file" and (rest or segment == "**" or not is_match):
                continue
            if (_NOT_DATA.search(name) and not asks_for_hidden) or entry.url in ours:
                self.found.hidden += entry.kind == "file"
            elif entry.kind == "file":
                yield entry
            elif entry.kind == "folder" and (segment == "**" or (self._recursive and not rest)):
                yield from self.inside(entry.url, segments)  # Links are not followed here, as they can make a loop.
            elif is_match and entry.kind != "other" and segment != "**":
                self.found.folders += not rest
                yield from self.inside(entry.url, rest) if rest else ()
