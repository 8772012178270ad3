"""Groups topics that differ in one level and carry like messages, and finds the level that names the device."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from pointsmith.authoring.guesses.labels import is_quantity

ANY = "+"
T = TypeVar("T")
FieldNames = frozenset[Hashable]

_ALIKE = 0.6
_NO_DEVICE = re.compile(
    r"|v\d|data|json|raw|stat(e|us)?|tele(metry)?|sensors?|devices?|events?|info|config|settings|set|get|cmnd|cmd"
    r"|commands?|results?|lwt|will|availab(le|ility)|online|connected|connection|heartbeat|up(link)?|down(link)?|rx|tx"
    r"|values?|readings?|measurements?|metrics?|messages?|updates?|logs?|debug|errors?|alarms?|alerts?|rpc|\$\w+",
    re.IGNORECASE,
)
_LIKE_AN_ID = re.compile(r".*\d|(.*\d){3}.*")
_INDEX = re.compile(r"\d")


@dataclass
class TopicGroup:
    levels: tuple[str, ...]
    """ANY where its topics differ, and for the device."""
    device: int | None
    topics: list[str]
    fields: FieldNames = field(default_factory=frozenset)


def group_topics(fields: Mapping[str, FieldNames], *, are_bare: bool, devices: Collection[str]) -> list[TopicGroup]:
    """From the fields of each topic's messages, which `are_bare` values or not. `devices` are known from others."""
    groups = _joined([TopicGroup(tuple(topic.split("/")), None, [topic], names) for topic, names in fields.items()])
    for group in groups:
        group.device = _device_level(group, are_bare, devices)
        group.levels = tuple(ANY if at == group.device else level for at, level in enumerate(group.levels))
    # Now that their devices are left out, site/north/a and site/south/b differ in one level too.
    by_levels: dict[Hashable, list[TopicGroup]] = defaultdict(list)
    for group in _joined(groups):
        by_levels[group.levels, group.device].append(group)
    return list(map(_merged, by_levels.values()))


def are_alike(one: FieldNames, other: FieldNames) -> bool:
    shared, both = len(one & other), len(one | other)
    return shared >= _ALIKE * both or (shared == min(len(one), len(other)) and 2 * shared >= both)


def names_no_device(level: str) -> bool:
    return bool(_NO_DEVICE.fullmatch(level)) or is_quantity(level)


def is_like_an_id(level: str) -> bool:
    return bool(_LIKE_AN_ID.fullmatch(level))


def connected(items: Sequence[T], links: Iterable[tuple[int, int]]) -> list[list[T]]:
    """The sets of items that these pairs of indexes join, directly or not."""
    leaders = list(range(len(items)))

    def leader(index: int) -> int:
        while leaders[index] != index:
            leaders[index] = leaders[leaders[index]]
            index = leaders[index]
        return index

    for one, other in links:
        leaders[leader(other)] = leader(one)
    sets = defaultdict(list)
    for index, item in enumerate(items):
        sets[leader(index)].append(item)
    return list(sets.values())


def _joined(groups: list[TopicGroup]) -> list[TopicGroup]:
    firsts: dict[Hashable, list[int]] = defaultdict(list)
    links = []
    for index, group in enumerate(groups):
        for at in range(len(group.levels)):
            others = firsts[group.device, group.levels[:at], group.levels[at + 1 :]]
            alike = next((other for other in others[:20] if are_alike(groups[other].fields, group.fields)), None)
            if alike is None:
                others.append(index)
            else:
                links.append((alike, index))
    return list(map(_merged, connected(groups, links)))


def _merged(groups: list[TopicGroup]) -> TopicGroup:
    columns = zip(*(group.levels for group in groups), strict=True)
    levels = tuple(column[0] if len(set(column)) == 1 else ANY for column in columns)
    topics = [topic for group in groups for topic in group.topics]
    return TopicGroup(levels, groups[0].device, topics, groups[0].fields)


def _device_level(group: TopicGroup, are_bare: bool, devices: Collection[str]) -> int | None:
    ranks = {}
    for at, column in enumerate(zip(*(topic.split("/") for topic in group.topics), strict=True)):
        names = set(column)
        is_known, differs = any(name in devices for name in names), len(names) > 1
        are_ids = all(map(is_like_an_id, names))
        if not is_known and 2 * sum(map(names_no_device, names)) > len(names):
            continue
        if at == 0 and not (is_known or differs or (are_ids and len(group.levels) > 1)):
            continue
        # Beside a bare value, the last level is more often its name, and a digit its channel.
        is_name = are_bare and at == len(group.levels) - 1 and not are_ids
        is_channel = are_bare and all(map(_INDEX.fullmatch, names))
        ranks[at] = is_known, not is_name, not is_channel, differs, len(names), are_ids, at
    return max(ranks, key=ranks.__getitem__, default=None)
