"""Makes an existing container log its changes, in place. Every name that it goes by then sees one object."""

from collections.abc import Callable, Collection
from functools import cache
from typing import Any

from pointsmith.scripting.tracking.changes import log

SCALARS = frozenset({str, int, float, bool, type(None)})
TRACKED_CLASS: dict[type, type] = {}
"""By plain class. `containers` fills it."""


def values_of(container: Any) -> Collection[Any]:
    return container.values() if isinstance(container, dict) else container


def track(value: Any) -> None:
    """Makes a plain container, and those in it, log their changes from now on."""
    waiting = [value]
    while waiting:
        container = waiting.pop()
        if tracked := TRACKED_CLASS.get(type(container)):
            _class_setter()(container, tracked)
        elif type(container) is bytearray:
            log.buffers[id(container)] = container
        if (tracked or isinstance(container, tuple)) and not SCALARS.issuperset(map(type, values_of(container))):
            waiting += values_of(container)


@cache
def _class_setter() -> Callable[[object, type], None]:
    """Does `container.__class__ = tracked`, which Python refuses for built-in types because it shares their immutable
    instances. A subclass with empty `__slots__` has the same layout.
    """
    import ctypes  # Only a worker needs it.

    offset = object.__basicsize__ - ctypes.sizeof(ctypes.c_void_p)

    def set_class(container: object, tracked: type) -> None:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(tracked))
        ctypes.c_void_p.from_address(id(container) + offset).value = id(tracked)

    return set_class
