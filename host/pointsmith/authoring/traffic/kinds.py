"""Sorts sampled messages into kinds, each of which gets a block: by their form, their topics and their fields."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pointsmith.authoring.capture.shapes import fields_in
from pointsmith.authoring.guesses import Keys, guess_fields
from pointsmith.authoring.guesses.values import at, members
from pointsmith.authoring.traffic.payloads import Form, Payload
from pointsmith.authoring.traffic.topics import ANY, FieldNames, are_alike, connected, group_topics

_MOST_ON_A_FILTER = 8
"""With more sets of fields than this, they are more likely the parts of one kind."""
_MOST_GUESSED = 200


@dataclass(frozen=True)
class Kind:
    levels: tuple[str, ...]
    """Those of its topic filter."""
    device: int | None
    """The level that names the device."""
    payloads: list[Payload]
    mark: Keys = ()
    """The field that tells it from the other kinds on its topics."""

    @property
    def form(self) -> Form:
        return self.payloads[0].form

    @property
    def topics(self) -> list[str]:
        return list(dict.fromkeys(payload.message.topic for payload in self.payloads))

    def names_at(self, level: int) -> list[str]:
        return list(dict.fromkeys(topic.split("/")[level] for topic in self.topics))


def find_kinds(payloads: Iterable[Payload]) -> list[Kind]:
    """In the order of their blocks. Broken JSON, and stray bytes on a topic that has better, are of no kind."""
    sorts: dict[tuple[Form, str], dict[str, list[Payload]]] = defaultdict(lambda: defaultdict(list))
    for payload in payloads:
        if not (payload.form is Form.TEXT and payload.data.lstrip()[:1] in ("{", "[", "")):
            sorts[payload.form, repr(payload.decode)][payload.message.topic].append(payload)
    kinds: list[Kind] = []
    devices: set[str] = set()
    taken: set[str] = set()
    for (form, _), by_topic in sorted(sorts.items()):
        topics = [topic for topic in by_topic if form <= Form.WORD or topic not in taken]
        fields = {topic: frozenset().union(*map(_field_names, by_topic[topic][:20])) for topic in topics}
        groups = group_topics(fields, are_bare=form is not Form.DOCUMENT, devices=devices)
        for group in sorted(groups, key=lambda group: (group.levels.count(ANY), group.levels)):
            found = [payload for topic in group.topics for payload in by_topic[topic]]
            kind = Kind(group.levels, group.device, sorted(found, key=lambda payload: payload.message.times[0]))
            kinds += _split(kind) if form is Form.DOCUMENT else [kind]
            if form <= Form.VALUE and kind.device is not None:
                devices.update(kind.names_at(kind.device))
        taken.update(topics)
    return kinds


def _field_names(payload: Payload) -> FieldNames:
    return (
        frozenset(pointer for pointer, _ in fields_in(payload.data)) if payload.form is Form.DOCUMENT else frozenset()
    )


def _split(kind: Kind) -> list[Kind]:
    """Different devices may share a filter. They get a block each, if a schema can tell their messages apart."""
    names = list(map(_field_names, kind.payloads))
    firsts: list[FieldNames] = []
    numbers: dict[FieldNames, int] = {}
    for fields, _ in Counter(names).most_common():
        numbers[fields] = next((n for n, first in enumerate(firsts) if are_alike(first, fields)), len(firsts))
        firsts += [fields] * (numbers[fields] == len(firsts))
        if len(firsts) > _MOST_ON_A_FILTER:
            return [kind]
    parts: list[list[Payload]] = [[] for _ in firsts]
    for payload, fields in zip(kind.payloads, names, strict=True):
        parts[numbers[fields]].append(payload)
    if len(parts) > 1:
        parts = [[each for part in joined for each in part] for joined in connected(parts, _from_one_sender(parts))]
    if len(parts) == 1 or not all(marks := _marks(parts)):
        return [kind]
    return [replace(kind, payloads=part, mark=mark) for part, mark in zip(parts, marks, strict=True)]


def _from_one_sender(parts: Sequence[Sequence[Payload]]) -> Iterator[tuple[int, int]]:
    """A device may send some fields now and others later. That is one kind, if one script can read both."""
    seen: dict[Hashable, int] = {}
    for number, part in enumerate(parts):
        guess = guess_fields([payload.data for payload in part[:_MOST_GUESSED]])
        layout = tuple(field.keys for field in guess.fields)
        for payload in part:
            device = guess.device and str(at(payload.data, guess.device.keys))
            yield seen.setdefault((layout, payload.message.topic, *payload.message.keys, device), number), number


def _marks(parts: Sequence[Sequence[Payload]]) -> list[Keys]:
    """For each: a field that all of its messages have, and none of the others'. Empty if there is none."""
    counts = [Counter(keys for payload in part for keys in _paths(payload.data)) for part in parts]
    anywhere = sum(counts, Counter[Keys]())
    return [
        min((keys for keys, count in own.items() if count == len(part) == anywhere[keys]), key=len, default=())
        for part, own in zip(parts, counts, strict=True)
    ]


def _paths(data: Any) -> Iterable[Keys]:
    present = (keys for keys, value in members(data) if value is not None)
    return dict.fromkeys(keys[:depth] for keys in present for depth in range(1, len(keys) + 1)).keys()
