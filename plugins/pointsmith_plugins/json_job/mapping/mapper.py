"""Applies one mapping to a message."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from pointsmith import JobContext, Message, Output, Reject
from pointsmith.kit import JsonPath, ShapeCache, as_text, to_micros
from pointsmith.kit.placeholders import to_number, value_at
from pointsmith_plugins.json_job.mapping.editing import Editor
from pointsmith_plugins.json_job.mapping.json_path import Match
from pointsmith_plugins.json_job.mapping.plans import FieldUses, Places, Planner
from pointsmith_plugins.json_job.mapping.references import Choice, RecordScope, Reference
from pointsmith_plugins.json_job.mapping.settings import Rules
from pointsmith_plugins.json_job.mapping.timing import Timing

_MOST_ENTITIES = 10_000
_LONGEST_KEPT_ENTITY = 200
_SPACE = re.compile(r"\s")
_BOOLEANS = "false", "true"
_NO_TAGS: dict[str, str] = {}


class Mapper:
    def __init__(
        self, rules: Rules, job: JobContext, lists: Mapping[str, Sequence[str]], replacements: Mapping[str, str]
    ) -> None:
        self.rules, self._job, self._replacements = rules, job, replacements
        self._scope = RecordScope(now=0, zone=rules.time_zone or job.timezone, lists=lists)
        self._takes_root = rules.json_path.text == "$"
        self._needs_message = bool(rules.minimum_time) or any(
            template.uses or template is not rules.json_path.template for template in rules.templates()
        )
        self._editor = Editor(rules) if rules.renamed_fields or rules.field_expressions else None
        self._shapes = ShapeCache(Planner(rules).plan, rules.depth)
        self._timing = Timing(rules, self._scope.zone)
        self._entity = self._choice("entity_field", "default_entity")
        if rules.entity_expression:
            self._entity = Choice("", None, "", rules.entity_expression)
        self._entities: dict[str | None, str] = {}
        self._custom_tags = list(rules.custom_tags.items())
        self._metric = None
        if rules.writes_series() and rules.metric_name_field and rules.metric_value_field:
            self._metric = rules.metric_name_field, rules.metric_value_field
        self._property_type = self._choice("property_type_field", "property_default_type")
        self._writes_messages = rules.writes_messages()
        self._message_text = self._choice("message_field", "message_default")
        self._message_tags = {
            tag: self._choice(f"message_{tag}_field", f"message_default_{tag}") for tag in ("type", "source")
        }
        self._minimum: int | None = None
        self._unsearched: Sequence[Match] = ()
        self._literal = True
        self._properties: list[tuple[str, str, int, dict[str, Any], dict[str, Any]]] = []
        self._events: list[tuple[str, int, str, dict[str, Any]]] = []

    def _choice(self, field: str, default: str) -> Choice:
        return Choice(field, getattr(self.rules, field), default, getattr(self.rules, default))

    def apply(self, message: Message, output: Output) -> bool:
        """Writes all series, then all properties, then all messages. False if the JSON Path finds no object."""
        scope, root = self._scope, message.data
        if self._needs_message:
            self._enter(message)
        if self._takes_root and type(root) is dict:
            records: Sequence[Match] = (((), root),)
        elif (selected := self._select(root)) is None:
            return False
        else:
            records = selected
        self._unsearched = records
        try:
            for scope.path, scope.record in records:
                self._convert(scope, message.time, output)
            if self._properties or self._events:
                self._write_held(output)
        except ValueError as error:
            pointer = "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in scope.path)
            raise Reject(str(error), pointer=pointer or None) from None
        finally:
            if self._properties or self._events:
                self._properties, self._events = [], []
        return True

    def why_not(self, message: Message) -> str:
        """Says what the JSON Path found in place of objects."""
        path = self.rules.json_path
        matches = path.find(message.data, self._scope)[0]
        return f"{path.filled_in(self._scope)} matches {'values but no object' if matches else 'nothing'}"

    def _enter(self, message: Message) -> None:
        scope, item = self._scope, message.params.get("item")
        scope.now, scope.origin = self._job.now(), message.origin
        scope.root, scope.envelope = message.data, message.envelope
        scope.item = None if item is None else as_text(item, "the item")
        scope.item_columns = message.params.get("item_columns", ())
        scope.item_separator = message.params.get("item_separator", ",")
        if self.rules.minimum_time:
            self._minimum = to_micros(self.rules.minimum_time.at(scope.now, scope.zone))

    def _select(self, root: Any) -> list[Match] | None:
        try:
            matches, met_empty = self.rules.json_path.find(root, self._scope)
        except ValueError as error:
            raise Reject(f"in json_path, {error}") from None
        # By path, because `..` and unions can reach one object twice.
        objects = {path: node for match in matches for path, node in JsonPath.elements(*match) if type(node) is dict}
        if objects or (all(node == [] for _, node in matches) if matches else met_empty):
            return list(objects.items())
        return None

    def _convert(self, scope: RecordScope, arrival: int, output: Output) -> None:
        if self._editor:
            self._editor.edit(scope)
        time = self._timing.of(scope, arrival, output)
        if self._minimum is not None and time < self._minimum:
            output.skip("objects before minimum_time")
            return
        name = self._entity.text(scope)
        entity = self._entities.get(name) or self._entity_named(name)
        plan, values = self._shapes.read(scope.record)
        custom = _NO_TAGS
        if self._custom_tags:
            custom = {tag: text for tag, template in self._custom_tags if (text := template.render(scope))}

        names, points = plan.names, plan.pick(values)
        if plan.to_spell:
            points = list(points)
            for index in plan.to_spell:
                value = points[index]
                points[index] = _BOOLEANS[value] if type(value) is bool else as_text(value, "an annotation")
        if self._metric:
            names, points = self._with_metric(names, points, *self._metric)
        if names:
            output.points(entity, time, names, points, tags=_named(plan.tags, values) | custom if plan.tags else custom)
        if plan.property_values or self._writes_messages:
            self._hold(plan, values, entity, time, custom)
        elif not names:
            output.skip("objects with no field to write")

    def _entity_named(self, name: str | None) -> str:
        text = self._job.name if name is None else self._replacements.get(name, name).strip()
        if not text:
            raise ValueError("the entity is empty")
        entity = _SPACE.sub("_", self.rules.entity_prefix + text).lower()
        if len(self._entities) >= _MOST_ENTITIES:
            self._entities.clear()
        if len(name or "") <= _LONGEST_KEPT_ENTITY:
            self._entities[name] = entity
        return entity

    def _with_metric(
        self, names: list[str], points: Sequence[Any], name_field: Reference, value_field: Reference
    ) -> tuple[list[str], list[Any]]:
        scope = self._scope
        name, value = name_field.value(scope), value_field.value(scope)
        if name is None and name_field.name and not name_field.is_null(scope) and self._is_literal(name_field):
            name = name_field.text
        if name in (None, ""):
            raise name_field.missing("metric_name_field", scope)
        if value is None and not value_field.is_null(scope):
            raise value_field.missing("metric_value_field", scope)
        if type(value) is str:
            try:
                value = math.nan if value == "NaN" else to_number(value)
            except ValueError as error:
                raise ValueError(f"in the metric_value_field, {value_field}, {error}") from None
        return [*names, self.rules.metric_prefix + as_text(name, "a metric's name")], [*points, value]

    def _is_literal(self, name_field: Reference) -> bool:
        """Not if another object of the message has such a field: this one then lacks its name."""
        if self._unsearched:
            self._literal = all(value_at(record, name_field.name) is None for _, record in self._unsearched)
            self._unsearched = ()
        return self._literal

    def _hold(self, plan: FieldUses, values: Sequence[Any], entity: str, time: int, custom: dict[str, str]) -> None:
        scope = self._scope
        if plan.property_values:
            if not (kind := self._property_type.text(scope)):
                raise ValueError("the property's type is empty")
            key = _named(plan.property_key, values) | custom
            self._properties.append((entity, kind, time, _named(plan.property_values, values), key))
        if self._writes_messages:
            own = {tag: text for tag, choice in self._message_tags.items() if (text := choice.text(scope))}
            tags = _named(plan.message_tags, values) | custom | own
            self._events.append((entity, time, self._message_text.text(scope) or "", tags))

    def _write_held(self, output: Output) -> None:
        for entity, kind, time, values, key in self._properties:
            output.property(entity, kind, time, values, key=key)
        for entity, time, text, tags in self._events:
            output.event(entity, time, text, tags=tags)


def _named(places: Places, values: Sequence[Any]) -> dict[str, Any]:
    return {name: values[place] for name, place in places}
