"""Finds a folder's store, and opens it for a few queries."""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread
from typing import TYPE_CHECKING, Any

from pointsmith.base.errors import PointsmithError
from pointsmith.library.errors import own_errors
from pointsmith.library.stores import StorePath, find_store
from pointsmith.service.discovery import services
from pointsmith.store import files

if TYPE_CHECKING:
    import pyarrow as pa
    from duckdb import DuckDBPyConnection

_POLL_SECONDS = 0.05


class StoreReader:
    """An open store, which `reading` gives. All that it reads is of one moment."""

    def __init__(self, connection: "DuckDBPyConnection") -> None:
        self.connection = connection.execute("SET TimeZone = 'UTC'")

    def rows(self, sql: str, parameters: Mapping[str, Any] | None = None) -> list[tuple[Any, ...]]:
        """`parameters` fill the `$name` marks."""
        return self.connection.execute(sql, parameters).fetchall()

    def table(self, sql: str, parameters: Mapping[str, Any] | None = None) -> "pa.Table":
        """As `rows`, in Arrow columns."""
        return self.connection.sql(sql, params=parameters).to_arrow_table()

    def has_own(self, table: str) -> bool:
        """Whether the schema `_pointsmith` has that table."""
        sql = "SELECT 1 FROM duckdb_tables() WHERE schema_name = '_pointsmith' AND table_name = $table"
        return bool(self.rows(sql, {"table": table}))


@contextmanager
def reading(
    store: StorePath = None, *, patience: float = 10, seconds: float = 15, stop: Event | None = None
) -> Iterator[StoreReader]:
    """Waits `patience` seconds for a store that is held, and then raises `Unavailable`.

    Jobs cannot write to the store during the block, so its queries fail after `seconds`, or once `stop` is set.
    """
    import duckdb

    with find_store(store).reading(patience, is_timed=True) as connection:
        ended, deadline = Event(), time.monotonic() + seconds

        def watch() -> None:
            while not ended.wait(_POLL_SECONDS):
                if time.monotonic() > deadline or (stop and stop.is_set()):
                    connection.interrupt()

        watcher = Thread(target=watch, name="store reader", daemon=True)
        watcher.start()
        try:
            yield StoreReader(connection)
        except duckdb.InterruptException:
            raise PointsmithError(
                f"Reading the store was stopped, as it may take {seconds:g} s. Choose less."
            ) from None
        finally:
            ended.set()
            watcher.join()


@own_errors
def confined_query(sql: str, *, most: int, seconds: float, store: StorePath = None) -> "pa.Table":
    """The first `most` rows of one statement that only reads. It reaches no other file, and ends after `seconds`."""
    from pointsmith.store import confined

    return confined.query(find_store(store), sql, most, seconds)


def store_stamp(store: Path) -> object:
    """A value that changes with every commit. It does not open the store."""
    stamps = []
    for file in store, files.log_of(store):
        with suppress(OSError):
            status = file.stat()
            stamps.append((status.st_ino, status.st_mtime_ns, status.st_size))
    return store, *stamps


@own_errors
def store_near(folder: Path, jobs: Collection[str]) -> Path:
    """The store that `serve` would choose for the jobs of those names in that folder. It need not exist."""
    return find_store(None, jobs, folder).path


def served_stores() -> list[tuple[Path, Path]]:
    """The folder and the store of each `serve` that this user runs on this machine."""
    return services()
