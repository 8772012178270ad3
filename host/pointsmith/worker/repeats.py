"""Tells whether a message that its source has given before says anything new."""

from collections.abc import Callable, Mapping
from itertools import takewhile
from typing import Any

from pointsmith.api.message import Message
from pointsmith.records.output import Output
from pointsmith.worker.memory import Memory

SKIPPED = "messages that an earlier version of their file held"
_SHIFT = 90_061_001_001
"""A day, an hour, a minute and so on, so that it shows in a time that is rounded to any of those."""


def is_old_reading(
    choose: Callable[[Message], Callable[[Message, Output], None]],
    message: Message,
    output: Output,
    memory: Memory | None,
    targets: Mapping[str, Any],
) -> bool:
    """Whether its records are the same whenever it arrives. It is tried at two arrival times, and undone."""
    arrival, logged = message.time, len(output.logs)

    def attempt(time: int) -> list[Any]:
        message.time = time
        try:
            if memory:
                memory.process(choose(message), message)
            else:
                choose(message)(message, output)
            return _times_or_rows(output)
        except MemoryError:
            raise
        except Exception:  # Its first reading has the reject.
            return []
        finally:
            message.time = arrival
            output.discard()
            del output.logs[logged:]
            if memory:
                memory.undo()

    first = attempt(arrival)
    # A merge doubles nothing, and needs every row to tell which is a key's last.
    is_merged = bool(first) and all(
        type(row) is tuple and row[0] in targets and targets[row[0]].mode == "merge" for row in first
    )
    return not first or not (is_merged or arrival in first or first != attempt(arrival - _SHIFT))


def _times_or_rows(output: Output) -> list[Any]:
    """The times of the current message's records. If it gave only rows, which have none: their tables and values."""
    groups = takewhile(lambda group: group[1] == output.message, reversed(output.groups))
    others = list(takewhile(lambda other: other[1] == output.message, reversed(output.others)))
    times = [group[3] for group in groups] + [column for other in others for column in other[4:] if type(column) is int]
    return times or [other[4:] for other in others]
