"""A copy of a store and its journals, taken while jobs run.

A commit leaves the journal once the store has it. A journal copied later than its store may thus lack commits that the
copy of the store lacks too, and one copied earlier may be older than it. So each journal's snapshot is taken while
nothing can be written to the store. Jobs go on committing to their journals meanwhile.
"""

import json
import os
import shutil
import tempfile
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from pointsmith.base.disk import sync_folder
from pointsmith.base.errors import JobError, PointsmithError
from pointsmith.base.times import clock
from pointsmith.journal.bodies import Bodies, keeping_files
from pointsmith.journal.database import Database, journal_folder
from pointsmith.journal.journal import Journal
from pointsmith.store.database import Store


@dataclass(frozen=True)
class Backup:
    """What `backup` made."""

    store: Path
    """The copy, to be named as `--store`."""
    journals: int
    size: int
    """In bytes."""


def back_up(store: Store, folder: Path) -> Backup:
    """The folder gets its name only when all of it is on the disk."""
    store.require()
    folder = folder.resolve()
    _refuse_used(folder)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(prefix=f".{folder.name}.", suffix=".incomplete", dir=folder.parent))
        try:
            journals = _copy(store, draft / store.path.name)
            size = sum(file.stat().st_size for file in draft.rglob("*") if file.is_file())
            draft.rename(folder)  # This fails if the folder has got contents in the meantime.
            sync_folder(folder.parent)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    except (PointsmithError, OSError) as error:
        raise PointsmithError(f"No backup was made in {folder}. {str(error).rstrip('.')}.") from error
    return Backup(folder / store.path.name, journals, size)


def backup_times(journal: Journal) -> list[int]:
    """When the backups were made that this journal comes from. After each, the original may have gone on."""
    times: list[int] = json.loads(journal.fact("backups") or "[]")
    return times


def _refuse_used(folder: Path) -> None:
    if not folder.exists():
        return
    if not folder.is_dir():
        raise JobError(f"{folder} is a file. Name a new folder for the backup.")
    if any(folder.iterdir()) or os.path.ismount(folder) or folder.samefile("."):
        raise JobError(f"{folder} is in use, and a backup overwrites nothing. Name a new folder, in it or elsewhere.")


def _copy(store: Store, target: Path) -> int:
    """Returns the number of journals. Those that were set aside are among them, as they hold undelivered data."""
    journals: list[Database] = []
    taken = 0
    with ExitStack() as held:

        def take_snapshots() -> None:
            nonlocal taken
            taken, source = clock(), journal_folder(store.path)
            if source.exists():
                held.enter_context(keeping_files(source))
            # Unlike glob, iterdir does not pass over a folder that this user may not read.
            for path in sorted(source.iterdir()) if source.exists() else ():
                if path.suffix == ".sqlite":
                    journals.append(held.enter_context(closing(Database(path, read_only=True))))
                    journals[-1].hold_snapshot()
                elif path.suffix == ".paused":
                    (copies / path.name).touch()

        copies = journal_folder(target)
        copies.mkdir(mode=0o700)
        store.copy_to(target, meanwhile=take_snapshots)
        for journal in journals:
            journal.copy_to(copies / journal.path.name)
            if not journal.is_new:
                Bodies(journal).copy_to(copies / journal.path.name)
            journal.close()  # Its log grows for as long as the snapshot is held.
            if not journal.is_new:
                with closing(Journal(copies / journal.path.name)) as copy:
                    copy.set_fact("backups", json.dumps([*backup_times(copy), taken]))
    sync_folder(copies)
    sync_folder(target.parent)
    return len(journals)
