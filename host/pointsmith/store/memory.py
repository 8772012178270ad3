"""What the store remembers for a job: JSON texts, by kind and key."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import pyarrow as pa

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

POSITION = "position"
"""The source's."""
STATE, LAST_POINT = "state", "last_point"
"""The scripts'."""
STATE_SOURCE = "state_source"
"""The streams whose messages ran with state, and their origins."""
JOB = "job"
"""The host's own notes on the job."""
REPLAYED = "replayed"
"""The streams that replays have written under."""
AHEAD = "ahead"
"""Notes on a commit that a sink may have finished, and the store has not."""
KINDS = (POSITION, STATE, LAST_POINT, STATE_SOURCE, JOB, REPLAYED, AHEAD)


def load(connection: "DuckDBPyConnection", job: str) -> dict[str, dict[str, str]]:
    memory: dict[str, dict[str, str]] = {kind: {} for kind in KINDS}
    found = connection.execute("SELECT kind, key, value FROM _pointsmith.memory WHERE job = ? ORDER BY key", [job])
    for kind, key, value in found.fetchall():
        memory[kind][_unescape(key)] = value
    return memory


def save(connection: "DuckDBPyConnection", job: str, changes: Mapping[str, Mapping[str, str | None]]) -> None:
    """None deletes a key."""
    rows = [(kind, _escape(key), value) for kind, texts in changes.items() for key, value in texts.items()]
    if not rows:
        return
    columns = [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
    connection.register("changes", pa.table(columns, names=["kind", "key", "value"]))
    connection.execute(
        "DELETE FROM _pointsmith.memory m USING changes c WHERE m.job = ? AND m.kind = c.kind AND m.key = c.key", [job]
    )
    connection.execute("INSERT INTO _pointsmith.memory SELECT ?, * FROM changes WHERE value IS NOT NULL", [job])


def _escape(key: str) -> str:
    """A key may be a file name that is not UTF-8."""
    return key.encode("unicode_escape").decode()


def _unescape(key: str) -> str:
    return key.encode().decode("unicode_escape") if "\\" in key else key
