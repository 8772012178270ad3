"""`renamed_fields` and `field_expressions`. They change a copy, because other mappings read the same document."""

from contextlib import suppress
from typing import Any

from pointsmith.kit.placeholders import FieldPath, Scope, parse_name, spell_name, to_number, value_at
from pointsmith_plugins.json_job.mapping.field_sets import FieldSet
from pointsmith_plugins.json_job.mapping.settings import Rules


class Editor:
    def __init__(self, rules: Rules) -> None:
        self._renames = [(_keys(old), _keys(new)) for old, new in rules.renamed_fields.items()]
        self._expressions = [(_keys(name), template) for name, template in rules.field_expressions.items()]
        self._points = {name for name, _ in self._expressions if not _has_use_as_text(name, rules)}

    def edit(self, scope: Scope) -> None:
        """Replaces `scope.record`. Every expression sees the renamed fields, and none sees another's result."""
        record = scope.record
        moved = [(old, new, value) for old, new in self._renames if (value := value_at(record, old)) is not None]
        for old, _, _ in moved:
            if value_at(record, old) is not None:
                record = _with(record, old, None, old)
        for old, new, value in moved:
            if value_at(record, new) is not None:
                raise ValueError(f"{spell_name(old)} cannot be renamed: there is a field {spell_name(new)} already")
            record = _with(record, new, value, new)
        scope.record = record
        for name, template in self._expressions:
            # An object without the field has nothing to convert.
            if name not in template.fields or value_at(scope.record, name) is not None:
                value = template.value(scope)
                if type(value) is str and name in self._points:
                    with suppress(ValueError):
                        value = to_number(value)
                record = _with(record, name, value, name)
        scope.record = record


def _has_use_as_text(name: FieldPath, rules: Rules) -> bool:
    """If not, the field is written as a point or not at all."""
    if rules.included_fields or rules.writes_properties() or rules.writes_messages():
        return True
    readers = (*vars(rules).values(), *rules.custom_tags.values())
    read = [tuple(map(str, keys)) for reader in readers for keys in getattr(reader, "fields", ())]
    return name in read or name in FieldSet(map(parse_name, rules.annotation_fields))


def _keys(name: str) -> FieldPath:
    return tuple(map(str, parse_name(name)))


def _with(holder: Any, keys: FieldPath, value: Any, whole: FieldPath) -> Any:
    if not keys:
        return value
    key, inner = keys[0], _with(value_at(holder, keys[:1]), keys[1:], value, whole)
    if holder is None or type(holder) is dict:
        return {**(holder or {}), key: inner}
    if type(holder) is list and key.isdecimal() and int(key) < len(holder):
        return [*holder[: int(key)], inner, *holder[int(key) + 1 :]]
    raise ValueError(f"the field {spell_name(whole)} cannot be set: {spell_name(whole[: -len(keys)])} is no object")
