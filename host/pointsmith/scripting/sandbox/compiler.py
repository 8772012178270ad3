"""In the host: reads and compiles a script, its init script, and the helper modules that they import."""

import ast
import builtins
import dis
import marshal
import sys
import warnings
from collections.abc import Collection, Iterator
from importlib.util import decode_source
from pathlib import Path
from types import CodeType

from pointsmith.base.errors import JobError, did_you_mean
from pointsmith.base.unsaved import python_files, read_bytes
from pointsmith.registry.loading import registry
from pointsmith.scripting.coverage import count_lines
from pointsmith.scripting.program import Program, Script, located
from pointsmith.scripting.sandbox.effects import changed_variables, copies_state
from pointsmith.scripting.sandbox.policy import Policy
from pointsmith.scripting.sandbox.rules import BUILTINS, EDITOR_MODULE, STANDARD_MODULES
from pointsmith.scripting.sandbox.scoping import with_local_variables

_MISSING_BUILTINS = vars(builtins).keys() - BUILTINS - {"input"}
# Through these a callback can see or change where it is in the message.
_TOKEN_ACCESS = frozenset(
    {"Token", "Add", "AddFirst", "AddAfterSelf", "AddBeforeSelf", "Insert", "Merge", "Clear"}
    | {"Remove", "RemoveAt", "RemoveAll", "Replace", "ReplaceAll"}
)


def compile_program(parser: Path, init: Path | None, folder: Path, coverage: bool) -> Program:
    """Raises `JobError` for a file that cannot be read, bad syntax, and whatever the sandbox refuses."""
    compiler = _Compiler(folder, coverage)
    main = [compiler.compile(init), compiler.compile(parser)] if init else [compiler.compile(parser, alone=True)]
    compiler.refuse_missing_builtins(main)
    for helper in compiler.helpers.values():
        compiler.refuse_missing_builtins([helper])
    policies = compiler.policies.values()
    attributes = frozenset(name for policy in policies for name in policy.attributes)
    init_tree = _tree(main[0]) if init else ast.Module([], [])
    helpers = {name: _tree(helper) for name, helper in compiler.helpers.items()}
    return Program(
        parser=main[-1],
        init=main[0] if init else None,
        helpers=compiler.helpers,
        plugin_modules=compiler.plugin_modules,
        imports=frozenset(name for policy in policies for name in policy.imports),
        attributes=attributes,
        touches_tokens=bool(attributes & _TOKEN_ACCESS) or any(policy.sets_items for policy in policies),
        changed_variables=frozenset(changed_variables(_tree(main[-1]), init_tree, helpers) if init or helpers else ()),
        copies_state=any(map(copies_state, (init_tree, *helpers.values()))),
    )


def _tree(script: Script) -> ast.Module:
    """As it was written, without the policy's guards."""
    with warnings.catch_warnings(action="ignore"):
        return ast.parse("\n".join(script.lines))


class _Compiler:
    def __init__(self, folder: Path, coverage: bool) -> None:
        self.coverage = coverage
        self.folders = [folder, folder.resolve().parent / "lib"]
        self.helpers: dict[str, Script] = {}
        self.plugin_modules: dict[str, object] = {}
        self.policies: dict[str, Policy] = {}

    def compile(self, path: Path, importers: tuple[str, ...] = (), *, alone: bool = False) -> Script:
        source, file, policy = _read(path), str(path.resolve()), Policy()
        lines = source.split("\n")
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = policy.visit(ast.parse(source, file))
                if self.coverage:
                    count_lines(tree, file)
                code = compile(ast.fix_missing_locations(tree), file, "exec", dont_inherit=True, optimize=0)
        except SyntaxError as error:
            raise JobError(located(file, lines, error.lineno or 1, error.msg)) from None
        except (ValueError, RecursionError) as error:
            raise JobError(f"{path} cannot be compiled: {error}") from None
        self.policies[file] = policy
        for name, line in policy.imports.items():
            if problem := self._import(name, importers):
                raise JobError(located(file, lines, line, problem))
        if alone and not self.helpers and not policy.star_imports:
            with warnings.catch_warnings(action="ignore"):
                code = with_local_variables(tree, file)
        return Script(file, lines, marshal.dumps(code), frozenset(_assigned(code)), frozenset(policy.star_imports))

    def _import(self, name: str, importers: tuple[str, ...]) -> str | None:
        """Compiles the module if it is a helper, or says why it cannot be imported."""
        if name in STANDARD_MODULES or name == EDITOR_MODULE or name in self.helpers:
            return None
        if name in importers:
            return f"helper modules cannot import each other in a circle: {' -> '.join([*importers, name])}"
        files = {file.stem: file for folder in reversed(self.folders) for file in python_files(folder)}
        if name in files:
            self.helpers[name] = self.compile(files[name], (*importers, name))
            return None
        try:
            self.plugin_modules[name] = registry().reference("script_helpers", name)
        except JobError as error:
            offered = sorted({*STANDARD_MODULES, *registry().names("script_helpers")})
            hint = did_you_mean(name, [*STANDARD_MODULES, *files])
            if name.partition(".")[0] not in sys.stdlib_module_names:
                hint += f" {error} `pointsmith plugins` lists and installs plugins."
            return (
                f"the module {name!r} is not allowed in scripts.{hint} Scripts can import {', '.join(offered)}, "
                "and helper modules in the job's folder or in lib/ beside it."
            )
        return None

    def refuse_missing_builtins(self, scripts: Collection[Script]) -> None:
        """`scripts` share their variables, and one of those may well be called `open` or `id`."""
        if any(script.star_imports for script in scripts):
            return
        missing = _MISSING_BUILTINS.difference(*(self.policies[script.file].bound for script in scripts))
        for script in scripts:
            for name, line in self.policies[script.file].loaded.items():
                if name in missing:
                    raise JobError(located(script.file, script.lines, line, f"{name!r} is not allowed in scripts"))


def _read(path: Path) -> str:
    try:
        return decode_source(read_bytes(path))
    except OSError as error:
        raise JobError(f"The script {path} cannot be read: {error.strerror}.") from None
    except (SyntaxError, UnicodeError):
        raise JobError(f"The script {path} is not UTF-8 text. Save it as UTF-8.") from None


def _assigned(code: CodeType) -> Iterator[str]:
    """The global variables that the code may set or delete."""
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("STORE_NAME", "STORE_GLOBAL", "DELETE_NAME", "DELETE_GLOBAL"):
            yield instruction.argval
        elif isinstance(instruction.argval, CodeType):
            yield from _assigned(instruction.argval)
