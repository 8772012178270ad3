"""Notes the way that each message takes through a job, so that `capture` can choose messages that cover it."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from pointsmith.api.message import Message
from pointsmith.records.output import Output

Process = Callable[[Message, Output], None]


class Trace(NamedTuple):
    block: int
    """The one that took the message, from 0."""
    lines: frozenset[tuple[str, int]]
    """The scripts' files and lines that ran, if the scripts note them, with those of timers that fired before it."""


class Tracer:
    def __init__(self) -> None:
        self._messages: dict[Trace, list[int]] = defaultdict(list)
        self._has_begun = False

    def around(self, block: int, process: Process) -> Process:
        def traced(message: Message, output: Output) -> None:
            if not self._has_begun:  # What init ran, it runs for any message.
                output.lines.clear()
                self._has_begun = True
            try:
                process(message, output)
            finally:
                lines = frozenset((file, line) for file, numbers in output.lines.items() for line in numbers)
                self._messages[Trace(block, lines)].append(output.message)
                output.lines.clear()

        return traced

    def report(self) -> list[Any]:
        """For `read_traces`. It then starts afresh."""
        report = [(trace.block, list(trace.lines), messages) for trace, messages in self._messages.items()]
        self._messages.clear()
        return report


def read_traces(report: list[Any], first: int) -> dict[int, Trace]:
    """By the message's number in the run, in which the task starts at `first`."""
    traces: dict[int, Trace] = {}
    for block, lines, messages in report:
        trace = Trace(int(block), frozenset((str(file), int(line)) for file, line in lines))
        traces |= dict.fromkeys((first + index for index in messages), trace)
    return traces
