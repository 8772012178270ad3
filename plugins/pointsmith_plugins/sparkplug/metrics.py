"""What a birth declares, and the metrics of a payload with their names and types resolved by it."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypedDict

from pointsmith import Reject
from pointsmith.kit import shorten
from pointsmith_plugins.sparkplug.values import EVIDENT, TYPES, properties_of, quality_of, text, value_of

Metric = dict[str, Any]


class Birth(TypedDict):
    """Of a node or a device, as it is saved."""

    position: int
    """In its node's `Session`."""
    names: dict[str, str | None]
    """By alias. None for one that was given to two metrics."""
    types: dict[str, int]
    points: list[str]
    """Those that its death makes stale."""


class Unresolved(Reject):
    """Only a birth could explain the metric."""


def birth_of(payload: Any, position: int) -> Birth:
    """It passes over what is wrong, so that one bad metric does not cost the names of the others."""
    birth = Birth(position=position, names={}, types={}, points=[])

    def declare(metrics: Iterable[Any], prefix: str) -> None:
        for metric in metrics:
            if metric.name and isinstance(metric.name, str) and not metric.template_value.is_definition:
                name = prefix + metric.name
                birth["types"][name] = metric.datatype
                if metric.HasField("alias") and birth["names"].setdefault(str(metric.alias), name) != name:
                    birth["names"][str(metric.alias)] = None
                declare(metric.template_value.metrics, f"{name}/")

    declare(payload.metrics, "")
    return birth


def read_metrics(payload: Any, entity: str, types: dict[str, int], name_of: Callable[[int], str]) -> list[Metric]:
    """A template's members stand in its place, as `instance/member`, and take from it what they do not state."""

    def read(metrics: Iterable[Any], prefix: str, outer: Metric) -> Iterator[Metric]:
        for metric in metrics:
            if not (metric.name or metric.HasField("alias")):
                raise Reject("a metric has neither a name nor an alias")
            name = ""
            try:
                name = prefix + text(metric.name) if metric.name else name_of(metric.alias)
                found = _described(metric, name, outer)
                if (field := metric.WhichOneof("value")) != "template_value":
                    datatype = metric.datatype or types.get(name) or EVIDENT.get(field, 0)
                    if field and not datatype:
                        raise Unresolved(f"no birth has given the datatype of the metric {shorten(name)!r}")
                    found["type"], found["value"] = (
                        TYPES.get(datatype),
                        None if metric.is_null else value_of(metric, datatype),
                    )
                    yield found
                elif not (template := metric.template_value).is_definition:
                    parameters = {text(each.name): value_of(each, each.type) for each in template.parameters}
                    found["template"] = {"name": text(template.template_ref), "parameters": parameters}
                    yield from read(template.metrics, f"{name}/", found)
            except ValueError as error:
                raise Reject(f"the metric {shorten(name)!r} cannot be read: {error}") from None

    defaults = {
        "entity": entity,
        "name": "",
        "type": None,
        "value": None,
        "timestamp": payload.timestamp or None,
        "quality": quality_of(None),
        "historical": False,
        "transient": False,
    }
    return list(read(payload.metrics, "", defaults))


def _described(metric: Any, name: str, outer: Metric) -> Metric:
    found = outer.copy()
    found["name"] = name
    if metric.timestamp:
        found["timestamp"] = metric.timestamp
    if metric.is_historical:
        found["historical"] = True
    if metric.is_transient:
        found["transient"] = True
    if metric.HasField("properties"):
        found["properties"] = properties = properties_of(metric.properties)
        if "Quality" in properties:
            found["quality"] = quality_of(properties["Quality"])
    return found
