"""The plain walk: token by token, with every callback. It defines what the quicker walks must equal."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pointsmith.base.errors import shorten
from pointsmith.records.shapes.readers import Rules, rules_below
from pointsmith.scripting.tokens import JArray, JObject, JProperty, JToken
from pointsmith.scripting.values import unwrap
from pointsmith.scripting.walk.naming import point_name

Callback = Callable[[str, Any], object]

EXCLUDED = "parts that app.ExcludePaths excludes"
PRUNED = "parts for which a callback returned False"


@dataclass(slots=True)
class Visitor:
    on_value: Callback
    on_object: Callback | None = None
    on_array: Callback | None = None
    on_property: Callback | None = None
    name_of: Callable[[str, Any], str] = point_name
    token: Any = None
    """The token being visited. After an error, the one at fault."""
    passed_over: list[str] = field(default_factory=list)
    """A reason for each part that was left out."""

    def visit(self, token: JToken, name: str, rules: Rules) -> None:
        """A callback may change the document: a container's children are listed after its callback returns."""
        self.token = token
        if type(token) is JObject:
            if self._enters(self.on_object, name, token):
                self._visit_children(token, name, rules)
        elif type(token) is JArray:
            if self._enters(self.on_array, name, token):
                self._visit_children(token, name, rules)
        elif type(token) is JProperty:
            if self._enters(self.on_property, name, token):
                self.visit(token._content(), name, rules)
        else:
            self.on_value(name, token._data)

    def _enters(self, callback: Callback | None, name: str, token: JToken) -> bool:
        if callback is not None and callback(name, token) is False:
            self.passed_over.append(PRUNED)
            return False
        return True

    def _visit_children(self, parent: JToken, name: str, rules: Rules) -> None:
        for index, child in enumerate(parent.Children()):
            key = child._key if type(child) is JProperty else index
            below = rules_below(rules, key)
            if () in below:
                self.passed_over.append(EXCLUDED)
            elif child._parent is parent:
                self.token = child
                child_name = self.name_of(name, key)
                self.visit(child, child_name if type(child_name) is str else _name(child_name), below)


def _name(returned: object) -> str:
    name = unwrap(returned)
    if type(name) not in (str, int):
        raise TypeError(f"app.PointName must return text, not {shorten(repr(name))}")
    return str(name)
