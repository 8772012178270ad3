"""The container classes that scripts with state get.

The real `dict.update(target)` would change a tracked dict behind its back. These classes make, match and compare
as the real ones do, but their methods defer to the target's own.
"""

from functools import cache
from typing import Any

from pointsmith.scripting.tracking.containers import PLAIN_CLASS, TRACKED
from pointsmith.scripting.tracking.track import TRACKED_CLASS


@cache
def script_class(kind: type) -> type:
    """What stands for the class in scripts. Only containers that can be tracked have a stand-in."""
    if kind in PLAIN_CLASS:
        return script_class(PLAIN_CLASS[kind])
    if not (tracked := [own for plain, own in TRACKED_CLASS.items() if issubclass(kind, plain)]):
        return kind

    class StandIn(type):
        __call__ = staticmethod(kind)

        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, kind)

        def __repr__(cls) -> str:
            return repr(kind)

    changing = [name for own in tracked for name in vars(own) if name[0] != "_"]
    stand_in = StandIn(kind.__name__, (kind,), {name: _deferring(kind, name) for name in changing})
    PLAIN_CLASS[stand_in] = kind
    return stand_in


def _deferring(kind: type, name: str) -> Any:
    def method(target: object, /, *arguments: Any, **options: Any) -> Any:
        owner = type(target) if type(target) in TRACKED or type(target) is TRACKED_CLASS.get(kind) else kind
        return getattr(owner, name)(target, *arguments, **options)

    return method
