"""The messages in an editor: one text, cut into messages as a file's would be."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from pointsmith.api.message import Batch
from pointsmith.api.settings import Limits
from pointsmith.authoring.workbench.folder import with_plain_line_ends
from pointsmith.authoring.workbench.outline import Value, indented, outline
from pointsmith.reading.decoding import parse_json
from pointsmith.reading.framing import Framing, read_batches

MOST_MESSAGES = 500
_ORIGIN = "the editor"


@dataclass(frozen=True)
class Placed:
    """One message, and where it is in the editor's text."""

    batch: Batch
    start: int
    text: str

    def outline(self) -> Value | None:
        return outline(self.text, self.start)


@dataclass(frozen=True)
class Messages:
    text: str = ""
    topic: str = ""
    loaded: tuple[Placed, ...] = ()
    """What was opened, with its key, headers and time. It keeps its exact bytes for as long as it is not edited."""

    @classmethod
    def of(cls, batches: list[Batch]) -> "Messages":
        """From batches of one message each."""
        loaded, text = [], ""
        for batch in batches:
            shown = indented(with_plain_line_ends(batch.payloads[0].decode("utf-8-sig", "backslashreplace")))
            loaded.append(Placed(batch, len(text), shown))
            text += shown
        return cls(text, batches[0].topic if batches else "", tuple(loaded))

    def split(self, framing: Framing, *, reads_json: bool = True) -> list[Placed]:
        """At most one more than `MOST_MESSAGES`."""
        if self.loaded and self.text == "".join(each.text for each in self.loaded):
            if self.topic == self.loaded[0].batch.topic:
                return list(self.loaded)
            return [replace(each, batch=replace(each.batch, topic=self.topic)) for each in self.loaded]
        if not self.text.strip():
            return []
        if not reads_json:
            return [self._placed(0, self.text, 0)]
        if framing.each is not None:  # A whole document was pasted, or else some of its elements.
            whole = Framing(format="document", each=framing.each, keep=framing.keep)
            if not any(batch.faults for batch in self._batches(whole)):
                return list(islice(self._cut(whole), MOST_MESSAGES + 1))
        return list(islice(self._cut(Framing(format="document")), MOST_MESSAGES + 1))

    def tidied(self) -> "Messages":
        """With each message laid out for reading."""
        placed = self.split(Framing())
        if len(placed) > MOST_MESSAGES or not all(each.outline() for each in placed):
            return self
        return replace(self, text="".join(indented(each.text) for each in placed))

    def as_cut_by(self, framing: Framing) -> "Messages":
        """For a job whose source has no `each`."""
        return self if framing.each is None else Messages.of([each.batch for each in self.split(framing)])

    def decoded(self, framing: Framing) -> list[Any]:
        """Those that are JSON, for guessing a schema, script or table from."""
        return [parse_json(each.text.encode(errors="replace")) for each in self.split(framing) if each.outline()]

    def _batches(self, framing: Framing) -> Iterator[Batch]:
        stream = io.BytesIO(self.text.encode(errors="replace"))
        return read_batches(stream, framing, origin=_ORIGIN, name="", limits=Limits())

    def _cut(self, framing: Framing) -> Iterator[Placed]:
        end = 0
        for number, batch in enumerate(batch for whole in self._batches(framing) for batch in one_by_one(whole)):
            if batch.faults:  # The worker says where the rest is broken, as it would of a broker's message.
                yield self._placed(number, self.text[end:], end)
                return
            text = batch.payloads[0].decode(errors="replace")
            start = max(self.text.find(text, end), end)
            yield self._placed(number, text, start, batch.envelope)
            end = start + len(text)

    def _placed(self, number: int, text: str, start: int, envelope: bytes | None = None) -> Placed:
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
        return Placed(batch, start, text)


def one_by_one(batch: Batch) -> Iterator[Batch]:
    for index in range(len(batch)):
        one = slice(index, index + 1)
        yield replace(
            batch,
            faults={0: batch.faults[index]} if index in batch.faults else {},
            **{name: getattr(batch, name)[one] for name in _BY_MESSAGE},
        )


_BY_MESSAGE = ("payloads", "sequences", "places", "times", "keys", "headers")
