"""Drafts blocks for the messages that a decoder recognises, such as Sparkplug's or those of a schema registry."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pointsmith.api.decoder import Decoder
from pointsmith.api.message import Batch, Message
from pointsmith.base.errors import JobError
from pointsmith.registry.loading import registry

_START_BYTES = 4096
SCRIPT = "# `pointsmith try` shows each sample decoded. This stores every value of it.\napp.ProcessJson()\n"


@dataclass
class Recognised:
    name: str
    """The decoder's."""
    settings: Mapping[str, Any]
    messages: list[Batch]

    @property
    def topics(self) -> list[str]:
        """Topics with levels share a filter, since more devices will come."""
        topics = (message.topic for message in self.messages)
        return list(dict.fromkeys(f"{topic.partition('/')[0]}/#" if "/" in topic else topic for topic in topics))

    @property
    def needs_script(self) -> bool:
        return self.name not in registry().names("processors")


def find_formats(messages: Sequence[Batch]) -> tuple[list[Recognised], list[Batch]]:
    """Those that are recognised, and the rest. A topic goes to the decoder that knows most of its messages."""
    decoders = dict(_decoders())
    by_topic: dict[str, list[tuple[str, Mapping[str, Any]] | None]] = defaultdict(list)
    for batch in messages:
        headers = batch.headers[0] if batch.headers else None
        message = Message(payload=batch.payloads[0], topic=batch.topic, headers=headers)
        answers = ((name, decoder.recognise(message)) for name, decoder in decoders.items())
        by_topic[batch.topic].append(next(((name, each) for name, each in answers if each is not None), None))
    chosen = {topic: max(answers[:100], key=answers[:100].count) for topic, answers in by_topic.items()}
    found: dict[str, Recognised] = {}
    for batch in messages:
        if answer := chosen[batch.topic]:
            found.setdefault(answer[0], Recognised(*answer, [])).messages.append(batch)
    return list(found.values()), [batch for batch in messages if not chosen[batch.topic]]


def has_own_format(file: Path) -> bool:
    """Whether a decoder knows it by its first bytes, and needs no settings for it."""
    with file.open("rb") as stream:
        start = Message(payload=stream.read(_START_BYTES))
    return any(decoder.recognise(start) == {} for _, decoder in _decoders())


def _decoders() -> Iterator[tuple[str, type[Decoder[Any]]]]:
    for name in registry().names("decoders"):
        with suppress(JobError):  # A broken plugin stops only the jobs that need it.
            if isinstance(found := registry().get("decoders", name), type) and issubclass(found, Decoder):
                yield name, found
