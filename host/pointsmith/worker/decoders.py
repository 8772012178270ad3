"""A worker's side of the decoders: their state, what they ask of the host, and what they made of a payload."""

import json
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import suppress
from itertools import islice
from typing import Any

from pointsmith.api.decoder import Decoder, Several
from pointsmith.api.message import Message
from pointsmith.base.errors import Reject
from pointsmith.base.exact_json import to_json
from pointsmith.records.output import Output
from pointsmith.registry.loading import resolve
from pointsmith.worker.plan import Block, WorkerPlan
from pointsmith.worker.wire import DECODER_STATE, SavedState, StateChanges

Decode = Callable[[Message], Any]
Ask = Callable[[str, str], Mapping[str, str]]
"""Has the host fetch a decoder's key. The answer has `text`, or else `reject`."""

_LONGEST_SHOWN, _MOST_VALUES_SHOWN = 2**16, 20
_SHOWN_AS_THEY_ARE = ("text", "bytes")


class UsesState(Exception):
    """In a replay, the state is later than the message."""


class Decoders:
    def __init__(self, plan: WorkerPlan, saved: SavedState, output: Output, ask: Ask) -> None:
        self._plan, self._output, self._ask = plan, output, ask
        self._saved = saved.get(DECODER_STATE, {})
        self._states: dict[str, _State] = {}
        self._built: dict[str, Decode] = {}
        self._replies: list[tuple[str, str]] = []
        self._shown: dict[int, str] = {}
        self._latest: dict[str, tuple[int, Any, Exception | None]] = {}
        self.shows = False
        """Whether to report what binary payloads were decoded to."""

    def decode_of(self, block: Block) -> Decode:
        if block.decoder_name not in self._built:
            decode = self._from_class(block) if isinstance(block.decoder, Decoder) else _from_function(block)
            is_readable = block.reads_json or block.decode in _SHOWN_AS_THEY_ARE
            self._built[block.decoder_name] = decode if is_readable else self._showing(decode)
        return self._built[block.decoder_name]

    def save(self) -> StateChanges:
        changes = {key: text for state in self._states.values() for key, text in state.save()}
        return {DECODER_STATE: changes} if changes else {}

    def report(self) -> dict[str, Any]:
        """At the end of a task."""
        report = {"replies": self._replies.copy(), "decoded": list(self._shown.items())}
        for collected in self._replies, self._shown, self._latest:
            collected.clear()
        return report

    def _from_class(self, block: Block) -> Decode:
        decoder, name, limits = block.decoder, block.decoder_name, self._plan.job.limits
        assert isinstance(decoder, Decoder)
        decoder.load()
        self._states[name] = _State(f"{name} ", self._saved, limits.state_size or limits.memory // 8)
        decoding = _Decoding(name, self._states[name], self._output, self._ask, self._replies)
        if not decoder.stateful:
            return lambda message: decoder.decode(message, decoding)

        def decode_once(message: Message) -> Any:
            """Several blocks may try a message, and the state must see it once."""
            if self._plan.replay:
                raise UsesState
            index, data, failure = self._latest.get(name, (-1, None, None))
            if index != self._output.message:
                try:
                    data, failure = decoder.decode(message, decoding), None
                    data = Several(list(data.values)) if type(data) is Several else data
                except Exception as error:
                    data, failure = None, error
                self._latest[name] = self._output.message, data, failure
            if failure:
                raise failure
            return data

        return decode_once

    def _showing(self, decode: Decode) -> Decode:
        def decode_and_show(message: Message) -> Any:
            data = decode(message)
            if self.shows:
                values = list(data.values) if type(data) is Several else [data]
                data = Several(values) if type(data) is Several else data
                with suppress(TypeError, ValueError, OverflowError, RecursionError):  # Not every value is JSON.
                    text = "\n".join(map(to_json, islice(values, _MOST_VALUES_SHOWN)))
                    self._shown[self._output.message] = text[:_LONGEST_SHOWN]
            return data

        return decode_and_show


def _from_function(block: Block) -> Decode:
    function = resolve(block.decoder)
    return lambda message: function(message.payload)


class _Decoding:
    def __init__(self, name: str, state: "_State", output: Output, ask: Ask, replies: list[tuple[str, str]]) -> None:
        self._name, self._ask, self._replies = name, ask, replies
        self.state = state
        self._output = output

    def fetched(self, key: str) -> str:
        answer = self._ask(self._name, key)
        if "reject" in answer:
            raise Reject(answer["reject"])
        return answer["text"]

    def skip(self, reason: str, count: int = 1) -> None:
        self._output.skip(reason, count)

    def reply(self, topic: str, payload: bytes) -> None:
        self._replies.append((topic, b64encode(payload).decode()))


class _State(MutableMapping[str, Any]):
    """A value is parsed once, and written out once for a task however often it is assigned."""

    def __init__(self, prefix: str, saved: Mapping[str, str], most_bytes: int) -> None:
        self._prefix, self._most_bytes = prefix, most_bytes
        texts = {key.removeprefix(prefix): text for key, text in saved.items() if key.startswith(prefix)}
        self._values = {key: json.loads(text) for key, text in texts.items()}
        self._sizes = {key: len(key) + len(text) for key, text in texts.items()}
        self._size = sum(self._sizes.values())
        self._changed: set[str] = set()

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __setitem__(self, key: str, value: Any) -> None:
        if self._size > self._most_bytes and key not in self._values:
            limit = f"limits.state_size ({self._most_bytes / 2**20:,.4g} MiB)"
            raise Reject(f"the decoder's state has grown past {limit}. Raise that limit and limits.memory")
        self._values[key] = value
        self._changed.add(key)

    def __delitem__(self, key: str) -> None:
        del self._values[key]
        self._changed.add(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def save(self) -> Iterator[tuple[str, str | None]]:
        for key in sorted(self._changed):
            self._size -= self._sizes.pop(key, 0)
            text = json.dumps(self._values[key], separators=(",", ":")) if key in self._values else None
            if text is not None:
                self._sizes[key] = len(key) + len(text)
                self._size += self._sizes[key]
            yield self._prefix + key, text
        self._changed.clear()
