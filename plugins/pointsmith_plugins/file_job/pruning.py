"""Finds the positions of files that others have removed.

A folder that is missing, or a mount point with nothing mounted, looks as if all its files were removed. Forgetting
those would load them again when it is back.
"""

import random
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from pointsmith.kit.files import File, FileError, Files, split_url
from pointsmith_plugins.file_job.position import FilePositions, name_of

_MISSING_SECONDS = 90 * 86_400
"""After this, a missing folder counts as removed, as long as the job finds files elsewhere."""
_MOST_FOLDERS = 100
"""To look at in one run, beside those that the job has just listed. A dated path leaves one behind each day."""


def removed_files(listed: Sequence[File], positions: FilePositions, files: Files, now: int) -> list[str]:
    """Call it before any file is read. `now` is in seconds."""
    names = {name_of(file.url) for file in listed}
    removed: list[str] = []
    by_folder: dict[str, list[str]] = defaultdict(list)
    for name in positions:
        if name not in names:
            # With no `framing`, it has handed its position on to another name.
            (by_folder[folder_of(name)] if positions[name].framing else removed).append(name)
    if not by_folder:
        return removed
    roots = {"", *(split_url(name)[0] for name in names)}
    in_use = {folder_of(name) for name in names}
    recognized = {folder_of(name) for name in names if positions[name].framing}
    others = [folder for folder in by_folder if folder not in in_use and split_url(folder)[0] in roots]
    for folder in [*in_use.intersection(by_folder), *random.sample(others, min(len(others), _MOST_FOLDERS))]:
        with suppress(FileError):
            found, present = files.stat(folder or "/"), {name_of(entry.url) for entry in files.entries(folder)}
            is_recognized = folder in recognized or not present.isdisjoint(by_folder[folder])
            for name in by_folder[folder]:
                position = positions[name]
                since = 0 if name in present else position.missing_since or now
                is_same_folder = is_recognized or (found and found.identity and found.identity == position.folder)
                if since and (is_same_folder or (listed and now - since > _MISSING_SECONDS)):
                    removed.append(name)
                elif since != position.missing_since:
                    positions[name] = position._replace(missing_since=since)
    return removed


def folder_of(url: str) -> str:
    return url.rpartition("/")[0]
