"""Which scripts change the variables of init, and so must run in order."""

import textwrap

import pytest

INIT = """
import re
T = {"a": {"n": 0}}
L = []
def bump(d): d["n"] += 1
def part(): return T["a"]
def parse(text): return re.compile(text + app.Params["suffix"])
def build(): T["b"] = {}
build()
for row in T.values(): pass
"""

CHANGING = [
    "T['a']['n'] += 1",
    "del T['a']",
    "x = T.get('a'); x.update(n=1)",
    "bump(T['a'])",
    "bump(d=part())",
    "for _, x in T.items(): x['n'] = 1",
    "[x.clear() for x in list(T.values())]",
    "dict(T)['a']['n'] = 1",
    "d = dict; d.update(T, b=1)",
    "add = L.append; add(1)",
    "x = L; x += [1]",
    "L += input.Text.split()",
    "if input.Topic:\n    T = {}\nT['b'] = 1",
    "app.Tags = T; app.Tags['b'] = 1",
    "build()",
    # These look like caches, but what they hold shows in the records.
    "k = input.Topic\nif k not in T:\n    T[k] = input.Json['v']",
    "k = input.Topic\nv = input.Json['v']\nif k not in T:\n    T[k] = v",
    "k = input.Topic\nif k not in T:\n    T[k] = len(T)",
    "k = input.Topic\nif k not in T:\n    T[k] = True\n    app.WriteEvent('new')",
    "k = input.Topic\nnew = False\nif k not in T:\n    T[k] = new = True",
    "k = input.Topic\nif k in T:\n    app.Skip()\nT[k] = True",
    "k = input.Topic\nif k not in T:\n    T[k] = []\nT[k].append(1)",
    "k = input.Topic\nif k not in T:\n    T[k] = 1\napp.WritePoint('n', len(T))",
    "T.setdefault(input.Topic, []).append(1)",
]
HARMLESS = [
    "x = T['a']['n']; x += 1",
    "row = {'t': T['a']}; row['u'] = 1",
    "x = dict(T); x['b'] = 1",
    "x = T['a'].copy(); x.update(n=1)",
    "x = sorted(L); x.append(1)",
    "out = []; out.append(T['a'])",
    "bump({'n': 0})",
    "T = {}; T['a'] = 1",
    "k = input.Topic\nif k not in T:\n    T[k] = parse(k)\nT[k].match('a')",
    "k = input.Topic\nif len(T) > 99:\n    T.clear()\nif k not in T:\n    T[k] = app.Lookup('t', k)\nT[k]",
    "k = input.Topic\nv = T.get(k)\nif v is None:\n    v = T[k] = k.upper()",
    "a, b = input.Json\nk = a, b\nif k not in T:\n    T[k] = a + b",
    "def f(k):\n    if k in T:\n        return T[k]\n    v = parse(k)\n    T[k] = v\n    return v\nf(input.Topic)",
    "def f(k):\n    try:\n        return T[k]\n    except KeyError:\n        T[k] = k * 2\n        return T[k]\nf(1)",
    "T.setdefault(input.Topic, input.Topic.split('/'))",
]


@pytest.mark.parametrize("parser", CHANGING + HARMLESS)
def test_only_a_change_that_can_show_in_the_records_makes_a_job_stateful(script, parser):
    assert script(parser, init=INIT).processor.stateful == (parser in CHANGING)


@pytest.mark.parametrize(
    ("init", "parser", "changes"),
    [
        ("x = itertools.count()", "numbered = list(zip(x, input.Json))", True),
        ("x = (n for n in range(9))", "two = list(itertools.islice(x, 2))", True),
        ("def numbers():\n    yield 1\nx = numbers()", "for n in x: break", True),
        ("x = zlib.decompressobj()", "x.decompress(input.Bytes)", True),
        ("x = bytearray()", "x += input.Bytes", True),
        ("x = bytearray(4)", "struct.pack_into('i', x, 0, 1)", True),
        ("x = set()", "y = x; y |= input.Headers.keys()", True),
        ("x = {'a': []}", "y = x['a']; y += input.Json", True),
        ("x = defaultdict(lambda: len(x))", "x[input.Topic]", True),
        ("n = itertools.count(); x = defaultdict(lambda: next(n))", "x[input.Topic]", True),
        ("x = defaultdict(int)", "new = input.Topic not in x; x[input.Topic]", True),
        ("x = [[1]]", "list(map(lambda row: row.append(1), x))", True),
        ("x = {'a': {}}", "for row in itertools.chain(x.values()): row['n'] = 1", True),
        ("x = {}\ndef f(**named): named['d']['n'] = 1", "f(d=x)", True),
        ("x = {}", "dict(d=x)['d']['n'] = 1", True),
        ("x = {}", "ChainMap(x)['n'] = 1", True),
        ("x = namedtuple('X', 'seen')([])", "x.seen.append(1)", True),
        ("x = 'a,b'.count(',')", "app.WritePoint('n', x)", False),
        ("x = list(map(str, range(9)))", "for text in x: pass", False),
        ("pairs = zip('ab', 'cd'); x = dict(pairs)", "x[input.Topic]", False),
        ("x = bytearray([1, 2])", "app.WritePoint('n', x[0])", False),
        ("x = defaultdict(lambda: 'unknown', a='A')", "x[input.Topic]", False),
        ("x = defaultdict(list)\nx['a'].append(1)", "x.get(input.Topic)", False),
        ("x = defaultdict(list)\nx['a'].append(1)", "y = x[input.Topic]; len(y)", False),
        ("x = {'a': 1}", "ChainMap({}, x)['n'] = 1", False),
    ],
)
def test_a_change_needs_no_assignment_or_method_that_shows_it(script, init, parser, changes):
    imports = "import itertools, struct, zlib\nfrom collections import ChainMap, defaultdict, namedtuple\n"
    assert script(parser, init=imports + init).processor.stateful == changes


@pytest.mark.parametrize(
    "parser", ["import helper as h\nh.seen.add(1)", "from helper import *\nnote(1)", "import helper\nhelper.attach()"]
)
def test_changes_are_followed_into_helpers_and_callbacks(script, parser):
    helper = """
        seen = set()
        def note(value): seen.add(value)
        def attach(): app.ValueProcessor = lambda name, value: note(value)
    """
    assert script(parser, files={"helper.py": textwrap.dedent(helper)}).processor.stateful
