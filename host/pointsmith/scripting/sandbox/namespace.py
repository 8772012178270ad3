"""In a worker: the built-in names and the modules that scripts get."""

import builtins
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from types import MappingProxyType, ModuleType
from typing import Any

from pointsmith.base.errors import did_you_mean
from pointsmith.scripting import names as script_names
from pointsmith.scripting.sandbox import guards
from pointsmith.scripting.sandbox.classes import script_class
from pointsmith.scripting.sandbox.rules import (
    BUILTINS,
    EDITOR_MODULE,
    READ_GUARD,
    REAL_APP,
    SPEC_GUARD,
    STANDARD_MODULES,
    WRITE_GUARD,
)
from pointsmith.scripting.tokens import JArray, JObject, JValue
from pointsmith.scripting.values import to_data


class Module:
    """A copy of a module's public names. It has no `__name__`, or `from ... import` would search `sys.modules`."""

    def __init__(self, names: Mapping[str, Any]) -> None:
        vars(self).update({name: value for name, value in names.items() if not name.startswith("_")})

    def __repr__(self) -> str:
        return "<module>"


def standard_module(name: str) -> Module:
    real = import_module(name)
    names = {member: getattr(real, member) for member in STANDARD_MODULES[name]}
    if name == "json":
        names["dumps"] = lambda value, **options: real.dumps(to_data(value), **options)
    if name in ("base64", "hashlib", "json", "re", "struct", "zlib"):
        names = {member: _taking_tokens(value) for member, value in names.items()}
    return Module(names)


def _taking_tokens(function: Any) -> Any:
    """Lets a function that insists on real text or numbers take a JValue."""
    if isinstance(function, type) or not callable(function):
        return function

    def call(*arguments: Any, **named: Any) -> Any:
        return function(*[item.Value if type(item) is JValue else item for item in arguments], **named)

    return call


def plugin_module(names: Mapping[str, Any]) -> Module:
    return Module(_frozen(names))


def _frozen(value: Any) -> Any:
    """A plugin's constants are read-only, so that one message cannot change them for the next."""
    if isinstance(value, Mapping):
        kept = {key: _frozen(item) for key, item in value.items() if not isinstance(item, ModuleType)}
        return MappingProxyType(kept)
    if type(value) in (list, tuple):
        return tuple(_frozen(item) for item in value if not isinstance(item, ModuleType))
    if isinstance(value, bytearray):
        return bytes(value)
    return frozenset(value) if isinstance(value, set) else value


def script_builtins(own: Mapping[str, Any], modules: dict[str, Module], *, stateful: bool) -> dict[str, Any]:
    """`own` has the names that belong to one processor: `app`, `input`, `print`."""
    api = {name: own.get(name, getattr(script_names, name)) for name in script_names.__all__}
    modules[EDITOR_MODULE] = Module(api)
    names = {
        **{name: getattr(builtins, name) for name in BUILTINS},
        **api,
        **own,
        "type": _type,
        "isinstance": _isinstance,
        "format": guards.checking_format,
        "__import__": _importer(modules),
        REAL_APP: own["app"],
        READ_GUARD: guards.read,
        SPEC_GUARD: guards.checked_spec,
        WRITE_GUARD: guards.writable,
    }
    if stateful:
        names |= {kind.__name__: script_class(kind) for kind in (dict, list, set)} | {"type": _type_with_state}
        if collections := modules.get("collections"):
            classes = {name: script_class(kind) for name, kind in vars(collections).items() if isinstance(kind, type)}
            modules["collections"] = Module(vars(collections) | classes)
    return names


def _type(value: object, *more: object) -> object:
    """The real `type` would make classes."""
    if more:
        raise TypeError("type() takes one argument in scripts, which cannot make classes")
    return _type if isinstance(value, type) else type(value)


def _type_with_state(value: object, *more: object) -> object:
    kind = _type(value, *more)
    return script_class(kind) if isinstance(kind, type) else _type_with_state


def _isinstance(value: object, kinds: Any) -> bool:
    """A token also counts as the dict, list or scalar that it stands for."""
    return isinstance(value, kinds) or (type(value) in (JObject, JArray, JValue) and isinstance(value._data, kinds))  # type: ignore[attr-defined]


def _importer(modules: Mapping[str, Module]) -> Callable[..., Module | None]:
    def import_(
        name: str, _globals: object, _locals: object, members: Sequence[str] | None, _level: int
    ) -> Module | None:
        if name not in modules:
            # The compiler has checked every import statement, so C code is asking, as strptime does for _strptime.
            # It takes the module from sys.modules, and not from here.
            import_module(name)
            return None
        offered = vars(modules[name])
        for member in members or ():
            if member not in offered and member != "*":
                raise ImportError(f"the module {name} has no {member!r}.{did_you_mean(member, offered)}")
        return modules[name]

    return import_
