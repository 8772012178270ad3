"""How the host and a worker talk. The host sends pickles; a worker, which is not trusted, sends JSON and Arrow.

A frame is its length and its bytes. The host sends its folder and module path, the plan and the state, and the worker
answers with a greeting. Then, for each task, the worker answers with a report and the tables that the report lists:
the points' groups and values, and then the other kinds. Before that it may ask the host to `fetch` something for a
decoder, and waits for the answer.

To get a worker, the host sends the fork server one byte with five open files: a control socket, the pipes for tasks and
answers, a file for errors, and the shared integer. The server keeps the control socket. It kills the worker when the
host shuts that down, and sends the worker's exit status on it.
"""

import struct
from typing import IO, Any

LENGTH = struct.Struct("<Q")
STATUS = struct.Struct("<i")
WORKER_FILES = 5

# A worker shows what it is doing in one shared integer: the index of a message in its task, or one of these.
LOADING, STARTING, IDLE, BUILDING = -1, -2, -3, -4
FIRST_TIMER = 2**40
"""From here on, the integer counts the timers that the task has fired."""
SLOT_SIZE = 8

OUT_OF_MEMORY = 86
"""A worker's exit status."""

DECODER_STATE = "decoders"
STATE_KINDS = ("state", "last_point", "timers", DECODER_STATE)
TIMERS_DUE = "due"
"""The one key among the timers' that the host reads: a time before which none is due, or null."""
SavedState = dict[str, dict[str, str]]
"""Texts by key, for each kind of state."""
StateChanges = dict[str, dict[str, str | None]]


def send(pipe: IO[bytes], *frames: Any) -> None:
    for frame in frames:
        pipe.write(LENGTH.pack(len(frame)))
        pipe.write(frame)
    pipe.flush()
