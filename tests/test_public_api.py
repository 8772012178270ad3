"""A third party can write any built-in plugin: they import only what the plugin API's page documents."""

import ast
import subprocess
import sys
from importlib import import_module

import pytest

from tools.plugin_api import MODULES, PAGE, ROOT, exported, find, page

BUILT_INS = ROOT / "plugins/pointsmith_plugins"


def documented():
    names = set()
    for line in PAGE.read_text().splitlines():
        if line.startswith("## "):
            names.add(module := line[3:])
        elif line.startswith("### "):
            names.add(f"{module}.{line[4:]}")
    return names


def taken_from_host(source):
    """The line and full name of each import from the host, and of each attribute of a module that was imported."""
    nodes, modules = list(ast.walk(ast.parse(source))), {}
    for node in nodes:
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            name = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
            if name.partition(".")[0] == "pointsmith":
                yield node.lineno, name
            if name in MODULES:
                modules[alias.asname or alias.name] = name
    for node in nodes:
        if isinstance(node, ast.Attribute) and (module := modules.get(ast.unparse(node.value))):
            yield node.lineno, f"{module}.{node.attr}"


def test_the_built_ins_import_only_documented_names():
    allowed = documented()
    assert not [
        f"{file.relative_to(ROOT)}:{line}: {name}"
        for file in sorted(BUILT_INS.rglob("*.py"))
        for line, name in taken_from_host(file.read_text())
        if name not in allowed
    ]


@pytest.mark.parametrize(
    "source",
    [
        "from pointsmith.base.errors import JobError",
        "def late():\n    from pointsmith.kit import extras",
        "import pointsmith.engine",
        "import pointsmith as host\nhost.engine",
        "from pointsmith import library\nlibrary.missing",
    ],
)
def test_a_private_name_is_noticed_however_it_is_imported(source):
    assert {name for _, name in taken_from_host(source)} - documented()


def test_the_page_is_what_the_docstrings_give():
    assert PAGE.read_text() == page(), "Run `make docs`."


@pytest.mark.parametrize("module", MODULES)
def test_every_public_name_exists_and_has_a_docstring(module):
    for name in exported(module):
        getattr(import_module(module), name)
    assert not [name for name in exported(module) if not find(module, name)[1][1]]


def test_importing_the_api_loads_no_large_library():
    code = "import sys, pointsmith.kit.http; from pointsmith import hookimpl; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"duckdb", "httpx", "pyarrow", "pydantic"} & set(loaded)


def test_no_files_import_each_other_in_a_circle():
    """Imports inside functions and for type checking count too."""
    from graphlib import TopologicalSorter

    import grimp

    graph = grimp.build_graph("pointsmith", "pointsmith_plugins", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) - {module} for module in graph.modules}
    TopologicalSorter(imports).prepare()  # Its error names the circle.
