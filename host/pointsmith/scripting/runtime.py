"""In a worker: runs init once, and the parser for each message from the same starting point."""

import decimal
import gc
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from types import FunctionType
from typing import Any

from pointsmith.api.message import Message
from pointsmith.api.settings import JobContext
from pointsmith.base.errors import PointsmithError, Reject, shorten
from pointsmith.records.output import Output
from pointsmith.scripting import dates
from pointsmith.scripting.app import App
from pointsmith.scripting.failures import explain
from pointsmith.scripting.input import Input
from pointsmith.scripting.program import Program
from pointsmith.scripting.sandbox.namespace import Module, script_builtins
from pointsmith.scripting.sandbox.rules import LINE_COUNTER
from pointsmith.scripting.tokens import JObject, token_for
from pointsmith.scripting.tracking.changes import log
from pointsmith.scripting.values import to_data, unwrap
from pointsmith.scripting.walk.naming import parse_rules
from pointsmith.scripting.writer import UNSET, Ending, fields

MOST_PRINTS = 100
MOST_PRINTED_CHARACTERS = 10_000
_new = object.__new__
_SMALL_MESSAGE = 2048
_SWEEP_BYTES = 4 * 2**20


class Runtime:
    def __init__(
        self,
        program: Program,
        job: JobContext,
        params: Mapping[str, Any],
        lookups: Mapping[str, Mapping[str, Any]],
        modules: Mapping[str, Module],
        output: Output,
    ) -> None:
        self.program, self.output = program, output
        self.input = Input()
        self.app = App(output, self.input, job, params, lookups, program.touches_tokens)
        self.calendar = dates.calendar = dates.Calendar(job.timezone, job.now, self._pick)
        self.prints = self.unswept = 0
        self.topics: dict[str, tuple[Any, ...]] = {}
        """The defaults of each topic that `TopicInitialization` has run for."""

        modules = dict(modules)
        own = {"app": self.app, "input": self.input, "print": self._printer(), LINE_COUNTER: self._count_line}
        builtins = script_builtins(own, modules, stateful=program.stateful)
        self.variables: dict[str, Any] = {"__builtins__": builtins}
        self.namespaces = {"": self.variables}
        try:
            with decimal.localcontext():
                for name, helper in program.helpers.items():
                    exec(helper.code(), names := {"__builtins__": builtins})
                    modules[name], self.namespaces[name] = Module(names), names
                if program.init:
                    exec(program.init.code(), self.variables)
                self.decimal_context = decimal.getcontext().copy()
            if self.app._ending:
                raise self.app._ending
            self.defaults = self._settings()
        except MemoryError:
            raise
        except (Exception, Ending) as error:
            raise PointsmithError(explain(error, program, self.app, starting=True).reason) from None

        self.on_topic = self.app.TopicInitialization
        self.app._on_timer = self.app.TimerProcessor
        self.parser: Callable[[], object] = FunctionType(program.parser.code(), self.variables)
        assigned = program.parser.assigned.union(*(vars(modules[name]) for name in program.parser.star_imports))
        self.has_variables = bool(assigned)
        self.temporary = tuple(assigned - self.variables.keys())
        self.shadowed = {name: self.variables[name] for name in assigned & self.variables.keys()}

    def run(self, message: Message, output: Output) -> None:
        """This is on every message's path, so it sets up `app` and `input` itself, with no calls."""
        app, input = self.app, self.input
        if dates.calendar is not self.calendar:
            dates.calendar = self.calendar
        (
            app.Entity,
            time,
            tags,
            app.NumericStrings,
            paths,
            app.ValueProcessor,
            app.ObjectProcessor,
            app.ArrayProcessor,
            app.PropertyProcessor,
            app.PointName,
            app.TopicInitialization,
        ) = self.topics.get(message.topic, self.defaults) if self.topics else self.defaults
        app._time, app.Tags, app.ExcludePaths = (
            message.time if time is None else time,
            {**tags} if tags else {},
            [*paths],
        )
        app._ending = app._fault = app._group = app._own_params = None
        if len(message.payload) > _SMALL_MESSAGE:
            self._sweep(len(message.payload))
        if type(data := message.data) is dict:
            token = _new(JObject)
            token._data, token._parent, token._key, token._kids = data, None, 0, None
        else:
            token = token_for(data)
        input._message, input._envelope, input.Json = message, None, token
        app._seen_time = UNSET
        app._full_at = len(output.values) + app._most_records
        self.prints = 0
        topic_defaults = None
        try:
            if self.on_topic is not None and message.topic not in self.topics:
                topic_defaults = self._start_topic(self.on_topic, message)
            self.parser()
        except MemoryError:
            raise
        except (Exception, Ending) as error:
            if app._ending is None:
                app._passed_over.clear()
                raise explain(error, self.program, app) from None
        finally:
            if self.has_variables:
                for name in self.temporary:
                    self.variables.pop(name, None)
                if self.shadowed:
                    self.variables.update(self.shadowed)
        if app._ending is not None or app._passed_over:
            self._finish()
        if topic_defaults is not None:  # Not after a reject, which undoes what the topic's function wrote.
            self.topics[message.topic] = topic_defaults
            log.on_undo.append(partial(self.topics.pop, message.topic))  # The host may yet reject it.

    def run_with_decimals(self, message: Message, output: Output) -> None:
        """Each message starts from the precision and rounding that init set."""
        with decimal.localcontext(self.decimal_context):
            self.run(message, output)

    def fire(self, name: str, data: Any, time: int) -> None:
        """Runs the timer's callback in the parser's place, for a message that has only a time."""
        if (on_timer := self.app._on_timer) is None:
            raise Reject("the timer is due, and init no longer sets app.TimerProcessor")

        def call() -> None:
            del self.input.Json
            on_timer(name, data)

        usual, self.parser, self.on_topic = (self.parser, self.on_topic), call, None
        try:
            self.run_with_decimals(Message(time=time), self.output)
        finally:
            self.parser, self.on_topic = usual

    def _pick(self, earlier: datetime, later: datetime) -> datetime:
        message = getattr(self.input, "_message", None)  # Init has none.
        return self.output.by_arrival(message.time)(earlier, later) if message else earlier

    def _sweep(self, size: int) -> None:
        """Tokens form cycles. The collector counts objects and not bytes, so it would let large messages pile up."""
        if self.unswept > _SWEEP_BYTES:
            self.input.Json = self.input._envelope = None
            gc.collect(1)
            self.unswept = 0
        self.unswept += size

    def _finish(self) -> None:
        app, output = self.app, self.output
        passed_over, app._passed_over = app._passed_over, []
        if app._ending is None:
            if app._full_at - len(output.values) == app._most_records:
                for reason, count in Counter(passed_over).items():
                    output.skip(reason, count)
        elif app._ending.reason is None:
            output.discard()
            output.skip("messages skipped by the script")
        else:
            raise explain(app._ending, self.program, app)

    def _start_topic(self, on_topic: Any, message: Message) -> tuple[Any, ...]:
        """What it sets on `app` is the default for that topic's messages."""
        on_topic(message.topic)
        entity, time, *rest = self._settings()
        settings = (entity, self.defaults[1] if time == message.time else time, *rest)
        return self.defaults if settings == self.defaults else settings

    def _settings(self) -> tuple[Any, ...]:
        """What is set on `app`, sharing nothing that a script could change, in the order that `run` reads it."""
        app = self.app
        parse_rules(app.ExcludePaths)
        tags, paths = fields(app.Tags, "app.Tags"), tuple(map(unwrap, app.ExcludePaths or ()))
        return (
            *(to_data(app.Entity), app._time, tags, bool(app.NumericStrings), paths),
            *(app.ValueProcessor, app.ObjectProcessor, app.ArrayProcessor, app.PropertyProcessor, app.PointName),
            app.TopicInitialization,
        )

    def _printer(self) -> Any:
        def print(*values: object, sep: str | None = " ", end: str | None = "\n", flush: bool = False) -> None:
            self.prints += 1
            if self.prints <= MOST_PRINTS:
                text = (" " if sep is None else sep).join(map(str, values)) + (end or "").removesuffix("\n")
                self.output.log(shorten(text, MOST_PRINTED_CHARACTERS))
            elif self.prints == MOST_PRINTS + 1:
                self.output.log(f"(Only the first {MOST_PRINTS} prints of a message are shown.)")

        return print

    def _count_line(self, file: str, line: int) -> None:
        self.output.lines.setdefault(file, set()).add(line)
