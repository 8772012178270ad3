"""Runs someone's own SQL on the store, in a process that can reach no other file and is ended when its time is up.

DuckDB's limits are shared by all connections of a process, and it cannot interrupt every function.
"""

import json
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pyarrow as pa

from pointsmith.base.errors import PointsmithError
from pointsmith.store.database import Store

_MOST_BYTES = 64 << 20
_MEMORY_BYTES = 1 << 30
_START_SECONDS = 60
"""For its imports, and its wait for the store."""
_BOOT = "import sys; sys.path[:] = sys.argv[1:]; from pointsmith.store.confined import answer; answer()"
_SETTINGS = f"""
SET TimeZone = 'UTC'; SET threads = 2; SET memory_limit = '{_MEMORY_BYTES}B'; SET temp_directory = '';
SET enable_progress_bar = false; SET autoload_known_extensions = false; SET enable_external_access = false;
SET disabled_filesystems = 'LocalFileSystem'; SET lock_configuration = true
"""
_READING = ("SELECT", "MULTI", "EXPLAIN")
"""DuckDB calls a PIVOT a MULTI, and DESCRIBE, SHOW and SUMMARIZE a SELECT."""
_REFUSED = 3


def query(store: Store, sql: str, most: int, seconds: float) -> pa.Table:
    store.require()
    request = json.dumps([str(store.path), sql, most, seconds]).encode()
    command = [sys.executable, "-P", "-X", "utf8", "-c", _BOOT, *sys.path]
    try:
        ended = subprocess.run(command, input=request, capture_output=True, timeout=seconds + _START_SECONDS)
    except subprocess.TimeoutExpired:
        raise PointsmithError("The query could not start in time, as the machine is busy. Try again.") from None
    if ended.returncode == 0:
        return pa.ipc.open_stream(ended.stdout).read_all()
    if ended.returncode == -signal.SIGALRM:
        raise PointsmithError(f"The query was stopped after {seconds:g} s. Narrow it, or use `pointsmith query`.")
    if ended.returncode == _REFUSED:
        raise PointsmithError(ended.stdout.decode())
    last_words = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    raise PointsmithError(f"The query's process ended with status {ended.returncode}. {last_words}")


def answer() -> None:
    """The process's side."""
    path, sql, most, seconds = json.load(sys.stdin)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":  # `memory_limit` does not count what a function such as `repeat` allocates.
        _, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if hard == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_DATA, (3 * _MEMORY_BYTES, hard))
    try:
        table = _run(Store(Path(path)), sql, most, seconds)
    except PointsmithError as error:
        sys.stdout.buffer.write(str(error).encode(errors="replace"))
        sys.exit(_REFUSED)
    with pa.ipc.new_stream(sys.stdout.buffer, table.schema) as stream:
        stream.write_table(table)


def _run(store: Store, sql: str, most: int, seconds: float) -> pa.Table:
    import duckdb

    with store.reading(is_timed=True) as connection:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        connection.execute(_SETTINGS)
        try:
            kinds = [statement.type.name for statement in connection.extract_statements(sql)]
            if len(kinds) != 1 or kinds[0] not in _READING:
                raise PointsmithError("Write one statement that only reads, such as a SELECT.")
            table = connection.sql(sql).limit(most).to_arrow_table()
        except duckdb.PermissionException:
            raise PointsmithError("A query here reads only the store, and no other file or address.") from None
        except (duckdb.Error, MemoryError) as error:
            raise PointsmithError(f"The query failed: {error}") from None
    signal.setitimer(signal.ITIMER_REAL, 0)
    if table.nbytes > _MOST_BYTES:
        raise PointsmithError(f"The result is over {_MOST_BYTES >> 20} MiB. Select less, or use `pointsmith query`.")
    return table
