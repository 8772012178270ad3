"""What the host sends a worker at its start."""

import math
import re
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pointsmith.api.decoder import Decoder, Presence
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
    """A `Decoder`, or a function for `registry.resolve`."""
    reads_json: bool
    schema: Schema | None
    traced: bool = False
    """Whether the worker reports which messages it took, and the lines that each ran."""
    decoder_name: str = ""
    """Blocks with equal settings share a decoder, and this name. Its state is saved under it."""

    @property
    def files(self) -> list[Path]:
        own = self.decoder.files if isinstance(self.decoder, Decoder) else ()
        return [*self.processor.files, *own, *(self.schema.files if self.schema else ())]

    @property
    def stateful(self) -> bool:
        return self.processor.stateful or (isinstance(self.decoder, Decoder) and self.decoder.stateful)

    @property
    def presence(self) -> Presence | None:
        return self.decoder.presence if isinstance(self.decoder, Decoder) else None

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

    @property
    def decoders(self) -> dict[str, Decoder[Any]]:
        return {block.decoder_name: block.decoder for block in self.blocks if isinstance(block.decoder, Decoder)}

    def for_worker(self) -> "WorkerPlan":
        """Without the decoders' `host_settings`."""
        decoders = {name: copy(decoder) for name, decoder in self.decoders.items()}
        for decoder in decoders.values():
            decoder.settings = decoder.settings.model_copy(update=dict.fromkeys(decoder.host_settings))
        blocks = [replace(block, decoder=decoders.get(block.decoder_name, block.decoder)) for block in self.blocks]
        return replace(self, blocks=blocks)
