"""In the host: finds the variables of init and of helper modules that messages may change.

It follows values through assignments, calls and containers, in any order. In doubt, a variable counts as changed.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable, Mapping
from math import inf
from typing import Any

from pointsmith.scripting.sandbox.caches import Caches
from pointsmith.scripting.sandbox.makers import called, is_consumed, is_left_empty, name_of
from pointsmith.scripting.sandbox.rules import STANDARD_MODULES
from pointsmith.scripting.sandbox.scopes import Comprehension, Function, Scopes, Variable, bound_by

_CHANGING = frozenset(
    """
    add append appendleft clear difference_update discard extend extendleft insert intersection_update move_to_end pop
    popitem popleft remove reverse rotate send setdefault sort subtract symmetric_difference_update update
    Add AddFirst Clear Insert Merge Remove RemoveAll RemoveAt ReplaceAll
    """.split()  # noqa: SIM905
)
_GIVE_AN_ITEM = frozenset({"get", "max", "min", "next", "pop", "popleft", "setdefault"})
_GIVE_A_COPY = frozenset(
    {"copy", "dict", "filter", "iter", "list", "reversed", "set", "sorted", "tuple", "values"}
    | {"OrderedDict", "chain", "cycle", "deque", "dropwhile", "filterfalse", "islice", "takewhile"}
)
_GIVE_PAIRS = frozenset({"enumerate", "items", "pairwise", "popitem", "product", "zip", "zip_longest"})
_CLASSES = frozenset({"bytearray", "Counter", "OrderedDict", "defaultdict", "deque", "dict", "list", "set", "type"})
_DISPLAYS = ast.List | ast.Tuple | ast.Set | ast.Dict | Comprehension
_MOST_WRAPPERS = 3

Value = tuple[str, Any, int]
"""A kind, what it refers to, and how many containers that the script made are around it.

"part": a lasting variable's value, or something inside it. "method": a changing method of such a part.
"function" and "module": the script's own. "class" and "unbound": a container's class, and a changing method of it.
"""
_CLASS: Value = ("class", None, 0)


def changed_variables(parser: ast.Module, init: ast.Module, helpers: Mapping[str, ast.Module]) -> set[tuple[str, str]]:
    """By module and name, without pure caches. A closure's variable or a parameter's default counts too."""
    flow = _Flow(parser, init, helpers)
    caches = Caches(flow.scopes, flow.lasting, flow.functions)
    return {
        (scope.module, name)
        for (scope, name), places in flow.changes.items()
        if not caches.is_pure((scope, name), places, flow.message_nodes)
    }


def copies_state(module: ast.Module) -> bool:
    """Whether a statement outside its functions assigns a variable and names `State`."""
    for statement in module.body:
        nodes = [] if isinstance(statement, ast.FunctionDef) else [*ast.walk(statement)]
        if any(getattr(node, "attr", "") == "State" for node in nodes) and any(any(bound_by(node)) for node in nodes):
            return True
    return False


class _Flow:
    def __init__(self, parser: ast.Module, init: ast.Module, helpers: Mapping[str, ast.Module]) -> None:
        self.scopes = scopes = Scopes(parser, init, helpers)
        self.changes: dict[Variable, set[ast.AST]] = defaultdict(set)
        self.lasting: set[Variable] = set()
        self._held: dict[object, set[Value]] = defaultdict(set)
        """By variable; by function, what it returns; by name, an attribute of `app`."""
        self._at_start: set[ast.AST] = {init, *helpers.values()}
        self._for_messages: set[ast.AST] = {parser}
        self._in_parser = set(ast.walk(parser))
        self._temporary = _own_variables(parser, scopes)
        self._init_level = set(scopes.body[init])
        self._containers: set[Variable] = set()
        """Those that `+=` changes in place."""
        self._left_empty: set[Variable] = set()
        self._consumed: set[Variable] = set()
        self._defaultdicts: set[Variable] = set()
        known = None
        while known != (known := self._facts()):
            for runner in [*self._at_start]:
                self._run(runner, for_message=False)
            for runner in [*self._for_messages]:
                self._run(runner, for_message=True)
        self.message_nodes = [node for runner in self._for_messages for node in scopes.body[runner]]
        self._note_missing_keys()

    def functions(self, node: ast.expr) -> list[Function]:
        return [target for kind, target, _ in self._values(node) if kind == "function"]

    def _facts(self) -> tuple[int, ...]:
        return sum(map(len, self._held.values())), len(self._at_start), len(self._for_messages), len(self._consumed)

    def _note_missing_keys(self) -> None:
        """Reading a defaultdict adds the key. That shows if messages also look at which keys it has."""
        read: dict[Variable, set[ast.AST]] = defaultdict(set)
        seen_whole = set()
        for node in self.message_nodes:
            if isinstance(node, ast.Name | ast.Attribute):
                for variable in self._parts(node) & self._defaultdicts:
                    if isinstance(self.scopes.parent_of[node], ast.Subscript):
                        read[variable].add(node)
                    elif variable[1] == name_of(node):
                        seen_whole.add(variable)
        for variable in seen_whole & read.keys():
            self.changes[variable] |= read[variable]

    def _run(self, runner: ast.AST, *, for_message: bool) -> None:
        for node in self.scopes.body[runner]:
            self._follow(node, runner, for_message)
            if for_message:
                self._note_effects(node)
                continue
            for name in bound_by(node):
                variable = self.scopes.variable(name, node)
                if not isinstance(node, ast.FunctionDef | ast.alias) and self._outlives_its_call(variable):
                    self._make_lasting(variable)
            if isinstance(node, ast.Call):
                self._at_start.update(self.functions(node.func))
            elif isinstance(node, Function):
                self._at_start.update(each for name in _decorators(node) for each in self.functions(name))
                for parameter, default in _defaults(node):
                    if isinstance(default, _DISPLAYS | ast.Call):
                        self._make_lasting((self.scopes.inner[node], parameter))

    def _outlives_its_call(self, variable: Variable) -> bool:
        scope, name = variable
        if not isinstance(scope.node, Function):
            return scope.node is None
        inner = [each for each in self.scopes.body[scope.node] if isinstance(each, Function)]
        return any(
            isinstance(node, ast.Name) and node.id == name and self.scopes.variable(name, node) == variable
            for function in inner
            for node in ast.walk(function)
        )

    def _make_lasting(self, variable: Variable) -> None:
        if variable not in self._temporary:
            self.lasting.add(variable)
            self._held[variable].add(("part", variable, 0))

    def _follow(self, node: ast.AST, runner: ast.AST, for_message: bool) -> None:
        held, variable = self._held, self.scopes.variable
        match node:
            case ast.Assign(targets=targets, value=value):
                for target in targets:
                    self._assign(target, self._values(value), for_message)
            case ast.AnnAssign(target=target, value=ast.expr() as value) | ast.NamedExpr(target=target, value=value):
                self._assign(target, self._values(value), for_message)
            case ast.For(target=target, iter=items) | ast.comprehension(target=target, iter=items):
                self._assign(target, _wrapped(self._values(items), -1), for_message)
            case ast.Return(value=ast.expr() as value):
                held[runner] |= self._values(value)
            case ast.Yield(value=ast.expr() as value):
                held[runner] |= _wrapped(self._values(value), 1)
            case ast.Lambda():
                held[node] |= self._values(node.body)
            case ast.FunctionDef():
                held[variable(node.name, node)].add(("function", node, 0))
                for decorator in (each for name in node.decorator_list for each in self.functions(name)):
                    self._pass(decorator, [{("function", node, 0)}], {})
                    held[variable(node.name, node)] |= held[decorator]
            case ast.Match():
                for capture in (each for case in node.cases for each in ast.walk(case.pattern)):
                    for name in bound_by(capture):
                        held[variable(name, capture)] |= self._values(node.subject)
            case ast.Import():
                for alias in (each for each in node.names if each.name in self.scopes.modules):
                    held[variable(alias.asname or alias.name, node)].add(("module", self.scopes.modules[alias.name], 0))
            case ast.ImportFrom(module=str(name)) if module := self.scopes.modules.get(name):
                for alias in node.names:
                    for member in module.names if alias.name == "*" else [alias.name]:
                        held[variable(alias.asname or member, node)] |= held[module, member]
            case ast.Call():
                arguments = [self._values(each) for each in node.args]
                for function in self.functions(node.func):
                    self._pass(function, arguments, {each.arg: self._values(each.value) for each in node.keywords})
                if called(node) in ("filter", "map") and node.args:
                    for function in self.functions(node.args[0]):
                        self._pass(function, [_wrapped(each, -1) for each in arguments[1:]], {})
                if isinstance(node.func, ast.Attribute) and node.func.attr in _CHANGING:
                    self._put_in(node.func.value, set().union(*arguments))
        if isinstance(node, Function):
            for parameter, default in _defaults(node):
                held[self.scopes.inner[node], parameter] |= self._values(default)

    def _pass(self, function: Function, arguments: list[set[Value]], named: Mapping[Any, set[Value]]) -> None:
        scope, signature = self.scopes.inner[function], function.args
        names = [each.arg for each in (*signature.posonlyargs, *signature.args)]
        for name, values in (*zip(names, arguments, strict=False), *named.items()):
            self._held[scope, name] |= values
        if signature.vararg:
            self._held[scope, signature.vararg.arg] |= _wrapped(set().union(*arguments[len(names) :]), 1)
        if signature.kwarg:
            self._held[scope, signature.kwarg.arg] |= _wrapped(set().union(*named.values()), 1)

    def _assign(self, target: ast.expr, values: set[Value], for_message: bool) -> None:
        match target:
            case ast.Name():
                variable = self.scopes.variable(target.id, target)
                if variable not in self._temporary or target not in self._init_level:
                    self._held[variable] |= values
                maker = getattr(self.scopes.parent_of[target], "value", target)
                if self._makes_container(maker):
                    self._containers.add(variable)
                if not for_message:
                    self._note_maker(variable, maker)
            case ast.Tuple() | ast.List():
                for each in target.elts:
                    self._assign(each, _wrapped(values, -1), for_message)
            case ast.Subscript():
                self._put_in(target.value, values)
            case ast.Attribute():
                self._for_messages.update(function for kind, function, _ in values if kind == "function")
                if for_message:  # What init sets on `app` is copied for each message.
                    self._held[target.attr] |= values

    def _note_maker(self, variable: Variable, maker: ast.expr) -> None:
        functions = self.functions(maker.func) if isinstance(maker, ast.Call) else []
        nodes = (node for function in functions for node in self.scopes.body[function])
        if any(isinstance(node, ast.Yield | ast.YieldFrom) for node in nodes) or (is_consumed(maker) and not functions):
            self._consumed.add(variable)
        if is_left_empty(maker):
            self._left_empty.add(variable)
        if called(maker) == "defaultdict":
            self._defaultdicts.add(variable)

    def _put_in(self, container: ast.expr, values: set[Value]) -> None:
        if isinstance(container, ast.Name):
            self._held[self.scopes.variable(container.id, container)] |= _wrapped(values, 1)

    def _note_effects(self, node: ast.AST) -> None:
        if isinstance(node, ast.Name | ast.Attribute | ast.Lambda):
            for kind, target, _ in self._values(node):
                if kind == "function":
                    self._for_messages.add(target)
                elif kind == "method" or (kind == "part" and target in self._consumed and target[1] == name_of(node)):
                    self.changes[target].add(node)
        match node:
            case ast.Subscript(ctx=ast.Store() | ast.Del()):
                self._change(node.value, node)
            case ast.AugAssign(target=ast.Name() as target):
                if self._makes_container(node.value) or self.scopes.variable(target.id, target) in self._containers:
                    self._change(target, node)
                for variable in self._parts(target) & self._left_empty:
                    self.changes[variable].add(node)
            case ast.Call() if called(node) == "pack_into":
                for buffer in node.args[:2]:  # It follows the format, unless a Struct has that.
                    if any(variable in self._containers for variable in self._parts(buffer)):
                        self._change(buffer, node)
            case ast.Call(func=function, args=[first, *_]):
                if getattr(function, "id", "") == "next" or ("unbound", None, 0) in self._values(function):
                    self._change(first, node)
            case ast.Name(ctx=ast.Store() | ast.Del()) if node not in self._in_parser:
                scope, _ = variable = self.scopes.variable(node.id, node)
                if scope.node is None:
                    self._make_lasting(variable)
                if variable in self.lasting and scope is not self.scopes.scope_of[node]:
                    self.changes[variable].add(node)

    def _makes_container(self, node: ast.expr) -> bool:
        if isinstance(node, ast.BinOp):
            return self._makes_container(node.left)
        return isinstance(node, _DISPLAYS) or (isinstance(node, ast.Call) and _CLASS in self._values(node.func))

    def _change(self, container: ast.expr, at: ast.AST) -> None:
        for variable in self._parts(container):
            self.changes[variable].add(at)

    def _parts(self, node: ast.expr) -> set[Variable]:
        """The lasting variables that the value may be, or be inside."""
        return {variable for kind, variable, wrappers in self._values(node) if kind == "part" and not wrappers}

    def _values(self, node: ast.AST) -> set[Value]:
        match node:
            case ast.Name() | ast.Attribute() if name_of(node) in _CLASSES:
                return {_CLASS, *self._named(node)}
            case ast.Name() | ast.Attribute():
                return self._named(node)
            case ast.Subscript(slice=ast.Slice()):
                return _copied(self._values(node.value))
            case ast.Subscript() | ast.Starred():
                return _wrapped(self._values(node.value), -1)
            case ast.BinOp():
                return _copied(self._union([node.left, node.right]))
            case ast.BoolOp():
                return self._union(node.values)
            case ast.IfExp():
                return self._union([node.body, node.orelse])
            case ast.NamedExpr():
                return self._values(node.value)
            case ast.List() | ast.Tuple():
                return _wrapped(self._union(node.elts), 1)
            case ast.Dict():
                return _wrapped(self._union(node.values), 1)
            case ast.ListComp(elt=item) | ast.GeneratorExp(elt=item) | ast.DictComp(value=item):
                return _wrapped(self._values(item), 1)
            case ast.Lambda():
                return {("function", node, 0)}
            case ast.Call():
                return self._results(node)
        return set()

    def _named(self, node: ast.Name | ast.Attribute) -> set[Value]:
        if isinstance(node, ast.Name):
            return {*self._held[self.scopes.variable(node.id, node)]}
        found = {*self._held[node.attr]}
        for kind, target, wrappers in self._values(node.value):
            if kind == "module":
                found |= self._held[target, node.attr]
            elif node.attr in _CHANGING and not wrappers and kind in ("part", "class"):
                found.add(("method" if kind == "part" else "unbound", target, 0))
            elif kind == "part":  # A named tuple's field.
                found.add((kind, target, max(wrappers - 1, 0)))
        return found

    def _results(self, call: ast.Call) -> set[Value]:
        found = {value for function in self.functions(call.func) for value in self._held[function]}
        name = called(call)
        if name == "type":
            found.add(_CLASS)
        elif name == "defaultdict":  # Whoever reads it runs its factory.
            found |= {("function", factory, 1) for each in call.args[:1] for factory in self.functions(each)}
        elif name == "ChainMap":  # It writes to its first dict.
            found |= self._union(call.args[:1]) | _copied(self._union(call.args[1:]))
        elif name in _GIVE_AN_ITEM | _GIVE_A_COPY | _GIVE_PAIRS:
            owner = getattr(call.func, "value", None)
            given = self._union([owner] if owner and getattr(owner, "id", "") not in STANDARD_MODULES else call.args)
            if name == "dict":
                found |= _wrapped(self._union(each.value for each in call.keywords), 1)
            if name in _GIVE_AN_ITEM:
                found |= _wrapped(given, -1) | self._union(call.args[1:])
            else:
                found |= _wrapped(_copied(given), name in _GIVE_PAIRS)
        return found

    def _union(self, nodes: Iterable[ast.expr]) -> set[Value]:
        return {value for node in nodes for value in self._values(node)}


def _own_variables(parser: ast.Module, scopes: Scopes) -> set[Variable]:
    """Those that the parser assigns before it reads them. They last for one message, whatever init called so."""
    uses: dict[Variable, list[ast.Name]] = defaultdict(list)
    for node in scopes.body[parser]:
        if isinstance(node, ast.Name):
            uses[scopes.variable(node.id, node)].append(node)
    return {
        variable
        for variable, names in uses.items()
        if all(any(_assigned_before(store, name, scopes) for store in names) for name in names)
    }


def _assigned_before(store: ast.Name, use: ast.Name, scopes: Scopes) -> bool:
    statement: ast.AST = store
    while not isinstance(statement, ast.stmt):
        statement = scopes.parent_of[statement]
    if not isinstance(store.ctx, ast.Store) or isinstance(statement, ast.AugAssign):
        return False
    block = statement if isinstance(statement, ast.For) else scopes.parent_of[statement]
    start = statement.lineno, statement.col_offset
    if not isinstance(statement, ast.For):
        start = statement.end_lineno or 0, statement.end_col_offset or 0
    return store is use or (start <= (use.lineno, use.col_offset) and use.lineno <= getattr(block, "end_lineno", inf))


def _wrapped(values: set[Value], more: int) -> set[Value]:
    return {(kind, target, min(max(wrappers + more, 0), _MOST_WRAPPERS)) for kind, target, wrappers in values}


def _copied(values: set[Value]) -> set[Value]:
    return {(kind, target, max(wrappers, 1)) for kind, target, wrappers in values}


def _decorators(function: Function) -> list[ast.expr]:
    return function.decorator_list if isinstance(function, ast.FunctionDef) else []


def _defaults(function: Function) -> list[tuple[str, ast.expr]]:
    signature = function.args
    positional = zip([*signature.posonlyargs, *signature.args][::-1], signature.defaults[::-1], strict=False)
    named = zip(signature.kwonlyargs, signature.kw_defaults, strict=True)
    return [(parameter.arg, default) for parameter, default in (*positional, *named) if default]
