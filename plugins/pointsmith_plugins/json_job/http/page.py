"""A downloaded body, as messages and as values to page or resume by."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

from pointsmith import Batch, Limits
from pointsmith.reading.framing import Framing, read_batches, steps


@dataclass(kw_only=True)
class Page:
    body: BinaryIO
    origin: str
    """The URL, without secrets."""
    name: str
    """A file name, whose extension gives the default format."""
    framing: Framing
    limits: Limits
    has_since: bool = False
    """Whether it has a value at `since.field`."""

    def batches(
        self, reads_json: bool = True, reads_bytes: bool = False, framing: Framing | None = None
    ) -> Iterator[Batch]:
        self.body.seek(0)
        return read_batches(
            self.body,
            framing or self.framing,
            origin=self.origin,
            name=self.name,
            limits=self.limits,
            reads_json=reads_json,
            reads_bytes=reads_bytes,
        )

    def values_at(self, pointer: str, *, skip_broken: bool = False) -> Iterator[Any]:
        """What each of its documents holds there. A step `*` stands for every element or member.

        Raises ValueError for a document that is not JSON, unless told to skip it.
        """
        path, each = steps(pointer), self.framing.each
        elements = () if each is None else (*steps(each), "*")
        if elements and path[: len(elements)] == elements:
            # These are the messages, so a response of any size can be searched.
            path, framing = path[len(elements) :], self.framing.model_copy(update={"keep": ()})
        else:
            framing = self.framing.model_copy(update={"each": None, "keep": ()})
        for batch in self.batches(framing=framing):
            for index, payload in enumerate(batch.payloads):
                try:
                    if index in batch.faults:
                        raise ValueError(batch.faults[index])
                    document = json.loads(payload)
                except (ValueError, RecursionError) as error:
                    if skip_broken:
                        continue
                    raise ValueError(f"cannot look up {pointer or 'the root'} in it: {error}") from None
                yield from _resolve(document, path)


def _resolve(value: Any, path: tuple[str, ...]) -> Iterator[Any]:
    if not path:
        yield value
    elif path[0] == "*" and isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _resolve(part, path[1:])
    elif isinstance(value, dict | list):
        with suppress(LookupError, ValueError):
            yield from _resolve(value[path[0]] if isinstance(value, dict) else value[int(path[0])], path[1:])
