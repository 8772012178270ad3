"""`app.State`: checks what each message changed, keeps or undoes it, and saves it at the cost of the change."""

import json
import sys
from collections.abc import Collection, Iterable, Mapping
from itertools import count
from json.encoder import encode_basestring_ascii
from typing import Any

from pointsmith.api.settings import Limits
from pointsmith.base.errors import Reject
from pointsmith.scripting.tracking.changes import Change, log
from pointsmith.scripting.tracking.containers import TRACKED, TrackedDict, as_json, not_a_key
from pointsmith.scripting.tracking.track import SCALARS, track, values_of
from pointsmith.worker.saved_state import PAGE_PREFIX, VARIABLE_PREFIX, page_key, read_containers

# What counts towards limits.state_size, beside the length of text. It is about what they take in memory.
_VALUE_BYTES, _KEY_BYTES, _CONTAINER_BYTES = 24, 48, 200
_FIXED_SIZE = frozenset({float, bool, type(None)})
_PAGE_BYTES = 1000
"""What a page is taken to cost the store beside its text, so that small ones do not pile up."""


class _Node:
    """A dict or list that is part of the state."""

    __slots__ = ("container", "depth", "number", "places")

    def __init__(self, container: Any, number: int) -> None:
        self.container = container
        self.number = number
        self.places = 0
        """How many keys and items hold it."""
        self.depth = 0
        """More than that of any container that holds it. It is not lowered when the container moves up."""


class _Edits:
    """What has changed in a container since it was saved."""

    __slots__ = ("keys", "removed", "splices", "weight")

    def __init__(self) -> None:
        self.keys: dict[str, None] = {}
        self.removed: dict[str, None] = {}
        self.splices: list[tuple[int, int, list[Any]]] = []
        self.weight = 0

    def add(self, change: Change) -> None:
        container, at, removed, added = change
        if type(container) is not TrackedDict:
            self.splices.append((at, len(removed), list(added)))
            self.weight += 2 + len(added)
            return
        if added:
            self.keys[at] = None
        else:
            self.keys.pop(at, None)
            self.removed[at] = None
        self.weight = len(self.removed)


class _Tally:
    """What a message's changes would do to the state's size and shape. Nothing is changed until they are accepted."""

    __slots__ = ("containers", "growth", "nodes", "places")

    def __init__(self, nodes: Mapping[int, _Node]) -> None:
        self.nodes = nodes
        self.growth = 0
        self.places: dict[int, int] = {}
        self.containers: dict[int, Any] = {}

    def count(self, values: Collection[Any], step: int) -> None:
        """Counts values in (step 1) or out (-1), with all that is inside a container which enters or leaves."""
        waiting = [values]
        while waiting:
            values = waiting.pop()
            size = _VALUE_BYTES * len(values)
            for value in () if len(values) > 8 and _are_plain_numbers(values) else values:
                if type(value) is str:
                    size += len(encode_basestring_ascii(value))
                elif type(value) is int:
                    size += _extra_digits(value)
                elif type(value) in TRACKED:
                    key = id(value)
                    before = self.places.get(key, self.nodes[key].places if key in self.nodes else 0)
                    self.places[key], self.containers[key] = before + step, value
                    if not before or not before + step:
                        _convert(value)
                        size += _CONTAINER_BYTES + (sum(map(_key_size, value)) if type(value) is TrackedDict else 0)
                        waiting.append(values_of(value))
            self.growth += step * size


class TrackedState:
    def __init__(self, saved: Mapping[str, str], limits: Limits) -> None:
        saved = {key: text for key, text in saved.items() if not key.startswith(VARIABLE_PREFIX)}
        containers = read_containers(saved)
        self.state: dict[str, Any] = containers[0]
        track(self.state)
        self._nodes: dict[int, _Node] = {}
        """By the container's id."""
        self._numbers = count(max(containers) + 1)
        self._unsaved: dict[int, _Edits | None] = {}
        """By id. None for a container that is to be saved whole."""
        log.clear()
        log.in_state = self._nodes

        tally = _Tally(self._nodes)
        tally.count([self.state], 1)
        depths = self._all_depths(sys.maxsize)
        self._accept(tally, depths)
        self._size = tally.growth
        self._unsaved.clear()
        for number, container in containers.items():
            if id(container) in self._nodes:
                self._nodes[id(container)].number = number
        self._most_bytes = limits.state_size or limits.memory // 8
        self._most_levels = max(limits.depth, *depths.values())

        self._pages = sorted(saved)
        self._paged = all(key.startswith(PAGE_PREFIX) for key in saved)
        self._page_numbers = count(int(self._pages[-1].removeprefix(PAGE_PREFIX)) + 1 if saved and self._paged else 0)
        self._stored = sum(len(text) + _PAGE_BYTES for text in saved.values())
        self._first_page_size = len(saved[self._pages[0]]) if saved else 0

    def keep(self) -> None:
        """Ends a message that passed. Raises, with nothing kept, if the state would not be JSON or is past a limit."""
        nodes, growth = self._nodes, 0
        changes, came, went = [], list[Any](), list[Any]()
        for change in log.changes:
            container, key, removed, added = change
            if id(container) in nodes:
                changes.append(change)
                came += added
                went += removed
                if len(removed) != len(added) and type(container) is TrackedDict:
                    growth += _key_size(key) if added else -_key_size(key)
        tally, depths = None, {}
        if _are_plain_numbers(came + went):
            growth += _VALUE_BYTES * (len(came) - len(went))
        else:
            tally = _Tally(nodes)
            tally.count(came, 1)  # First, so that a container which only moves is not walked.
            depths = self._new_depths(changes) if tally.places else {}
            tally.count(went, -1)
            growth += tally.growth
        if growth > 0 and self._size + growth > self._most_bytes:
            raise Reject(
                f"app.State would grow past limits.state_size ({self._most_bytes / 2**20:,.4g} MiB). "
                "Remove old entries from it, or raise that limit and limits.memory"
            )
        self._size += growth
        self._note(changes)
        if tally:
            self._accept(tally, depths)
        log.clear()

    def is_aliased(self) -> bool:
        """Whether anything holds a part of the state, other than the state itself."""
        parts = [node for node in self._nodes.values() if node.number]
        return any(sys.getrefcount(node.container) > node.places + 2 for node in parts)  # The node, and the call.

    def undo(self) -> None:
        log.undo()

    def save(self) -> dict[str, str | None]:
        """A page with the changes since the last save; or, once the pages outweigh the state, one in place of all."""
        if not self._unsaved:
            return {}
        page = self._page(self._unsaved)
        self._unsaved.clear()
        self._stored += len(page) + _PAGE_BYTES
        changes: dict[str, str | None] = {}
        worth_keeping = min(2 * self._first_page_size, 1.5 * self._size) + 4 * _PAGE_BYTES
        if self._pages and (self._stored > worth_keeping or not self._paged):
            del page  # It may be large.
            page = self._page(dict.fromkeys(self._nodes))
            changes = dict.fromkeys(self._pages)
            self._pages, self._paged, self._stored = [], True, len(page)
        if not self._pages:
            self._first_page_size = len(page)
        self._pages.append(page_key(next(self._page_numbers)))
        changes[self._pages[-1]] = page
        return changes

    def _note(self, changes: list[Change]) -> None:
        unsaved = self._unsaved
        for change in changes:
            key = id(change[0])
            if key not in unsaved:
                unsaved[key] = _Edits()
            if edits := unsaved[key]:
                edits.add(change)
                if edits.weight > len(change[0]):
                    unsaved[key] = None

    def _accept(self, tally: _Tally, depths: Mapping[int, int]) -> None:
        nodes = self._nodes
        for key, places in tally.places.items():
            if not places:
                nodes.pop(key, None)
                self._unsaved.pop(key, None)
                continue
            if key not in nodes:
                nodes[key] = _Node(tally.containers[key], next(self._numbers))
                self._unsaved[key] = None
            nodes[key].places = places
        for key, depth in depths.items():
            if key in nodes:
                nodes[key].depth = depth

    def _new_depths(self, changes: list[Change]) -> dict[int, int]:
        nodes, depths = self._nodes, dict[int, int]()
        waiting = [(value, nodes[id(change[0])].depth + 1) for change in changes for value in _containers(change[3])]
        while waiting:
            container, depth = waiting.pop()
            key = id(container)
            if depth > depths.get(key, nodes[key].depth if key in nodes else -1):
                if depth > self._most_levels:
                    return self._all_depths(self._most_levels)  # The known depths may be too high.
                depths[key] = depth
                waiting += [(inner, depth + 1) for inner in _containers(values_of(container))]
        return depths

    def _all_depths(self, most: int) -> dict[int, int]:
        depths: dict[int, int] = {}
        level, depth = {id(self.state): self.state}, 0
        while level:
            if depth > most:
                raise Reject(
                    f"app.State would have more than {most} levels of nesting (limits.depth), or hold itself. "
                    "Keep a flat list or dict instead"
                )
            depths |= dict.fromkeys(level, depth)
            level = {id(inner): inner for outer in level.values() for inner in _containers(values_of(outer))}
            depth += 1
        return depths

    def _page(self, unsaved: Mapping[int, _Edits | None]) -> str:
        page: list[tuple[Any, ...]] = []
        for key, edits in unsaved.items():
            container, number = self._nodes[key].container, self._nodes[key].number
            if type(container) is TrackedDict:
                keys = edits.keys if edits else container
                content = dict(zip(keys, self._flat([container[key] for key in keys]), strict=True))
                page.append((number, content, list(edits.removed)) if edits else (number, content))
            elif edits:
                page += [(number, self._flat(items), start, removed) for start, removed, items in edits.splices]
            else:
                page.append((number, self._flat(container)))
        return json.dumps(page, separators=(",", ":"), check_circular=False)

    def _flat(self, values: list[Any]) -> list[Any]:
        if SCALARS.issuperset(map(type, values)):
            return values
        # A container that has left the state since is removed by a later edit.
        return [
            value if type(value) in SCALARS else [node.number] if (node := self._nodes.get(id(value))) else None
            for value in values
        ]


def _containers(values: Collection[Any]) -> Iterable[Any]:
    return () if TRACKED.isdisjoint(map(type, values)) else [value for value in values if type(value) in TRACKED]


def _convert(container: Any) -> None:
    """Turns the tuples and tokens in a container that joins the state into JSON values."""
    if SCALARS.issuperset(map(type, values_of(container))):
        return
    plain: Any = dict if type(container) is TrackedDict else list
    for at, value in container.items() if plain is dict else enumerate(container):
        if type(value) not in SCALARS and type(value) not in TRACKED:
            track(value := as_json(value))
            plain.__setitem__(container, at, value)


def _are_plain_numbers(values: Collection[Any]) -> bool:
    """Whether they all count as `_VALUE_BYTES` and no more."""
    if len(values) > 8 and _FIXED_SIZE.issuperset(map(type, values)):
        return True
    for value in values:
        if type(value) not in _FIXED_SIZE and (type(value) is not int or value.bit_length() >= 64):
            return False
    return True


def _extra_digits(number: int) -> int:
    if number.bit_length() < 64:
        return 0
    try:
        return len(str(number))
    except ValueError:
        raise Reject(f"an integer in app.State has more than {sys.get_int_max_str_digits():,} digits") from None


def _key_size(key: object) -> int:
    if type(key) is not str:
        raise not_a_key(key)
    return _KEY_BYTES + len(encode_basestring_ascii(key))
