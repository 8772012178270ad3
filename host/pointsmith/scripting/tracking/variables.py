"""The variables of init and of helper modules that messages change. They are undone and saved with the state."""

import json
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import BuiltinMethodType, CellType, FunctionType
from typing import Any, NamedTuple

from pointsmith.scripting.program import Program
from pointsmith.scripting.tracking.changes import log
from pointsmith.scripting.tracking.containers import PLAIN_CLASS
from pointsmith.scripting.tracking.pickling import PartOfState, Pickles
from pointsmith.scripting.tracking.track import SCALARS, track, values_of

MOST_SAVED_BYTES = 2**20
"""Of one variable. It is saved whole, so this bounds what a commit costs."""
_UNSET: Any = object()


class _Place(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], None]


class Variables:
    def __init__(self, program: Program, namespaces: Mapping[str, dict[str, Any]], version: str) -> None:
        """`version` tells apart the scripts and settings, for a value may have been computed from them."""
        self._version = version
        self.hold_state = bool(program.changed_variables) or program.copies_state
        """Whether any message may depend on earlier ones through these."""
        self._pickles = Pickles(program, namespaces)
        self._places: dict[str, _Place] = {}
        self._tracked: dict[str, Any] = {}
        self._saved: dict[str, str] = {}
        self._unsavable: set[str] = set()
        for module, namespace in namespaces.items():
            for name in sorted(name for owner, name in program.changed_variables if owner == module):
                self._places[f"{module or 'init'}.{name}"] = _item(namespace, name)
        changed = {name for _, name in program.changed_variables}
        seen: set[int] = set()
        for module, namespace in namespaces.items():
            for name, value in namespace.items():
                if name != "__builtins__":
                    for path, place in _inner_places(f"{module or 'init'}.{name}", value, seen):
                        if path.rpartition(".")[2] in changed:
                            self._places[path] = place
        for namespace in namespaces.values():
            for name, value in namespace.items():
                # A method that was taken before its container was tracked is the plain one.
                if isinstance(value, BuiltinMethodType):
                    track(owner := value.__self__)
                    if type(owner) in PLAIN_CLASS:
                        namespace[name] = getattr(owner, value.__name__)

    def remember(self) -> None:
        """Before a message. Containers log their own changes, and this covers assignment."""
        for name, place in self._places.items():
            if type(value := place.get()) not in SCALARS and value is not self._tracked.get(name):
                self._tracked[name] = value
                track(value)
            log.on_undo.append(partial(place.set, value))
        if log.buffers:
            log.copy_buffers()

    def load(self, saved: Mapping[str, str]) -> Iterator[str]:
        """Yields what the user should know."""
        self._saved = dict(saved)
        for name, text in saved.items():
            version, pickled = json.loads(text)
            value = self._pickles.load(pickled, _UNSET) if version == self._version else _UNSET
            if value is _UNSET:
                yield (
                    f"{name} starts afresh, as the job's scripts, parameters or lookups have changed. "
                    "Keep it in app.State to carry it over such changes."
                )
            elif place := self._places.get(name):
                track(value := _refilled(place.get(), value))
                place.set(value)

    def save(self, tell: Callable[[str], None]) -> dict[str, str | None]:
        texts = {}
        for name, place in self._places.items():
            if name in self._unsavable or (value := place.get()) is _UNSET:
                continue
            try:
                pickled = self._pickles.dump(value)
            except PartOfState:
                continue
            if pickled and len(pickled) <= MOST_SAVED_BYTES:
                texts[name] = json.dumps([self._version, pickled])
            else:
                self._unsavable.add(name)
                tell(
                    f"{name} will start afresh at the next run: messages change it, and it is larger than "
                    f"{MOST_SAVED_BYTES // 2**20} MiB or holds more than data. Unless it is a cache, use app.State."
                )
        changes: dict[str, str | None] = dict.fromkeys(self._saved.keys() - texts.keys())
        changes |= {name: text for name, text in texts.items() if text != self._saved.get(name)}
        self._saved = texts
        return changes


def _item(namespace: dict[str, Any], name: str) -> _Place:
    def put(value: Any) -> None:
        if value is _UNSET:
            namespace.pop(name, None)
        else:
            namespace[name] = value

    return _Place(partial(namespace.get, name, _UNSET), put)


def _inner_places(path: str, value: Any, seen: set[int]) -> Iterator[tuple[str, _Place]]:
    """Tracks the value, and yields the closure variables and defaults of the script's functions in it."""
    if type(value) in SCALARS or id(value) in seen:
        return
    seen.add(id(value))
    track(value)
    if isinstance(value, dict | list | tuple):
        for number, inner in enumerate(values_of(value)):
            if type(inner) not in SCALARS:
                yield from _inner_places(f"{path}[{number}]", inner, seen)
    elif isinstance(value, FunctionType) and "__name__" not in value.__globals__:
        code, places = value.__code__, {}
        for name, cell in zip(code.co_freevars, value.__closure__ or (), strict=True):
            if cell != CellType():  # Or it has no value.
                places[name] = _Place(partial(getattr, cell, "cell_contents"), partial(setattr, cell, "cell_contents"))
        defaults = zip(code.co_varnames[: code.co_argcount][::-1], (value.__defaults__ or ())[::-1], strict=False)
        held = dict(defaults) | (value.__kwdefaults__ or {})
        places |= {name: _item(held, name) for name in held}
        for name, place in places.items():
            yield f"{path}.{name}", place
            yield from _inner_places(f"{path}.{name}", place.get(), seen)


def _refilled(current: Any, saved: Any) -> Any:
    """The saved value. A container that init made is filled with it, since other names may hold that container."""
    if id(current) in log.in_state:
        return current
    if isinstance(current, dict) and isinstance(saved, dict):
        items = [(key, _refilled(current.get(key), value)) for key, value in saved.items()]
        current.clear()
        for key, value in items:
            current[key] = value
    elif isinstance(current, list | deque | set) and type(saved) is PLAIN_CLASS.get(type(current)):
        current.clear()
        (current.update if isinstance(current, set) else current.extend)(saved)  # type: ignore[arg-type]
    elif type(current) is type(saved) is bytearray:
        current[:] = saved
    else:
        return saved
    return current
