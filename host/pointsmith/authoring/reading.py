"""Reads a file of messages that has no job yet."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pointsmith.api.settings import Limits
from pointsmith.base.errors import JobError, Reject
from pointsmith.journal.rejects import Rejected
from pointsmith.reading.decoding import parse_json
from pointsmith.reading.framing import Framing, read_file
from pointsmith.reading.settings_file import Document


@dataclass(frozen=True)
class Decoded:
    payload: bytes
    data: Any = None
    problem: str = ""
    """Where it is, and why it cannot be read."""


def framing_of(**options: str | None) -> Framing:
    """From a command's options."""
    given = {name: value for name, value in options.items() if value is not None}
    try:
        return Document(Path(), given).validate(Framing, given, ())
    except JobError as error:
        raise JobError("--" + str(error).removeprefix(".: ")) from None


def read_messages(file: Path, framing: Framing) -> Iterator[Decoded]:
    for batch in read_file(file, framing, limits=Limits()):
        for index, payload in enumerate(batch.payloads):
            try:
                if index in batch.faults:
                    raise Reject(batch.faults[index].replace("the source's `encoding:`", "--encoding"))
                message = Decoded(payload, decode_json(payload))
            except Reject as error:
                message = Decoded(payload, problem=f"{Rejected.place(batch, index)}: {error.reason}")
            yield message


def decode_json(payload: bytes) -> Any:
    """Raises `Reject` for what a job with the default limits would."""
    data = parse_json(payload)
    level, depth = [data], 0
    while level := [each for each in level if isinstance(each, dict | list)]:
        if (depth := depth + 1) > Limits.depth:
            raise Reject(f"the message has more than {Limits.depth} levels of nesting")
        level = [item for each in level for item in (each.values() if isinstance(each, dict) else each)]
    return data
