"""The columns of each kind of record."""

from functools import cache

import pyarrow as pa

TEXT = pa.string()
CODED = pa.dictionary(pa.int32(), TEXT)
TIME = pa.timestamp("us", "UTC")
VALUE_TYPES = ("float", "integer", "boolean", "text", "null")

OWN_COLUMNS = {
    "point": {
        "entity": CODED,
        "name": CODED,
        "time": TIME,
        "type": CODED,
        "value": pa.float64(),
        "text": TEXT,
        "digits": TEXT,
        "quality": pa.uint8(),
        "tags": CODED,
    },
    "property": {"entity": TEXT, "type": TEXT, "time": TIME, "key": TEXT, "values": TEXT},
    "event": {"entity": TEXT, "time": TIME, "text": TEXT, "tags": TEXT},
    "row": {"table": TEXT, "values": TEXT, "types": TEXT},
    "message": {"topic": TEXT, "payload": pa.binary(), "key": pa.binary(), "retain": pa.bool_(), "headers": TEXT},
}
WORKER_COLUMNS = {"message": pa.int64(), "group": pa.int32(), "command": TEXT}
HOST_COLUMNS = {"stream": CODED, "sequence": pa.int64()}
_FROM_WORKER = {kind: own | WORKER_COLUMNS for kind, own in OWN_COLUMNS.items()}
_FROM_WORKER["point"]["replaces"] = pa.bool_()
WORKER_SCHEMAS = {kind: pa.schema(columns) for kind, columns in _FROM_WORKER.items()}
SCHEMAS = {kind: pa.schema(columns | HOST_COLUMNS) for kind, columns in _FROM_WORKER.items()}


@cache
def empty_table(kind: str, *, of_worker: bool = False) -> pa.Table:
    """Most commits lack most kinds, and to make an empty table takes longer than to process a message."""
    return (WORKER_SCHEMAS if of_worker else SCHEMAS)[kind].empty_table()
