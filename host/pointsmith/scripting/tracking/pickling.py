"""A script's values as text. Only a locked-down worker of the same job reads them back."""

import base64
import copy
import io
import pickle
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType
from typing import Any

from pointsmith.scripting.program import Program
from pointsmith.scripting.tracking.changes import log
from pointsmith.scripting.tracking.containers import PLAIN_CLASS

_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>")
"""They have code of their own in some versions of Python only."""


class PartOfState(Exception):
    """The value holds a container of `app.State`, so the script takes it from there at each start."""


class Pickles:
    def __init__(self, program: Program, namespaces: Mapping[str, dict[str, Any]]) -> None:
        scripts = [*program.helpers.items(), ("", program.init), ("", program.parser)]
        self._functions = [
            (code, namespaces[module]) for module, script in scripts if script for code in _inner_code(script.code())
        ]

    def dump(self, value: Any) -> str | None:
        """None for what is not data, such as a generator."""
        reduce = self._reduce

        class Pickler(pickle.Pickler):
            def reducer_override(self, value: Any) -> Any:
                return reduce(value)

        try:
            Pickler(buffer := io.BytesIO(), protocol=5).dump(value)
        except (pickle.PicklingError, TypeError, AttributeError, RecursionError):
            return None
        return base64.b64encode(buffer.getvalue()).decode()

    def load(self, text: str, default: Any) -> Any:
        """`default` if it names a class that is gone."""
        functions = self._functions

        class Unpickler(pickle.Unpickler):
            def find_class(self, module: str, name: str) -> Any:
                if name == _script_function.__name__:
                    return lambda number: FunctionType(*functions[number])
                return super().find_class(module, name)

        try:
            return Unpickler(io.BytesIO(base64.b64decode(text))).load()
        except (ImportError, AttributeError):
            return default

    def _reduce(self, value: Any) -> Any:
        """For all but Python's plainest types."""
        if id(value) in log.in_state:
            raise PartOfState
        if isinstance(value, type) and value in PLAIN_CLASS:
            return copy.copy, (PLAIN_CLASS[value],)  # The copy of a class is that class.
        if isinstance(value, FunctionType) and not (value.__closure__ or value.__defaults__ or value.__kwdefaults__):
            for number, (code, namespace) in enumerate(self._functions):
                if code == value.__code__ and namespace is value.__globals__:
                    return _script_function, (number,)
        return NotImplemented


def _script_function(number: int) -> None:
    """In a pickle, this name stands for a function of the script's, such as a defaultdict's."""


def _inner_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            if constant.co_name not in _COMPREHENSIONS:
                yield constant
            yield from _inner_code(constant)
