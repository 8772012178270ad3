"""Words what went wrong in a script: the place in the script, the place in the message, and the likely fix."""

import builtins
import re
from collections.abc import Iterator
from itertools import islice
from traceback import walk_tb
from types import FrameType

from pointsmith.base.errors import Reject, did_you_mean, shorten
from pointsmith.scripting.app import App
from pointsmith.scripting.input import Input
from pointsmith.scripting.program import Program, located, place
from pointsmith.scripting.sandbox.namespace import Module
from pointsmith.scripting.tokens import JToken, MissingKey
from pointsmith.scripting.writer import Ending

_MOST_CALLERS = 3


def explain(error: BaseException, program: Program, app: App, *, starting: bool = False) -> Reject:
    scripts = {script.file: script for script in program.scripts}
    frames = [(frame, line) for frame, line in walk_tb(error.__traceback__) if frame.f_code.co_filename in scripts]
    visiting = app._fault[1] if app._fault and app._fault[0] is error else None
    pointer = error._token.Pointer if isinstance(error, MissingKey) else visiting
    if not frames:
        script = program.init or program.parser
        return Reject(f"{script.file}: {error}", pointer=pointer, file=script.file)

    # The outermost frame may hold the parser's variables.
    variables = {**frames[0][0].f_locals, **frames[-1][0].f_globals, **frames[-1][0].f_locals}
    frame, line = frames.pop()
    script = scripts[frame.f_code.co_filename]
    if starting and isinstance(error, AttributeError) and isinstance(error.obj, Input) and _is_unset(error):
        problem = "there is no message yet, so `input` can be used only in functions that the parser calls"
    elif isinstance(error, AttributeError) and isinstance(error.obj, Input) and error.name == "Json":
        problem = "a timer has no message, and so no input.Json. Give SetTimer what the callback needs, as `data`"
    elif starting and isinstance(error, Ending) and error.reason is None:
        problem = "there is no message to skip yet"
    else:
        problem = _problem(error, frame, variables, script.lines[line - 1], app)
    reason = located(script.file, script.lines, line, problem)
    if visiting is not None:
        reason += f"\n  while visiting {shorten(visiting, 200) or 'the top level'}"
    callers = dict.fromkeys(place(caller.f_code.co_filename, at) for caller, at in reversed(frames))
    callers.pop(place(script.file, line), None)
    reason += "".join(f"\n  called from {caller}" for caller in list(callers)[:_MOST_CALLERS])
    return Reject(reason, pointer=pointer, file=script.file, line=line)


def _is_unset(error: AttributeError) -> bool:
    return error.name in Input.__slots__ or hasattr(Input, error.name or "")


def _problem(error: BaseException, frame: FrameType, variables: dict[str, object], source: str, app: App) -> str:
    if isinstance(error, Ending | Reject):
        return str(error.reason)
    text = shorten(str(error), 600)
    if isinstance(error, AttributeError):
        text = _missing_attribute(error) or text
    elif isinstance(error, NameError) and (unset := re.match(r"cannot access \w+ variable ('\w+')", text)):
        text = f"{unset[1]} has no value yet"
    elif isinstance(error, NameError) and error.name:
        known = [name for name in (*variables, *frame.f_builtins) if name[0] not in "_<."]
        if hasattr(builtins, error.name):
            text = f"{error.name!r} is not allowed in scripts"
        elif error.name in _members(app):
            text += f". Did you mean 'app.{error.name}'?"
        else:
            text += "." + did_you_mean(error.name, known)
    elif type(error) is KeyError and error.args:
        hint = did_you_mean(str(error.args[0]), _keys(variables, source, app))
        text += hint and "." + hint
    kind = next((base for base in (KeyError, NameError) if isinstance(error, base)), type(error)).__name__
    return f"{kind}: {text}" if text else kind


def _missing_attribute(error: AttributeError) -> str | None:
    owner, name = error.obj, error.name
    if name is None:  # A failed assignment says only in its text what it was.
        if not (found := re.match(r"'App' object has no attribute '(\w+)'", str(error))):
            return None
        owner, name = App, found[1]
    if hasattr(type(owner), name):
        return None
    if isinstance(owner, JToken) and isinstance(owner._data, dict) and name in owner._data:
        return f"a token's fields are not attributes. Write [{name!r}]."
    hint = did_you_mean(name, _members(owner))
    if owner is App or isinstance(owner, App | Input):
        return f"{'input' if isinstance(owner, Input) else 'app'} has no member {name!r}.{hint}"
    if isinstance(owner, Module):
        return f"this module offers scripts no {name!r}.{hint}"
    if isinstance(owner, str | int | float) and name[0].isupper():
        return f"{error}. Indexing gives a plain scalar: use it as it is, or get its token from SelectToken."
    return f"{error}.{hint}"


def _members(owner: object) -> list[str]:
    return [name for name in dir(owner) if not name.startswith("_")]


def _keys(variables: dict[str, object], source: str, app: App) -> Iterator[str]:
    """The keys of the dicts that the failing line names, since a KeyError does not say whose it is."""
    variables = {"Params": app._params, **({"State": app.State} if "State" in source else {}), **variables}
    for word in re.findall(r"[^\W\d]\w*", source):
        if word != "__builtins__" and isinstance(held := variables.get(word), dict):
            yield from islice((key for key in held if isinstance(key, str)), 1000)
