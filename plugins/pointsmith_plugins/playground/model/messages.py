"""The messages in an editor: one text, cut into messages as a file's would be."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from pointsmith import Batch, Limits
from pointsmith.kit import parse_json
from pointsmith.library.editing import Framing, read_batches
from pointsmith_plugins.playground.model.files import with_plain_line_ends
from pointsmith_plugins.playground.model.outline import JsonNode, indented, outline

MOST_MESSAGES = 500
_ORIGIN = "the editor"


@dataclass(frozen=True)
class LocatedMessage:
    """One message, and where it is in the editor's text."""

    batch: Batch
    start: int
    text: str

    def outline(self) -> JsonNode | None:
        return outline(self.text, self.start)


@dataclass(frozen=True)
class Messages:
    text: str = ""
    topic: str = ""
    loaded: tuple[LocatedMessage, ...] = ()
    """What was opened, with its key, headers and time. It keeps its exact bytes for as long as it is not edited."""
    until: str = ""
    """A time, or a length of time, for which the clock runs on after the last."""

    @classmethod
    def of(cls, batches: list[Batch]) -> "Messages":
        """From batches of one message each."""
        loaded, text = [], ""
        for batch in batches:
            shown = indented(with_plain_line_ends(batch.payloads[0].decode("utf-8-sig", "backslashreplace")))
            loaded.append(LocatedMessage(batch, len(text), shown))
            text += shown
        return cls(text, batches[0].topic if batches else "", tuple(loaded))

    def split(self, framing: Framing, *, reads_json: bool = True) -> list[LocatedMessage]:
        """At most one more than `MOST_MESSAGES`."""
        if self.loaded and self.text == "".join(each.text for each in self.loaded):
            if self.topic == self.loaded[0].batch.topic:
                return list(self.loaded)
            return [replace(each, batch=replace(each.batch, topic=self.topic)) for each in self.loaded]
        if not self.text.strip():
            return []
        if not reads_json:
            return [self._located(0, self.text, 0)]
        if framing.each is not None:  # A whole document was pasted, or else some of its elements.
            whole = Framing(format="document", each=framing.each, keep=framing.keep)
            if not any(batch.faults for batch in self._batches(whole)):
                return list(islice(self._cut(whole), MOST_MESSAGES + 1))
        return list(islice(self._cut(Framing(format="document")), MOST_MESSAGES + 1))

    def tidied(self) -> "Messages":
        """With each message laid out for reading."""
        located = self.split(Framing())
        if len(located) > MOST_MESSAGES or not all(each.outline() for each in located):
            return self
        return replace(self, text="".join(indented(each.text) for each in located))

    def as_cut_by(self, framing: Framing) -> "Messages":
        """For a job whose source has no `each`."""
        return self if framing.each is None else Messages.of([each.batch for each in self.split(framing)])

    def decoded(self, framing: Framing) -> list[Any]:
        """Those that are JSON, for guessing a schema, script or table from."""
        return [parse_json(each.text.encode(errors="replace")) for each in self.split(framing) if each.outline()]

    def _batches(self, framing: Framing) -> Iterator[Batch]:
        stream = io.BytesIO(self.text.encode(errors="replace"))
        return read_batches(stream, framing, origin=_ORIGIN, name="", limits=Limits())

    def _cut(self, framing: Framing) -> Iterator[LocatedMessage]:
        end = 0
        messages = ((batch, index) for batch in self._batches(framing) for index in range(len(batch)))
        for number, (batch, index) in enumerate(messages):
            if index in batch.faults:  # The worker says where the rest is broken, as it would of a broker's message.
                yield self._located(number, self.text[end:], end)
                return
            text = batch.payloads[index].decode(errors="replace")
            start = max(self.text.find(text, end), end)
            yield self._located(number, text, start, batch.envelope)
            end = start + len(text)

    def _located(self, number: int, text: str, start: int, envelope: bytes | None = None) -> LocatedMessage:
        arrived = self.loaded[min(number, len(self.loaded) - 1)].batch if self.loaded else None
        batch = replace(
            arrived or Batch(payloads=[], origin=_ORIGIN),
            payloads=[text.encode(errors="replace")],
            topic=self.topic,
            envelope=envelope or (arrived and arrived.envelope) or None,
            faults={},
            sequences=[number],
            unit="line",
            places=[self.text.count("\n", 0, start) + 1],
        )
        return LocatedMessage(batch, start, text)
