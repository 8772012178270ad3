"""Opens the store. DuckDB lets one process in at a time, so it is open only for a commit or a query."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pointsmith.base.errors import PointsmithError, Unavailable
from pointsmith.store.locks import Locks
from pointsmith.store.schema import create_tables, is_store

if TYPE_CHECKING:
    import pyarrow as pa
    from duckdb import DuckDBPyConnection

_FOREIGN_LOCK_SECONDS = 10
_CONFIG: dict[str, Any] = {"autoinstall_known_extensions": False, "python_enable_replacements": False}
# More threads take more processor time from the workers than they save. Rows that wait fall out of the cache.
_WRITING = {"threads": 1, "write_buffer_row_group_count": 1}
_ROW_GROUP = 61_440
"""Half of DuckDB's own. After a commit of only a few row groups, it writes them all again to merge the part-filled."""

T = TypeVar("T")


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self._locks = Locks(self.path)
        self._engine: DuckDBPyConnection | None = None
        """Kept between commits with no file attached, since starting DuckDB costs as much as a small commit."""

    @property
    def exists(self) -> bool:
        return self.path.is_file() and self.path.stat().st_size > 0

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
    def reading(self) -> Iterator["DuckDBPyConnection"]:
        import duckdb

        if not self.exists:
            raise PointsmithError(f"There is no store at {self.path}. Run a job first, or name one with --store.")
        with self._explained("read"), ExitStack() as held:
            with suppress(OSError):  # In a read-only folder, DuckDB's own lock has to do.
                held.enter_context(self._locks.turn())
            connect = partial(duckdb.connect, f"duckdb:{self.path}", read_only=True, config=_CONFIG)
            connection = held.enter_context(self._when_free(connect))
            is_store(connection, str(self.path))
            yield connection

    @contextmanager
    def transaction(self) -> Iterator["DuckDBPyConnection"]:
        """Commits if the block ends without an error. It creates the store if there is none."""
        with self._explained("write to"), self._locks.turn():
            if not self.exists:
                self._create()
            with self._attached(self.path) as connection:
                if not is_store(connection, str(self.path)):
                    create_tables(connection, str(self.path))
                connection.begin()
                yield connection
                connection.commit()

    def _create(self) -> None:
        """Under another name first: DuckDB cannot open a file whose creation was cut short."""
        draft = self.path.with_name(f".{self.path.name}.new")
        for leftover in draft, Path(f"{draft}.wal"), Path(f"{self.path}.wal"):
            leftover.unlink(missing_ok=True)
        with self._attached(draft) as connection:
            connection.execute("CHECKPOINT")
        draft.replace(self.path)

    @contextmanager
    def _attached(self, path: Path) -> Iterator["DuckDBPyConnection"]:
        import duckdb

        engine, self._engine = self._engine or duckdb.connect(config=_CONFIG | _WRITING), None
        try:
            literal = str(path).replace("'", "''")  # ATTACH takes no parameter.
            attach = f"ATTACH 'duckdb:{literal}' AS pointsmith_store (ROW_GROUP_SIZE {_ROW_GROUP})"
            self._when_free(partial(engine.execute, attach))
            with engine.cursor() as connection:
                yield connection.execute("USE pointsmith_store")
            # The commit stands even if the checkpoint that comes with this fails: its log is beside the store.
            with suppress(duckdb.Error):
                engine.execute("DETACH pointsmith_store")
                self._engine = engine
        finally:
            if self._engine is None:
                engine.close()

    def _when_free(self, open_file: Callable[[], T]) -> T:
        import duckdb

        deadline = time.monotonic() + _FOREIGN_LOCK_SECONDS
        while True:
            try:
                return open_file()
            except duckdb.IOException as error:
                if "lock" not in str(error).replace(str(self.path), "").lower().split():
                    raise
                if time.monotonic() > deadline:
                    raise Unavailable(f"Another program has the store open. Close it there. {error}") from error
                time.sleep(0.05)

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        import duckdb

        try:
            yield
        except (duckdb.Error, OSError) as error:
            full = any(sign in str(error) for sign in ("No space left", "File too large", "quota"))
            advice = " Free some disk space and run again: nothing is lost." if full else ""
            raise PointsmithError(f"Cannot {action} the store {self.path}: {error}{advice and '.' + advice}") from error


def python_rows(table: "pa.Table") -> Iterator[tuple[Any, ...]]:
    for chunk in table.to_batches(4096):
        yield from zip(*(column.to_pylist(maps_as_pydicts="strict") for column in chunk.columns), strict=True)
