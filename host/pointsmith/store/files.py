"""The store's file and DuckDB's write-ahead log beside it: opening, creating and copying them."""

import os
import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pointsmith.base.disk import sync_folder
from pointsmith.base.errors import Unavailable

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

DATABASE = "pointsmith_store"
"""The name that a writer attaches the file under."""
STORAGE_VERSION = "v1.4.0"

_CONFIG: dict[str, Any] = {"autoinstall_known_extensions": False, "python_enable_replacements": False}
# More threads take more processor time from the workers than they save. Rows that wait fall out of the cache.
_WRITING = {"threads": 1, "write_buffer_row_group_count": 1}
_ROW_GROUP = 61_440
"""Half of DuckDB's own. After a commit of only a few row groups, it writes them all again to merge the part-filled."""
_IN_USE = ("Could not set lock on file", "Unique file handle conflict", "with a different configuration")
"""What DuckDB says when another process has the file open, or another connection in this one."""

T = TypeVar("T")


def exists(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def log_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.wal")


def new_engine(scratch: Path) -> "DuckDBPyConnection":
    """DuckDB with no file attached. What does not fit in memory goes under `scratch`."""
    import duckdb

    engine = duckdb.connect(config=_CONFIG | _WRITING | {"temp_directory": str(scratch / "spill")})
    # A checkpoint writes hundreds of times as much as a small commit adds to the log.
    return engine.execute("PRAGMA disable_checkpoint_on_shutdown")


def attach(engine: "DuckDBPyConnection", path: Path, deadline: float = 0, *options: str) -> None:
    literal = str(path).replace("'", "''")  # ATTACH takes no parameter.
    sql = f"ATTACH 'duckdb:{literal}' AS {DATABASE} ({', '.join([f'ROW_GROUP_SIZE {_ROW_GROUP}', *options])})"
    _when_free(path, partial(engine.execute, sql), deadline)


def open_to_read(path: Path, deadline: float) -> "DuckDBPyConnection":
    import duckdb

    return _when_free(path, partial(duckdb.connect, f"duckdb:{path}", read_only=True, config=_CONFIG), deadline)


def create(engine: "DuckDBPyConnection", path: Path) -> None:
    """Under another name first: DuckDB cannot open a file whose creation was cut short."""
    draft = draft_of(path)
    remove(draft)
    attach(engine, draft, 0, f"STORAGE_VERSION '{STORAGE_VERSION}'")
    publish(engine, draft, path)


def draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.new")


def publish(engine: "DuckDBPyConnection", draft: Path, path: Path) -> None:
    """Makes the attached draft a single file, and gives it its name."""
    engine.execute(f"CHECKPOINT {DATABASE}; DETACH {DATABASE}")
    log_of(path).unlink(missing_ok=True)
    draft.replace(path)
    sync_folder(path.parent)


def copy(source: Path, target: Path) -> None:
    """With its log. The file goes last, since closing it gives up every lock that this process has on it."""
    for old, new in (log_of(source), log_of(target)), (source, target):
        if old.exists():
            with old.open("rb") as reader, open(new, "xb", opener=partial(os.open, mode=0o600)) as writer:
                shutil.copyfileobj(reader, writer, 1 << 20)
                writer.flush()
                os.fsync(writer.fileno())
    shutil.copymode(source, target)


def remove(path: Path) -> None:
    for file in path, log_of(path):
        file.unlink(missing_ok=True)


def _when_free(path: Path, open_file: Callable[[], T], deadline: float) -> T:
    import duckdb

    while True:
        try:
            return open_file()
        except duckdb.Error as error:
            if not any(sign in str(error) for sign in _IN_USE):
                raise
            if time.monotonic() > deadline:
                raise Unavailable(f"Another program has the store {path} open. Close it there. {error}") from error
            time.sleep(0.02)
