"""What happens to a file once every sink has it: it is copied, deleted, taken off its index, and forgotten.

Each step can be repeated, and the next run repeats them for any file that a kill left halfway.
"""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pointsmith import Run
from pointsmith.kit.files import FileError, absolute
from pointsmith_plugins.file_job.index import Indexes
from pointsmith_plugins.file_job.position import FilePositions, Position
from pointsmith_plugins.file_job.reading import ListedFile, Reader
from pointsmith_plugins.file_job.settings import FileSettings
from pointsmith_plugins.file_job.writers import open_for_writing

_QUIET_SECONDS = 1.0
"""How long a file has to stay unchanged before it is deleted."""


def cleans_up(settings: FileSettings) -> bool:
    return bool(settings.delete or settings.archive or settings.file_is_index)


def may_delete(settings: FileSettings, position: Position) -> bool:
    gave_enough = settings.delete == "always" or position.records + position.repeats > 0
    return bool(settings.delete) and position.complete and not position.cut and gave_enough


@dataclass(frozen=True)
class Cleanup:
    settings: FileSettings
    job_folder: Path
    reader: Reader
    positions: FilePositions
    notice: Callable[[str], None]

    def clean(self, run: Run, loaded: Sequence[ListedFile]) -> None:
        if run.dry or not cleans_up(self.settings) or not loaded:
            return
        positions, deleted, writers = self.positions, [], set()
        if self.settings.delete:
            _wait_until_quiet(loaded)
            writers = open_for_writing()
        consumed: dict[str, set[str]] = defaultdict(set)
        for listed in loaded:
            url = listed.file.url
            if not (position := positions[url]).complete:
                continue
            try:
                if not self._copy_and_delete(url, position, writers):
                    # It is known to be still there, so what is found at its path is no new delivery.
                    positions[url] = position._replace(to_delete=False)
                    continue
            except FileError as error:
                run.fail(f"{error} Its records are stored, and the next run tries again.")
                continue
            if may_delete(self.settings, position):
                deleted.append(url)
            if listed.index and not position.cut:
                consumed[listed.index].add(listed.entry)
        for index, names in consumed.items():
            Indexes(self.reader.files, self.job_folder).remove(index, names)
        for url in deleted:
            positions.forget(url)

    def _copy_and_delete(self, url: str, position: Position, writers: set[str]) -> bool:
        """False if the file has changed since it was read, or still may."""
        files, deletes = self.reader.files, may_delete(self.settings, position)
        if self.settings.delete and not deletes:
            why = "a reject holds only part of a message" if position.cut else "it gave no records (see delete: always)"
            self.notice(f"{url} is not deleted, because {why}.")
        if self.settings.archive:
            self._copy(url, position, absolute(self.settings.archive, self.job_folder))
        if not (deletes or self.settings.file_is_index) or (file := files.stat(url)) is None:
            return True
        if not self.reader.still_is(file, position):
            self.notice(f"{url} changed while it was being loaded, so it is left for the next run.")
            return False
        if deletes and writers and os.path.realpath(url) in writers:
            self.notice(f"{url} is not deleted yet, because a program still has it open for writing.")
            return False
        if deletes and 0 <= time.time() - file.written < _QUIET_SECONDS:
            self.notice(f"{url} is not deleted yet, because it has just changed.")
            return False
        if deletes:
            files.remove(url)
        return True

    def _copy(self, url: str, position: Position, archive: str) -> None:
        """The copy is named after its stream, so that no other contents overwrite it."""
        files, (stem, dot, extensions) = self.reader.files, url.rpartition("/")[2].partition(".")
        copy = f"{archive}/{stem}-{position.stream}{dot}{extensions}"
        if not position.stream or ((existing := files.stat(copy)) and existing.size == position.size):
            return
        if (file := files.stat(url)) and self.reader.still_starts(file, position):
            with files.open(url) as content:
                files.write(copy, content)
        else:
            self.notice(f"{url} was replaced or removed before its copy could be made.")


def _wait_until_quiet(loaded: Sequence[ListedFile]) -> None:
    """A file that was dropped in just now is still deleted in this run. A time far ahead is a wrong clock's."""
    waits = (listed.file.written + _QUIET_SECONDS - time.time() for listed in loaded)
    time.sleep(max([0, *(wait for wait in waits if wait <= 2 * _QUIET_SECONDS)]))
