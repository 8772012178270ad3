"""Opens the store. DuckDB lets one process in at a time, so it is open only for a commit or a query."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pointsmith.base.errors import PointsmithError, Unavailable
from pointsmith.store import files, schema
from pointsmith.store.locks import Locks
from pointsmith.store.writer import Writer

if TYPE_CHECKING:
    import pyarrow as pa
    from duckdb import DuckDBPyConnection

    from pointsmith.store.appends import Append

_PATIENCE_SECONDS = 10.0
_COPY_PATIENCE_SECONDS = 60.0
_DISK_FULL = ("No space left", "File too large", "quota exceeded")


class Store:
    """Any number of threads may use one, or several for one file. A store that is held raises `Unavailable`."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self._locks = Locks(self.path)
        self._writer = Writer.of(self.path)

    @property
    def exists(self) -> bool:
        return files.exists(self.path)

    @contextmanager
    def locked(self, job: str) -> Iterator[None]:
        """Keeps other runs of the job off this store."""
        with ExitStack() as held:
            with self._explained("lock"):
                held.enter_context(self._locks.job(job))
            yield

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> tuple[list[str], list[tuple[Any, ...]]]:
        """The columns' names, and the rows."""
        table = self.query_table(sql, parameters)
        return table.column_names, list(python_rows(table))

    def query_table(self, sql: str, parameters: Sequence[Any] = ()) -> "pa.Table":
        import duckdb

        with self.reading() as connection:
            try:
                connection.execute("SET TimeZone = 'UTC'")
                result = connection.sql(sql, params=parameters or None)
                if result is None:
                    raise PointsmithError("That statement gives no rows. A query only reads the store.")
                return result.to_arrow_table()
            except duckdb.Error as error:
                raise PointsmithError(f"The query failed: {error}") from error

    @contextmanager
    def reading(self, patience: float = _PATIENCE_SECONDS, *, is_timed: bool = False) -> Iterator["DuckDBPyConnection"]:
        """Waits at most `patience` seconds for the store. Nothing can be written to it until the block ends.

        If the block `is_timed`, and so ends soon, a commit waits for it and does not report the store as down.
        """
        self.require()
        deadline = time.monotonic() + patience
        with self._explained("read"), ExitStack() as held:
            with suppress(OSError):  # In a read-only folder, DuckDB's own lock has to do.
                held.enter_context(self._locks.reading(deadline, is_timed=is_timed))
            connection = held.enter_context(files.open_to_read(self.path, deadline))
            schema.version(connection, str(self.path))
            yield connection

    @contextmanager
    def transaction(self) -> Iterator["DuckDBPyConnection"]:
        """Commits if the block ends without an error. It creates the store, or migrates it, if need be."""
        with self._explained("write to"), self._writer.transaction() as connection:
            yield connection

    def append(self, append: "Append") -> bool:
        """In a transaction that other jobs may share. False if it was not written, and needs one of its own."""
        with self._explained("write to"):
            return self._writer.append(append)

    def checkpoint(self) -> None:
        """Moves the latest commits from the log beside the store into its file, which is then whole by itself."""
        if self.exists and files.log_of(self.path).exists():
            with self._explained("write to"):
                self._writer.checkpoint()

    def copy_to(self, path: Path, meanwhile: Callable[[], None] = lambda: None) -> None:
        """Writes a consistent copy, as one file with the store's permissions.

        Commits wait while the store is read, and while `meanwhile` is called.
        """
        self.require()
        if path.exists():
            raise PointsmithError(f"Cannot copy the store to {path}, which exists. Name a new place.")
        draft = files.draft_of(path)
        with self._explained("copy"), ExitStack() as cleanup:
            path.parent.mkdir(parents=True, exist_ok=True)
            files.remove(draft)
            cleanup.callback(files.remove, draft)
            with self._alone(), files.open_to_read(self.path, time.monotonic() + _PATIENCE_SECONDS) as source:
                schema.version(source, str(self.path))
                files.copy(self.path, draft)
                meanwhile()
            with files.new_engine(self._locks.folder) as engine:
                files.attach(engine, draft)
                files.publish(engine, draft, path)

    def _alone(self) -> ExitStack:
        """Takes the writers' lock. It waits longer than a writer, but lets others in between its tries."""
        deadline, held = time.monotonic() + _COPY_PATIENCE_SECONDS, ExitStack()
        while True:
            try:
                held.enter_context(self._locks.writing())
                return held
            except Unavailable:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.2)

    def require(self) -> None:
        if not self.exists:
            raise PointsmithError(f"There is no store at {self.path}. Run a job first, or name one with --store.")

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        import duckdb

        try:
            yield
        except (duckdb.Error, OSError) as error:
            message = f"Cannot {action} the store {self.path}: {error}"
            if any(sign in str(error) for sign in _DISK_FULL):
                raise Unavailable(f"{message}. Free some disk space: nothing is lost.") from error
            raise PointsmithError(message) from error


def python_rows(table: "pa.Table") -> Iterator[tuple[Any, ...]]:
    """The rows of an Arrow table, as tuples of Python values."""
    for chunk in table.to_batches(4096):
        yield from zip(*(column.to_pylist(maps_as_pydicts="strict") for column in chunk.columns), strict=True)
