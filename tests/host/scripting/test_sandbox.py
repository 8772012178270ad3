"""What a script may do, and how it is told when it may not."""

import math
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from pointsmith import JobError, hookimpl
from pointsmith.registry.loading import Registry
from pointsmith.scripting.sandbox.rules import STANDARD_MODULES

UNITS = {"double": lambda value: value * 2, "TABLE": {"a": [1]}, "math": math, "_hidden": 1}


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("def f():\n n = 0\n def g():\n  nonlocal n\n  n += 1\n g()\n return n\nprint(f())", "1"),
        ("d = {'n': [1]}\nd['n'][0] += 1\napp.Entity += '!'\nprint(d, app.Entity)", "{'n': [2]} job!"),
        ("calls = []\np = a, *b = calls.append(1) or (1, 2)\nprint(calls, p, b)", "[1] (1, 2) [2]"),
        ("x: int = 1\ny: Missing\ndef f(a: Any = 2, *r: int) -> None: return a\nprint(x, f())", "1 2"),
        ("for _, _k in [(1, 2)]: print(_, _k)\ndef _helper(): ...", "1 2"),
        (
            "k = 2\nprint([k * v for v in range(3) if (w := v)], {v: 1 for v in 'a'}, sum(v for v in [k]))",
            "[2, 4] {'a': 1} 2",
        ),
        ("print(f'{1.25:.1f}', '{0.year} {x[_a]:>{n}}'.format(input.Time, x={'_a': 1}, n=2))", "1.2 2025  1"),
        ("print(str.format('{}', 1), '{v}'.format_map(input.Json), '%d' % 3)", "1 7 3"),
        ("match input.Json:\n case {'l': [1, *rest], 'v': int(v), **more} if v: print(rest, v, more)", "[2] 7 {}"),
        ("match input.Json.Type:\n case JTokenType.Array | None: pass\n case JTokenType.Object: print('o')", "o"),
        ("match input.Json:\n case dict({'l': list() as found}): print([*found])", "[1, 2]"),
        ("def g():\n yield from (1, 2)\ntry:\n print(*g(), sep='-')\nfinally:\n assert True", "1-2"),
        ("print(type(1) is int, isinstance(input.Json, dict), isinstance(input.Json['l'], JArray))", "True True True"),
        ("open = id = 1\nprint(open + id)", "2"),
        ("from __future__ import annotations\nimport math as m\nfrom math import *\nprint(m.floor(pi))", "3"),
        ("import re\nprint(re.sub(r'(\\d)', r'<\\1>', 'a1'), re.match('7', JValue('7'))[0])", "a<1> 7"),
        ("import json\nprint(json.dumps({'j': input.Json['l']}), json.loads('[1]'))", '{"j": [1, 2]} [1]'),
        ("import base64, struct\nprint(struct.unpack('>H', base64.b64decode('AQI=')))", "(258,)"),
        ("import statistics\nprint(statistics.mean(input.Json['l']))", "1.5"),
        ("from datetime import datetime as d\nprint(d.strptime('3 May 24', '%d %b %y').strftime('%F'))", "2024-05-03"),
    ],
)
def test_ordinary_python_works(script, text, printed):
    assert script(text).printed({"v": 7, "l": [1, 2]}) == [printed]


def test_every_offered_name_exists(script):
    script("\n".join(f"from {module} import {', '.join(names)}" for module, names in STANDARD_MODULES.items())).feed()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("class A: pass", "`class` is not allowed"),
        ("async def f(): pass", "`async def` is not allowed"),
        ("import os", "the module 'os' is not allowed"),
        ("import maths", "Did you mean 'math'?"),
        ("import json.decoder", "'json.decoder' is not allowed"),
        ("import pointsmith", "'pointsmith' is not allowed"),
        ("from pointsmith.script import App", "cannot import 'App'"),
        ("from json import decoder", "cannot import 'decoder' from json"),
        ("from zoneinfo import ZoneInfo", "'zoneinfo' is not allowed"),
        ("from . import x", "relative import"),
        ("from math import __loader__", "underscore"),
        ("import math as __builtins__", "two underscores"),
        ("open('notes.txt')", "'open' is not allowed"),
        ("eval('1')", "'eval' is not allowed"),
        ("getattr(app, 'State')", "'getattr' is not allowed"),
        ("__import__('math')", "two underscores"),
        ("def f(__builtins__): pass", "two underscores"),
        ("app._output", "'_output' is not allowed"),
        ("f'{app.__class__}'", "'__class__' is not allowed"),
        ("(x for x in []).gi_frame", "'gi_frame' is not allowed"),
        ("int.mro()", "'mro' is not allowed"),
        ("AttributeError().obj", "'obj' is not allowed"),
        ("JValue.Value.fset", "'fset' is not allowed"),
        ("del app.Entity", "deleting an attribute"),
        ("x = = 1", "invalid syntax"),
        ("return 1", "outside function"),
    ],
)
def test_refused_before_anything_runs_by_name_and_line(script, line, words):
    with pytest.raises(JobError) as caught:
        script(f"pass\n{line}")
    assert str(caught.value).startswith("job/parser.py, line 2: ")
    assert words in str(caught.value)
    assert str(caught.value).endswith(f"\n    {line}")


@pytest.mark.parametrize(
    "pattern",
    ["int(__class__=c)", "str(format=f)", "app._output", "{app._names: 1}", "[*__builtins__]", "{**__spec__}"],
)
def test_patterns_obey_the_same_rules(script, pattern):
    with pytest.raises(JobError, match=r"line 2: .* is not allowed"):
        script(f"match 1:\n case {pattern}: pass")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("'{0._output}'.format(app)", "'_output' is not allowed"),
        ("'{0:{1._output}}'.format(1, app)", "'_output' is not allowed"),
        ("'{a[0].gi_frame}'.format_map({'a': [1]})", "'gi_frame' is not allowed"),
        ("str.format('{0.__class__}', 1)", "'__class__' is not allowed"),
        ("list(map(type('').format, ['{0._output}'], [app]))", "'_output' is not allowed"),
        ("import math; math.pi = 3", "cannot set an attribute"),
        ("app = GetDate; app.Entity = 1", "cannot set an attribute"),
        ("GetDate.cache = 1", "cannot set an attribute"),
        ("JObject.Count = 1", "cannot set an attribute"),
        ("for Quality.Good in [1]: pass", "cannot set an attribute"),
        ("input.Json = 1", "cannot set an attribute"),
        ("app.WritePoint = print", "read-only"),
        ("type('A', (), {})", "cannot make classes"),
        ("type(int)('A', (), {})", "cannot make classes"),
        ("type(Quality)('A', (), {})", "cannot make classes"),
        ("Quality('A', 'b c')", "Error"),
        ("import re; re.enum", "offers scripts no 'enum'"),
        ("from math import *; open('notes.txt')", "'open' is not allowed"),
    ],
)
def test_refused_while_running(script, line, words):
    assert words in script(line).reject().reason


def test_helpers_come_from_the_jobs_folder_before_lib_and_are_restricted_too(script):
    files = {"a.py": "from b import B\nA = B + 1", "../lib/a.py": "A = 0", "../lib/b.py": "B = 1\n_own = 2"}
    assert script("import a\nprint(a.A)", files=files).printed() == ["2"]
    assert "Did you mean 'B'?" in script("from b import b").reject().reason
    with pytest.raises(JobError, match=r"lib/c\.py, line 1: the module 'os'"):
        script("import c", files={"../lib/c.py": "import os"})
    with pytest.raises(JobError, match="in a circle: d -> e -> d"):
        script("import d", files={"d.py": "import e", "e.py": "import d"})


@pytest.fixture
def plugins(monkeypatch):
    """Installs plugins, by the name of each one's distribution and its script helpers."""
    installed = Registry()
    monkeypatch.setattr("pointsmith.scripting.sandbox.compiler.registry", lambda: installed)

    def install(name, helpers):
        module = SimpleNamespace(pointsmith_script_helpers=hookimpl(lambda: helpers))
        installed.load(SimpleNamespace(name=name, value="", load=lambda: module), name)

    return install


def test_a_helper_whose_plugin_is_missing_disabled_or_broken_says_so(script, plugins, monkeypatch):
    with pytest.raises(JobError, match=r"line 1: .*No plugin adds the script helper 'units'.*installs plugins"):
        script("import units")
    monkeypatch.setattr("pointsmith.registry.disabled.names", lambda: {"acme-off"})
    plugins("acme-off", {"units": {}})
    plugins("acme-broken", ["units"])
    with pytest.raises(JobError, match=r"did not load: acme-broken.*is disabled: acme-off"):
        script("from units import double")


def test_a_plugins_helper_is_loaded_only_if_imported_and_is_read_only(script, plugins):
    plugins("acme", {"units": "tests.host.scripting.test_sandbox:UNITS", "broken": "no.such.module:x"})
    job = script("from units import *\nprint(double(2), TABLE['a'])\nTABLE['b'] = 1")
    assert "does not support item assignment" in job.reject().reason
    assert job.output.logs == [(0, "4 (1,)")]
    assert "no 'math'" in script("import units\nunits.math").reject().reason


def test_datetime_uses_the_jobs_clock_and_zone(script):
    text = """
        from datetime import UTC, date, datetime
        for moment in datetime.now(), datetime.now(UTC), datetime.utcnow(), datetime.fromtimestamp(0), date.today():
            print(moment)
        print(datetime(1970, 1, 1, 9).timestamp(), input.Time.astimezone().hour, type(datetime.now().tzinfo))
    """
    assert script(text, fixed_time=1_700_000_000_000_000, timezone=ZoneInfo("Asia/Tokyo")).printed() == [
        "2023-11-15 07:13:20+09:00",
        "2023-11-14 22:13:20+00:00",
        "2023-11-14 22:13:20+00:00",
        "1970-01-01 09:00:00+09:00",
        "2023-11-15",
        "0.0 12 <class 'datetime.timezone'>",
    ]


@pytest.mark.parametrize("saved", [b"\xef\xbb\xbfif 1:\r\n\tprint('\xc2\xb0')\r\n", b"if 1:\r  print('\xc2\xb0')"])
def test_scripts_saved_on_other_systems_work(script, saved):
    assert script(saved).printed() == ["°"]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_script_in_another_encoding_is_refused_by_cause(script, encoding):
    with pytest.raises(JobError, match="Save it as UTF-8"):
        script("x = 1\n\n\nprint('°')".encode(encoding))
