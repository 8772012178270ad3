"""`app`: what a script acts through. Scripts can name no attribute with an underscore, so those are the host's."""

from collections.abc import Callable, Mapping
from datetime import timedelta
from functools import reduce
from typing import Any, NoReturn

from pointsmith.api.setting_types import parse_duration
from pointsmith.api.settings import JobContext
from pointsmith.base.errors import did_you_mean, shorten
from pointsmith.base.exact_json import as_text
from pointsmith.records.output import Output
from pointsmith.records.shapes.flattener import Flattener, Irregular, Node
from pointsmith.records.shapes.readers import rules_below
from pointsmith.scripting.input import Input
from pointsmith.scripting.lookups import lookup_key
from pointsmith.scripting.tokens import JArray, JObject, JProperty, JToken, JValue, token_for
from pointsmith.scripting.values import to_data, unwrap
from pointsmith.scripting.walk.naming import parse_rules, point_name
from pointsmith.scripting.walk.visitor import EXCLUDED, Visitor
from pointsmith.scripting.writer import Writer

CALLBACKS = ("ValueProcessor", "ObjectProcessor", "ArrayProcessor", "PropertyProcessor", "PointName")


class App(Writer):
    """Walks the message and writes records. What a parser sets here lasts for one message."""

    __slots__ = (
        *CALLBACKS,
        *("ExcludePaths", "TimerProcessor", "TopicInitialization", "_on_timer", "_passed_over"),
        *("_fault", "_flattener", "_input", "_lookups", "_own_params", "_params", "_touches_tokens", "_visitor"),
    )

    ExcludePaths: list[str]
    """JSON Pointers from the message's root that `ProcessJson` skips. A segment `*` matches any key or index."""
    ValueProcessor: Callable[[str, Any], object] | None
    """Called with the name and plain value of every scalar, in place of `WritePoint`."""
    ObjectProcessor: Callable[[str, JObject], object] | None
    """Called with each object's name and token. Returning False skips what is inside."""
    ArrayProcessor: Callable[[str, JArray], object] | None
    """Called with each array's name and token. Returning False skips what is inside."""
    PropertyProcessor: Callable[[str, JProperty], object] | None
    """Called with each field's full name and its JProperty. Returning False skips the field."""
    PointName: Callable[[str, Any], str]
    """Names a child from its parent's name and its key or index. The default gives `a.b[0].c`."""
    TopicInitialization: Callable[[str], object] | None
    """If init.py sets it, called with the topic before each topic's first message."""
    TimerProcessor: Callable[[str, Any], object] | None
    """init.py sets it, to be called with the name and data of each timer that is due."""

    def __init__(
        self,
        output: Output,
        input: Input,
        job: JobContext,
        params: Mapping[str, Any],
        lookups: Mapping[str, Mapping[str, Any]],
        touches_tokens: bool,
    ) -> None:
        super().__init__(output, job.limits.records, job.columns)
        self._input, self._params, self._lookups, self._touches_tokens = input, params, lookups, touches_tokens
        self._flattener = Flattener(point_name, job.limits.records)
        self._own_params: dict[str, Any] | None = None
        self._visitor: Visitor | None = None
        self._passed_over: list[str] = []
        """Why the walks of this message left parts out, in case it gives no records."""
        self._fault: tuple[BaseException, str] | None = None
        """The last error that left a walk, and the pointer of what was being visited."""
        self.Entity, self.Tags, self.NumericStrings, self.ExcludePaths = job.name, {}, False, []
        self.ValueProcessor = self.ObjectProcessor = self.ArrayProcessor = self.PropertyProcessor = None
        self.PointName, self.TopicInitialization, self.TimerProcessor = point_name, None, None
        self._on_timer: Callable[[str, Any], object] | None = None
        """The `TimerProcessor` that init left."""

    @property
    def Token(self) -> Any:
        """Inside a callback, the token being visited; else None."""
        return self._visitor and self._visitor.token

    @property
    def State(self) -> dict[str, Any]:
        """JSON values that last across messages and restarts, committed with the records."""
        return self._output.state

    @State.setter
    def State(self, values: Mapping[str, Any]) -> None:
        if values is self._output.state:  # As after `app.State |= ...`
            return
        replacement = dict(values if isinstance(values, dict) else to_data(values))
        self._output.state.clear()
        self._output.state.update(replacement)

    @property
    def Params(self) -> dict[str, Any]:
        """The job file's `params`."""
        if self._own_params is None:
            self._own_params = to_data(self._params)
        return self._own_params

    def Lookup(self, table: str, key: Any, default: Any = None) -> Any:
        """The entry for `key` in one of the job file's `lookups`, or `default`. The number 7 finds the key "7"."""
        if table not in self._lookups:
            hint = did_you_mean(str(table), self._lookups) or " Name its file under `lookups:` in the job file."
            raise ValueError(f"there is no lookup table {table!r}.{hint}")
        entries, text = self._lookups[table], lookup_key(unwrap(key))
        return to_data(entries[text]) if text is not None and text in entries else default

    def SetTimer(self, name: str | int | JValue, after: float | str | timedelta | JValue, data: Any = None) -> None:
        """Sets or moves a timer, for `after` seconds, or such as "5m", from `input.Time`. `data` is a JSON value."""
        if self._full_at < 0:
            raise ValueError("a timer counts from a message's arrival, so set it in the parser or in a callback")
        if not callable(self._on_timer):
            raise ValueError(
                "nothing would run when the timer is due. In init.py, set app.TimerProcessor to a function"
            )
        seconds: Any = after.total_seconds() if isinstance(after, timedelta) else parse_duration(unwrap(after))
        self._output.set_timer(unwrap(name), seconds, data if data is None else to_data(data))

    def CancelTimer(self, name: str | int | JValue) -> None:
        """Removes a timer, if it is set."""
        self._output.cancel_timer(unwrap(name))

    def Reject(self, reason: object) -> NoReturn:
        """Ends the message as a reject, with no records and no change of state."""
        self._end(shorten(str(reason), 1000))

    def Skip(self) -> NoReturn:
        """Ends the message with no records. Changes of state stand."""
        self._end(None)

    def ProcessJson(self, token: Any = None, prefix: str = "") -> None:
        """Walks the message, or a part of it, depth first. Names start at that token, after `prefix`."""
        flattener = self._flattener
        if token is None and self.ExcludePaths == flattener.last_paths and prefix is flattener.last_prefix:
            token, node = self._input.Json, flattener.last_root
        else:
            token, node = self._start(token, prefix)

        on_value = self.ValueProcessor
        if (
            self.ObjectProcessor is not None
            or self.ArrayProcessor is not None
            or self.PropertyProcessor is not None
            or self.PointName is not point_name
            or (on_value is not None and (self._touches_tokens or not callable(on_value)))
            or (type(token) is not JObject and type(token) is not JArray)
        ):
            return self._visit(token, node)
        names, read = node.last_shape.names, node.last_shape.read
        if (values := read(token._data)) is None:  # `flatten` tries that too, but a call costs as much.
            try:
                names, values = flattener.flatten(token._data, node)
            except Irregular:
                return self._visit(token, node)
        if not names:  # Only the plain walk notes why.
            return self._visit(token, node)
        if on_value is None:
            return self._write_points(names, values)
        try:
            for name, value in zip(names, values):  # noqa: B905 (`strict` costs more than a value does)
                on_value(name, value)
        except BaseException as error:
            self._blame(error, _find(token, node, name))
            raise
        return None

    def _start(self, part: Any, prefix: Any) -> tuple[JToken, Node]:
        """The token that a walk starts at, with its name and the exclusions that apply below it."""
        message: Any = self._input.Json if part is None else getattr(self._input, "Json", None)  # A timer has none.
        name, rules = as_text(unwrap(prefix), "a prefix"), parse_rules(self.ExcludePaths)
        if part is None:
            return message, self._flattener.message_root(name, rules, [*map(unwrap, self.ExcludePaths or ())])
        token = part if isinstance(part, JToken) else token_for(to_data(part))
        if type(token) is JProperty:
            name = self._namer()(name, token.Name)
        # A message that is bare text has no paths of its own: they are those of what the script parsed from it.
        applies = rules and (token.Root is message or type(message) is JValue)
        return token, self._flattener.root(name, reduce(rules_below, token._steps(), rules) if applies else ())

    def _namer(self) -> Callable[[str, Any], str]:
        return point_name if self.PointName is None else self.PointName

    def _visit(self, token: JToken, start: Node) -> None:
        if () in start.rules:
            self._passed_over.append(EXCLUDED)
            return
        for name in CALLBACKS:
            if not callable(callback := getattr(self, name)) and callback is not None:
                raise TypeError(f"app.{name} must be a function, not {shorten(repr(callback))}")
        containers = self.ObjectProcessor, self.ArrayProcessor, self.PropertyProcessor
        visitor = Visitor(self.ValueProcessor or self.WritePoint, *containers, self._namer())
        outer, self._visitor = self._visitor, visitor
        try:
            visitor.visit(token, start.name, start.rules)
        except BaseException as error:
            self._blame(error, visitor.token)
            raise
        finally:
            self._visitor = outer
        self._passed_over += visitor.passed_over

    def _blame(self, error: BaseException, token: JToken | None) -> None:
        if token is not None and (self._fault is None or self._fault[0] is not error):
            self._fault = error, token.Pointer


def _find(token: JToken, start: Node, wanted: str) -> JToken | None:
    """The scalar that has this default name."""
    found: dict[str, JToken] = {}
    visitor: Visitor = Visitor(lambda name, _: found.setdefault(name, visitor.token))
    visitor.visit(token, start.name, start.rules)
    return found.get(wanted)


app: App = object.__new__(App)
"""Walks the message and writes records. It works only in a script that Pointsmith runs."""
