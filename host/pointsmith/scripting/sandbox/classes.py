"""The `dict` and `list` that scripts with state get.

The real `dict.update(target)` would change a tracked dict behind its back. These classes make, match and compare
as the real ones do, but their methods defer to the target's own.
"""

from functools import cache
from typing import Any

from pointsmith.scripting.tracking.containers import PLAIN_CLASS, TRACKED, TrackedDict, TrackedList


@cache
def script_class(kind: type) -> type:
    """What stands for the class in scripts. Only dict, list and their subclasses have a stand-in."""
    if kind in PLAIN_CLASS:
        return script_class(PLAIN_CLASS[kind])
    if not issubclass(kind, dict | list):
        return kind

    class StandIn(type):
        __call__ = staticmethod(kind)

        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, kind)

        def __repr__(cls) -> str:
            return repr(kind)

    changing = [name for name in vars(TrackedDict if issubclass(kind, dict) else TrackedList) if name[0] != "_"]
    stand_in = StandIn(kind.__name__, (kind,), {name: _deferring(kind, name) for name in changing})
    PLAIN_CLASS[stand_in] = kind
    return stand_in


def _deferring(kind: type, name: str) -> Any:
    def method(target: object, /, *arguments: Any, **options: Any) -> Any:
        owner = type(target) if type(target) in TRACKED else kind
        return getattr(owner, name)(target, *arguments, **options)

    return method
