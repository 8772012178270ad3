"""Opens a job's journal, and makes sure that it continues what the store holds."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from pointsmith.base.errors import PointsmithError, Unavailable
from pointsmith.engine.retry import Retry
from pointsmith.journal import memory
from pointsmith.journal.bodies import bodies_folder
from pointsmith.journal.database import journal_path
from pointsmith.journal.journal import Journal
from pointsmith.journal.memory import Memory
from pointsmith.store import memory as stored
from pointsmith.store.database import Store
from pointsmith.store.pairing import Pairing

_FIRST_LOOK_SECONDS = 2.0
"""Short, since a listener connects, and each scheduled run starts, only after it."""


def open_journal(store: Store, job: str, retry: Retry, notice: Callable[[str], None]) -> Journal:
    """The caller holds the job's lock. A store that someone holds is waited for only if the journal is new."""
    path = journal_path(store.path, job)
    journal = Journal(path) if path.exists() else None
    with ExitStack() as unless_returned:
        if journal:
            unless_returned.enter_context(closing(journal))
        paired = journal if journal and journal.fact("paired") else None
        try:
            pairing = _pairing(store, job, patience=_FIRST_LOOK_SECONDS)
        except Unavailable:
            if paired:
                unless_returned.pop_all()
                return paired  # The store's delivery checks the pairing, once it gets in.
            pairing = retry("The store", lambda: _pairing(store, job))
        if paired and pairing and _continues(paired, pairing):
            unless_returned.pop_all()
            return paired
        _refuse_loss(path, journal, pairing)
        holds_data = bool(paired and paired.holds_data())
    if holds_data:
        aside = _set_aside(path)
        notice(
            f"The store was deleted or put back to an older copy, so the job goes on from what is there now. "
            f"Its journal held data that was not delivered, and is set aside as {aside}."
        )
    return _begin(path, store, job, pairing.commit if pairing else 0, retry)


def read_memory(store: Store, job: str) -> Memory:
    """Where a run would start. It changes nothing, and needs no lock."""
    if not store.exists:
        return memory.empty()
    with reading_journal(store, job) as journal:
        if journal and (pairing := _pairing(store, job)) and _continues(journal, pairing):
            return journal.memory()
    with store.reading() as connection:
        return stored.load(connection, job)


@contextmanager
def reading_journal(store: Store, job: str) -> Iterator[Journal | None]:
    """None if the job has not run on this store. It needs no lock, and leaves the store alone."""
    path = journal_path(store.path, job)
    if not (store.exists and path.exists()):
        yield None
        return
    with closing(Journal(path, read_only=True)) as journal:
        yield None if journal.database.is_new else journal


def _pairing(store: Store, job: str, patience: float = 10.0) -> Pairing | None:
    if not store.exists:
        return None
    with store.reading(patience) as connection:
        return Pairing.load(connection, job)


def _set_aside(path: Path) -> Path:
    """With its log, which stays behind if the disk is full or something is reading the journal."""
    aside = path.with_name(f"{path.stem}.set-aside-{time.strftime('%Y%m%dT%H%M%S')}.sqlite")
    with suppress(FileNotFoundError):
        shutil.copy(f"{path}-wal", f"{aside}-wal")
    path.rename(aside)
    with suppress(FileNotFoundError):
        bodies_folder(path).rename(bodies_folder(aside))
    for suffix in "-wal", "-shm":
        Path(f"{path}{suffix}").unlink(missing_ok=True)
    return aside


def _continues(journal: Journal, pairing: Pairing) -> bool:
    return bool(
        journal.fact("id") == pairing.journal and journal.fact("stored") <= pairing.commit <= journal.fact("last")
    )


def _refuse_loss(path: Path, journal: Journal | None, pairing: Pairing | None) -> None:
    """The store knows of a journal, and this is not it."""
    if pairing is None:
        return
    if journal is None and not pairing.complete:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        raise PointsmithError(
            f"The journal {path} is missing. It may hold messages that were not processed, and records that a sink "
            f"does not have yet. Put it back, or go on without them by making an empty file there: touch '{path}'"
        )
    if journal is None or not journal.fact("paired"):
        return
    if journal.fact("id") != pairing.journal:
        problem = "belongs to another store"
    elif journal.fact("last") < pairing.commit and not pairing.complete:
        problem = "is older than its store"
    else:
        return
    raise PointsmithError(
        f"The journal {path} {problem}. Nothing was changed. Put this store's own journal there, or move the file "
        "away, with all beside it that starts with its name, to go on from the store alone."
    )


def _begin(path: Path, store: Store, job: str, number: int, retry: Retry) -> Journal:
    """The journal counts only once the store knows it, so a crash in between just begins it again."""

    def pair() -> None:
        with store.transaction() as connection:
            journal.start(job, stored.load(connection, job), number, stored.old_checkpoints(connection, job))
            stored.save(connection, job, Pairing(journal.fact("id"), number, complete=True).as_changes())

    with ExitStack() as unless_returned:
        journal = unless_returned.enter_context(closing(Journal(path)))
        path.chmod(0o600)  # A user may have made the file.
        retry("The store", pair)
        journal.set_fact("paired", True)
        unless_returned.pop_all()
    return journal
