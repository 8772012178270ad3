"""Makes a parser's variables local. Python reads those much faster than globals that come and go with each message."""

import ast
from types import CodeType

from pointsmith.scripting import names as script_names
from pointsmith.scripting.sandbox.rules import BUILTINS


def with_local_variables(parser: ast.Module, file: str) -> CodeType:
    """The code of a function that runs the parser, which has compiled as a module already.

    Only for a parser with no init script, helper module or `import *`: those could see its variables, or keep them.
    """
    declared = {name for node in ast.walk(parser) if isinstance(node, ast.Global) for name in node.names}
    # `max = max(values)` reads the built-in first, which a local variable would hide.
    stay_global = ast.Global(sorted({*declared, *BUILTINS, *script_names.__all__}))
    wrapper = ast.parse("def parser(): pass")
    function = wrapper.body[0]
    assert isinstance(function, ast.FunctionDef)
    function.body = [stay_global, *parser.body]
    module = compile(ast.fix_missing_locations(wrapper), file, "exec", dont_inherit=True, optimize=0)
    return next(constant for constant in module.co_consts if isinstance(constant, CodeType))
