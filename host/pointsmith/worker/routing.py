"""Finds the `process` block that takes a message: by its topic, then by decoding it, then by its schema."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from ujson import loads

from pointsmith.api.decoder import Several
from pointsmith.api.message import Batch, Message
from pointsmith.base.errors import Reject
from pointsmith.reading.decoding import may_have_bare_minus, parse_json
from pointsmith.reading.schemas import failure
from pointsmith.records.output import Output
from pointsmith.registry.loading import resolve
from pointsmith.worker.decoders import Decode, Decoders, UsesState
from pointsmith.worker.plan import STATE_STAGE, Block
from pointsmith.worker.traces import Process, Tracer

Choose = Callable[[Message], Process]
"""Sets the message's `data` and returns the block's `process`, or raises `Untaken`."""


class Untaken(Exception):
    def __init__(self, stage: str, reject: Reject) -> None:
        self.stage = stage
        self.reject = reject


class _FailsSchema(Exception):
    """Wording a failure costs far more than finding it, and is wasted if a later block takes the message."""


def as_reject(error: Exception) -> Reject:
    if isinstance(error, Reject):
        return error
    if isinstance(error, UnicodeEncodeError):
        half = ascii(error.object[error.start : error.end])
        return Reject(f"a text holds {half}, half of a surrogate pair, which cannot be stored. Was it cut short?")
    return Reject(f"{type(error).__name__}: {error}")


class Router:
    def __init__(self, blocks: list[Block], depth: int, decoders: Decoders) -> None:
        self._routes = [_Route(block, depth, decoders.decode_of(block)) for block in blocks]
        self.tracer = Tracer()
        self._choices = lru_cache(maxsize=4096)(self._for_topic)

    def for_batch(self, batch: Batch) -> Choose:
        plain, for_json = self._choices(batch.topic)
        return plain if for_json is None or may_have_bare_minus(b"\n".join(filter(None, batch.payloads))) else for_json

    def start(self) -> dict[Process, Block]:
        """After the processors, which may put a function in the place of `process`. Returns each function's block."""
        for number, route in enumerate(self._routes):
            process = route.block.processor.process
            route.process = self.tracer.around(number, process) if route.block.traced else process
            each = _for_each(process)
            route.process_each = self.tracer.around(number, each) if route.block.traced else each
        return {process: route.block for route in self._routes for process in (route.process, route.process_each)}

    def _for_topic(self, topic: str) -> tuple[Choose, Choose | None]:
        """The second is the same choice made sooner, if there is one block, and ujson can be trusted."""
        routes = [route for route in self._routes if route.block.takes(topic)]

        def choose(message: Message) -> Process:
            failures: tuple[Exception, ...] = ()
            for route in routes:
                try:
                    message.data = data = route.decode(message)
                    if type(data) is Several:
                        message.data = route.checked(message.payload, data)
                        return route.process_each
                    if len(payload := message.payload) > route.surely_shallow:
                        route.check_depth(payload, data)
                    if route.is_valid is None or route.is_valid(data):
                        return route.process
                    failures += (_FailsSchema(data),)
                except MemoryError:
                    raise
                except UsesState:
                    raise Untaken(STATE_STAGE, Reject("the message uses state")) from None
                except Exception as error:
                    failures += (error,)
            raise self._untaken(topic, dict(zip(routes, failures, strict=True)))

        return choose, routes[0].choose_json(choose) if len(routes) == 1 else None

    def _untaken(self, topic: str, failures: "dict[_Route, Exception]") -> Untaken:
        found = [route.explain(failures.get(route), topic) for route in self._routes]
        tried = [each for each in found if each.stage != "topic"] or found
        if len(found) == 1:
            return found[0]
        reasons = "; ".join(f"block {number}: {each.reject.reason}" for number, each in enumerate(found, 1))
        first = tried[0].reject
        reject = Reject(
            f"no process block takes it: {reasons}", pointer=first.pointer, line=first.line, column=first.column
        )
        return Untaken("schema" if any(each.stage == "schema" for each in tried) else tried[0].stage, reject)


def _for_each(process: Process) -> Process:
    def process_each(message: Message, output: Output) -> None:
        """The values arrive a microsecond apart, so that those with no time of their own stay distinct."""
        values, arrival = message.data, message.time
        try:
            for index, message.data in enumerate(values):
                message.time = arrival + index
                process(message, output)
        finally:
            message.time = arrival

    return process_each


class _Route:
    def __init__(self, block: Block, depth: int, decode: Decode) -> None:
        self.block = block
        self.process: Process
        self.process_each: Process
        self._depth = depth
        self.decode = decode
        self._validator = block.schema.validator() if block.schema else None
        self.is_valid = self._validator and self._validator.is_valid
        # JSON takes two bytes for each level.
        self.surely_shallow = 2 * depth if block.reads_json else 0

    def choose_json(self, choose: Choose) -> Choose | None:
        """If it reads plain JSON. A message that it does not take is left to `choose`, which says why."""
        if not isinstance(decoder := self.block.decoder, str) or resolve(decoder) is not parse_json:
            return None
        is_valid, surely_shallow = self.is_valid, self.surely_shallow

        def choose_json(message: Message) -> Process:
            try:
                message.data = data = loads(payload := message.payload)
                if len(payload) > surely_shallow:
                    self.check_depth(payload, data)
                if is_valid is None or is_valid(data):
                    return self.process
            except MemoryError:
                raise
            except Exception:
                pass
            return choose(message)

        return choose_json

    def explain(self, error: Exception | None, topic: str) -> Untaken:
        if error is None:
            return Untaken("topic", Reject(f"the topic {topic!r} is not {' or '.join(map(repr, self.block.topics))}"))
        if isinstance(error, _FailsSchema) and self.block.schema:
            try:
                return Untaken("schema", failure(self._validator, error.args[0], self.block.schema.path.name))
            except (ValueError, TypeError) as unreadable:
                return Untaken("schema", as_reject(unreadable))
        return Untaken("decode", as_reject(error))

    def checked(self, payload: bytes, several: Several) -> list[Any]:
        values = list(several.values)
        for data in values:
            self.check_depth(payload, data)
            if self.is_valid and not self.is_valid(data):
                raise _FailsSchema(data)
        return values

    def check_depth(self, payload: bytes, data: Any) -> None:
        if self.block.reads_json and payload.count(b"{") + payload.count(b"[") <= self._depth:
            return
        level = [data] if isinstance(data, dict | list) else []
        for _ in range(self._depth):
            level = [
                item
                for container in level
                for item in (container.values() if isinstance(container, dict) else container)
                if isinstance(item, (dict, list))
            ]
            if not level:
                return
        raise Reject(f"the message has more than {self._depth} levels of nesting. Raise limits.depth if that is right")
