"""How state is stored: as pages of edits, which give the state when they are applied in the order of their keys.

A page is a JSON array of edits. Each dict and list has a number, and the state itself is number 0. Inside an edit,
`[number]` stands for a dict or list, so a page is flat and one object can be in two places.

    [number, content]                  all that a dict or list holds
    [number, {key: value}, [key]]      keys to set, after the listed ones are removed
    [number, [item], start, count]     items that replace `count` items from `start`
"""

import json
from collections.abc import Mapping
from typing import Any

PAGE_PREFIX, VARIABLE_PREFIX = "pointsmith.page.", "pointsmith.variable."
"""A key with neither is one of the state's own, with its whole value: the first stores held state in that form."""
_COMPARED_BYTES = 2**18


def page_key(number: int) -> str:
    return f"{PAGE_PREFIX}{number:012}"


def read_state(saved: Mapping[str, str]) -> dict[str, Any]:
    """The state that these texts, of the kind `state`, hold."""
    state: dict[str, Any] = read_containers(saved)[0]
    return state


def read_containers(saved: Mapping[str, str]) -> dict[int, Any]:
    """By number. Some may no longer be part of the state."""
    containers: dict[int, Any] = {0: {}}
    for key in sorted(saved):
        if key.startswith(PAGE_PREFIX):
            _apply(json.loads(saved[key]), containers)
        elif not key.startswith(VARIABLE_PREFIX):
            containers[0][key] = json.loads(saved[key])
    return containers


class SavedCopy:
    """Checks that the pages give the state. A plugin's `dict.update(state, ...)` changes it with nothing logged."""

    def __init__(self, saved: Mapping[str, str]) -> None:
        self._texts = dict(saved)
        self._saves = 0

    def matches(self, state: dict[str, Any], changes: Mapping[str, str | None]) -> bool:
        """After each save. A large state is compared less often, so that a save costs about the same at any size."""
        self._texts = {key: text for key, text in {**self._texts, **changes}.items() if text is not None}
        self._saves += 1
        if self._saves * _COMPARED_BYTES < sum(map(len, self._texts.values())):
            return True
        self._saves, saved = 0, read_state(self._texts)
        return saved == state or json.dumps(saved) == json.dumps(state, default=repr)  # NaN equals nothing.


def _apply(edits: list[list[Any]], containers: dict[int, Any]) -> None:
    for number, content, *_ in edits:
        if number not in containers:
            containers[number] = type(content)()
    for number, content, *place in edits:
        container = containers[number]
        for at, value in content.items() if type(content) is dict else enumerate(content):
            if type(value) is list:
                content[at] = containers[value[0]]
        if type(content) is list:
            start, count = place or (0, len(container))
            container[start : start + count] = content
        else:
            for key in place[0] if place else list(container):
                container.pop(key, None)
            container.update(content)
