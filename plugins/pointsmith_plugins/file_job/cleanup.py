"""What happens to a file once it is committed: it is copied, deleted, taken off its index, and forgotten.

Each step can be repeated, and the next run repeats them for any file that a kill left halfway.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from pointsmith import Run
from pointsmith.kit.files import FileError, absolute
from pointsmith_plugins.file_job.index import Indexes
from pointsmith_plugins.file_job.position import FilePositions, Position
from pointsmith_plugins.file_job.reading import ListedFile, Reader
from pointsmith_plugins.file_job.settings import FileSettings


def may_delete(settings: FileSettings, position: Position) -> bool:
    gave_enough = settings.delete == "always" or position.records > 0
    return bool(settings.delete) and position.complete and not position.cut and gave_enough


@dataclass(frozen=True)
class Cleanup:
    settings: FileSettings
    job_folder: Path
    reader: Reader
    notice: Callable[[str], None]

    @property
    def has_work(self) -> bool:
        return bool(self.settings.delete or self.settings.archive or self.settings.file_is_index)

    def clean(self, run: Run, loaded: Iterable[ListedFile]) -> None:
        if run.dry or not self.has_work:
            return
        positions, deleted = FilePositions(run.positions), []
        consumed: dict[str, set[str]] = defaultdict(set)
        for listed in loaded:
            url = listed.file.url
            if not (position := positions[url]).complete:
                continue
            try:
                if not self._copy_and_delete(url, position):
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

    def _copy_and_delete(self, url: str, position: Position) -> bool:
        """False if the file has changed since it was read."""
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
