"""What the host sends a worker at its start."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pointsmith.api.processor import Processor
from pointsmith.api.settings import JobContext
from pointsmith.reading.schemas import Schema

STATE_STAGE, TIMER_STAGE = "state", "timer"

_WILDCARDS = {"/#": "(?:/.*)?", "#": ".*", "+": "[^/]*", "*": ".*"}


@dataclass
class Block:
    """One `process` block."""

    processor: Processor[Any]
    topics: list[str]
    decode: str
    decoder: object
    """For `registry.resolve`."""
    reads_json: bool
    schema: Schema | None
    traced: bool = False
    """Whether the worker reports which messages it took, and the lines that each ran."""

    @property
    def files(self) -> list[Path]:
        return [*self.processor.files, *(self.schema.files if self.schema else ())]

    def takes(self, topic: str) -> bool:
        return not self.topics or topic_matches(topic, self.topics)


def topic_matches(topic: str, patterns: Iterable[str]) -> bool:
    return any(re.fullmatch(_pattern(wanted), topic, re.DOTALL) for wanted in patterns)


def _pattern(topic: str) -> str:
    return "".join(_WILDCARDS.get(part) or re.escape(part) for part in re.split(r"(/#$|^#$|[+*])", topic))


@dataclass
class WorkerPlan:
    blocks: list[Block]
    job: JobContext
    stateful: bool
    reads_points: bool
    window: tuple[int, int]
    """The earliest and latest valid time."""
    around: tuple[int, int] | None
    """How far a valid time may be before and after its message's arrival."""
    report_seconds: float = math.inf
    """A worker reports a task as far as it got after this long, so that a slow script delays no commit."""
    replay: bool = False
    """Whether the state is later than the messages. One that reads or changes it is then rejected at `STATE_STAGE`."""
    in_the_past: bool = False
    """Whether the job's clock shows each message's arrival, as it about did when the message first ran."""
