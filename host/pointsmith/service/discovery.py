"""Lets a user's other commands find a running `serve`, and its store, from the folder that it serves."""

import fcntl
import json
import os
import secrets
import stat
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def announced(folder: Path, store: Path) -> Iterator[None]:
    """Keeps a locked note for the length of the block. Serving does not depend on it, so a failure is ignored."""
    with ExitStack() as held:
        with suppress(OSError):
            _notes().mkdir(mode=0o700, exist_ok=True)
            if _is_private(_notes()):
                services()
                # It gets its name once it is locked, or another process might take it for a dead one's.
                draft = _notes() / secrets.token_hex(6)
                note = held.enter_context(draft.open("x"))
                fcntl.flock(note, fcntl.LOCK_EX)
                json.dump({"folder": str(folder.resolve()), "store": str(store)}, note)
                note.flush()
                held.callback(draft.rename(draft.with_suffix(".json")).unlink, missing_ok=True)
        yield


def services() -> list[tuple[Path, Path]]:
    """The folder and the store of each `serve` that this user runs. The notes of killed ones are removed."""
    found = []
    for path in sorted(_notes().glob("*.json")) if _is_private(_notes()) else ():
        with suppress(OSError), path.open() as note:
            try:
                fcntl.flock(note, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                fields = json.load(note)
                found.append((Path(fields["folder"]), Path(fields["store"])))
            else:
                path.unlink()
    return found


def _notes() -> Path:
    return Path(tempfile.gettempdir(), f"pointsmith-serve-{os.geteuid()}")


def _is_private(folder: Path) -> bool:
    """Anyone can make a folder of that name."""
    try:
        status = folder.lstat()
    except OSError:
        return False
    return status.st_uid == os.geteuid() and stat.S_ISDIR(status.st_mode) and not status.st_mode & 0o077
