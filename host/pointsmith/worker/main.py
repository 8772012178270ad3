"""A worker's life: take the plan, lock down, then answer tasks until the host closes the pipe."""

import gc
import importlib
import json
import mmap
import os
import pickle
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from pointsmith.base.errors import PointsmithError
from pointsmith.worker.lockdown import lock_down
from pointsmith.worker.pipeline import Pipeline
from pointsmith.worker.wire import IDLE, LENGTH, OUT_OF_MEMORY, SLOT_SIZE, STARTING, send


def main(tasks: IO[bytes], answers: IO[bytes], slot_descriptor: int) -> None:
    slot = memoryview(mmap.mmap(slot_descriptor, SLOT_SIZE)).cast("q")
    os.close(slot_descriptor)
    try:
        _serve(tasks, answers, slot)
    except PointsmithError as error:
        send(answers, json.dumps({"error": str(error), "status": error.exit_status}).encode())
    except MemoryError:
        os._exit(OUT_OF_MEMORY)
    except (EOFError, BrokenPipeError):
        os._exit(0)


def _serve(tasks: IO[bytes], answers: IO[bytes], slot: Any) -> None:
    # The host may have changed these, or installed a plugin, since the fork server started.
    folder, sys.path[:] = _receive(tasks)
    importlib.invalidate_caches()
    with suppress(OSError):  # A process can be in a folder that it may not enter.
        os.chdir(folder)
    plan, saved = _receive(tasks), _receive(tasks)
    # The messages' depth is limited; a script's own recursion needs room beyond it.
    sys.setrecursionlimit(1100 + 5 * plan.job.limits.depth)

    def ask(decoder: str, key: str) -> Any:
        send(answers, json.dumps({"fetch": [decoder, key]}).encode())
        return _receive(tasks)

    pipeline = Pipeline(plan, saved, slot, ask)
    del saved
    layers = lock_down(plan.job.limits.memory, private=[plan.job.folder, Path(folder)])
    # Parsed messages hold no cycles, so frequent collections would find nothing.
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    slot[0] = STARTING
    pipeline.start()
    slot[0] = IDLE
    send(answers, json.dumps({"layers": layers}).encode())
    while True:
        report, points, others = pipeline.run(*_receive(tasks))
        tables = [points.groups, points.values, *others] if points else [(), (), *others]
        report["tables"] = [len(table) > 0 for table in tables]
        send(answers, json.dumps(report).encode(), *(_serialize(table) for table in tables if len(table)))
        del report, points, others, tables
        slot[0] = IDLE


def _receive(pipe: IO[bytes]) -> Any:
    header = pipe.read(LENGTH.size)
    if len(header) < LENGTH.size:
        raise EOFError
    return pickle.loads(pipe.read(*LENGTH.unpack(header)))


def _serialize(table: pa.Table) -> Any:
    buffer = pa.BufferOutputStream()
    with pa.ipc.new_stream(buffer, table.schema, options=pa.ipc.IpcWriteOptions(use_threads=False)) as stream:
        stream.write_table(table)
    return buffer.getvalue()
