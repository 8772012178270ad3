"""Decides what each field of an object becomes. Objects of one shape share the decision, so it is made once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, NamedTuple

from pointsmith.kit.placeholders import FieldPath, parse_name, spell_name
from pointsmith_plugins.json_job.mapping.field_sets import FieldSet
from pointsmith_plugins.json_job.mapping.json_path import Path
from pointsmith_plugins.json_job.mapping.references import Reference
from pointsmith_plugins.json_job.mapping.settings import Rules

Places = list[tuple[str, int]]
"""Names, each with the place of its value among the object's scalars."""


@dataclass(slots=True)
class FieldUses:
    """What each scalar of an object becomes."""

    names: list[str]
    pick: Callable[[Sequence[Any]], Sequence[Any]]
    """Gives the values of the points in `names`."""
    to_spell: list[int]
    """Which of those are annotations that are not yet text."""
    tags: Places = field(default_factory=list)
    property_key: Places = field(default_factory=list)
    property_values: Places = field(default_factory=list)
    message_tags: Places = field(default_factory=list)


class _Leaf(NamedTuple):
    name: str
    keys: FieldPath
    place: int
    kind: type


class Planner:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._included, self._excluded = _listed(rules.included_fields), _listed(rules.excluded_fields)
        self._annotations = _listed(rules.annotation_fields)
        self._keys = [(parse_name(name), _listed([name])) for name in rules.property_key_fields]
        self._values = _listed(rules.property_value_fields)
        self._message_tags = _listed(rules.message_tag_fields)
        self._named_message_tags = _listed([name for name in rules.message_tag_fields if "*" not in name])
        identity = self._read_by(rules.entity_field, rules.time_field)
        identity += rules.entity_expression.fields if rules.entity_expression else []
        self._identity = FieldSet(identity)
        self._not_series = FieldSet(identity + self._read_by(rules.metric_name_field, rules.metric_value_field))
        parts = self._read_by(rules.message_type_field, rules.message_source_field, rules.message_field)
        self._not_message_tags = FieldSet(identity + parts)

    def _read_by(self, *references: Reference | None) -> list[FieldPath]:
        fields = []
        for reference in filter(None, references):
            fields += reference.fields
            # Where the matched object is the root, a path from the root names one of its fields.
            if self._rules.json_path.text == "$" and reference.path and (keys := reference.path.path.fixed_keys()):
                fields.append(keys)
        return fields

    def plan(self, scalars: list[tuple[Path, Any]]) -> FieldUses:
        leaves = [
            _Leaf(spell_name(path), tuple(map(str, path)), place, type(value))
            for place, (path, value) in enumerate(scalars)
            if value is not None
        ]
        plan = self._series(leaves if self._rules.writes_series() else [])
        if self._rules.writes_properties():
            self._add_property(plan, leaves)
        if self._rules.writes_messages():
            plan.message_tags = [
                (leaf.name, leaf.place)
                for leaf in leaves
                if leaf.keys in self._named_message_tags
                or (leaf.keys in self._message_tags and leaf.keys not in self._not_message_tags)
            ]
        return plan

    def _series(self, leaves: list[_Leaf]) -> FieldUses:
        points, to_spell, tags = list[_Leaf](), [], []
        for leaf in leaves:
            if leaf.keys in self._annotations:
                to_spell += [len(points)] if leaf.kind is not str else []
                points.append(leaf)
            elif not self._is_selected(leaf.keys):
                continue
            elif leaf.kind not in (str, bool):
                points.append(leaf)
            elif self._included:
                tags.append((leaf.name, leaf.place))
        names = [self._rules.metric_prefix + leaf.name for leaf in points]
        return FieldUses(names, _picker([leaf.place for leaf in points]), to_spell, tags)

    def _is_selected(self, keys: FieldPath) -> bool:
        listed = not self._included or keys in self._included
        return listed and keys not in self._excluded and keys not in self._not_series

    def _add_property(self, plan: FieldUses, leaves: list[_Leaf]) -> None:
        for name, entry in self._keys:
            found = [leaf for leaf in leaves if leaf.keys in entry]
            by_last_key = [] if found else [leaf for leaf in leaves if leaf.keys[-1:] == name]
            if len(by_last_key) == 1:
                plan.property_key.append((spell_name(name), by_last_key[0].place))
            else:
                plan.property_key += [(leaf.name, leaf.place) for leaf in found + by_last_key]
        in_key = {place for _, place in plan.property_key}
        plan.property_values = [
            (leaf.name, leaf.place)
            for leaf in leaves
            if (
                leaf.keys in self._values
                if self._values
                else leaf.kind in (str, bool) and leaf.place not in in_key and leaf.keys not in self._identity
            )
        ]


def _listed(names: list[str]) -> FieldSet:
    return FieldSet(map(parse_name, names))


def _picker(places: list[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    if len(places) > 1:
        return itemgetter(*places)
    # Given one place, itemgetter would return the bare value.
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))
