"""A worker's life: import, take the plan, lock down, then answer tasks until the host closes the pipe."""

import gc
import json
import mmap
import os
import pickle
import signal
import sys
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from pointsmith.base.errors import PointsmithError
from pointsmith.worker.wire import IDLE, LENGTH, OUT_OF_MEMORY, SLOT_SIZE, STARTING, send


def main(slot_descriptor: int) -> None:
    # A service manager signals every process. The host alone decides when a worker ends.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A plugin's print must not garble the answers.
    slot = memoryview(mmap.mmap(slot_descriptor, SLOT_SIZE)).cast("q")
    os.close(slot_descriptor)
    try:
        _serve(sys.stdin.buffer, answers, slot)
    except PointsmithError as error:
        send(answers, json.dumps({"error": str(error), "status": error.exit_status}).encode())
    except MemoryError:
        os._exit(OUT_OF_MEMORY)
    except (EOFError, BrokenPipeError):
        os._exit(0)


def _serve(tasks: IO[bytes], answers: IO[bytes], slot: Any) -> None:
    gc.disable()
    _import_heapq()
    _import_arrow()
    from pointsmith.worker.lockdown import lock_down
    from pointsmith.worker.pipeline import Pipeline

    plan, saved = _receive(tasks), _receive(tasks)
    # The messages' depth is limited; a script's own recursion needs room beyond it.
    sys.setrecursionlimit(1100 + 5 * plan.job.limits.depth)
    pipeline = Pipeline(plan, saved, slot)
    del saved
    layers = lock_down(plan.job.limits.memory, private=[plan.job.folder, Path.cwd()])
    # Parsed messages hold no cycles, so frequent collections would find nothing.
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    slot[0] = STARTING
    pipeline.start()
    slot[0] = IDLE
    send(answers, json.dumps({"layers": layers}).encode())
    while True:
        report, tables = pipeline.run(_receive(tasks))
        report["tables"] = [len(table) > 0 for table in tables]
        send(answers, json.dumps(report).encode(), *(_serialize(table) for table in tables if len(table)))
        del report, tables
        slot[0] = IDLE


def _import_heapq() -> None:
    """Its C functions write to a list directly, so state would miss the change. Its Python ones use the methods."""
    sys.modules["_heapq"] = None  # type: ignore[assignment]
    sys.modules.pop("heapq", None)
    import_module("heapq")


def _import_arrow() -> None:
    """Arrow imports pandas and numpy if they are installed, which would double a worker's start-up for nothing."""
    unwanted = dict.fromkeys(("pandas", "numpy", "cloudpickle"))
    sys.modules.update(unwanted)  # type: ignore[arg-type]
    import pyarrow

    pyarrow.array([0])
    for name in unwanted:
        del sys.modules[name]


def _receive(pipe: IO[bytes]) -> Any:
    header = pipe.read(LENGTH.size)
    if len(header) < LENGTH.size:
        raise EOFError
    return pickle.loads(pipe.read(*LENGTH.unpack(header)))


def _serialize(table: Any) -> Any:
    import pyarrow as pa

    buffer = pa.BufferOutputStream()
    with pa.ipc.new_stream(buffer, table.schema, options=pa.ipc.IpcWriteOptions(use_threads=False)) as stream:
        stream.write_table(table)
    return buffer.getvalue()
