"""State as a script's author meets it: through real workers and the store, over rejects and restarts."""

import shutil
import textwrap

import duckdb
import pytest

GOOD, BAD = {"ok": True}, {"ok": False}
COUNT = 'counts["n"] = counts.get("n", 0) + 1\nn = counts["n"]'


def job_with(project, parser, init="", helper="", **settings):
    """The parser sets `n`, which is written unless the message is bad."""
    parser = textwrap.dedent(parser) + '\nassert input.Json["ok"]\napp.WritePoint("n", n)'
    project.write("job/init.py", textwrap.dedent(init))
    project.write("job/helper.py", textwrap.dedent(helper))
    return project.job(parser, process={"script": "parser.py", "init": "init.py"}, **settings)


def written(project):
    return [value if text is None else text for value, text in project.query("SELECT value, text FROM points")]


def two_runs(project, job, *options):
    """Each starts with a reject, and has another in the middle."""
    said = ""
    for name in "ab":
        project.write_lines(f"inbox/{name}.jsonl", [BAD, GOOD, GOOD, BAD, GOOD])
        said += project.cli("run", job, *options, status=3).stderr
    return said


CACHING_HELPER = """
    cache = {}
    def counts(key):
        if key not in cache:
            cache[key] = app.State.setdefault(key, {})
        return cache[key]
"""
LAZY_HELPER = """
    _own = None
    def counts(key):
        global _own
        if _own is None:
            _own = app.State.get(key) or {}
            app.State[key] = _own
        return _own
"""
ON_TOPIC = """
    def on_topic(topic):
        global counts
        counts = app.State.setdefault("counts", {})
    app.TopicInitialization = on_topic
"""
COUNTERS_IN_STATE = {
    "taken in init": (COUNT, 'counts = app.State.setdefault("counts", {})'),
    "put there by init": (COUNT, 'counts = app.State.get("counts", {})\napp.State["counts"] = counts'),
    "taken for a topic": (COUNT, ON_TOPIC),
    "cached by a helper": (f'import helper\ncounts = helper.counts("a")\n{COUNT}', "", CACHING_HELPER),
    "held by a helper": (f'import helper\ncounts = helper.counts("a")\n{COUNT}', "", LAZY_HELPER),
    "an alias of dict": ('d = dict\nd.update(app.State, n=app.State.get("n", 0) + 1)\nn = app.State["n"]',),
    "the type of a list": ('h = app.State.setdefault("h", [])\ntype([]).append(h, 0)\nn = len(h)',),
    "a subclass of dict": (
        "from collections import defaultdict\nn = len(app.State) + 1\ndefaultdict.setdefault(app.State, str(n), 0)",
    ),
    "a bound method": ('add(0)\nn = len(app.State["h"])', 'add = app.State.setdefault("h", []).append'),
    "a method bound early": ("add(0)\nn = len(h)", 'h = app.State.get("h", [])\nadd = h.append\napp.State["h"] = h'),
    "a default": ("n = bump()", 'def bump(h=app.State.setdefault("h", [])):\n    h += [0]\n    return len(h)'),
    "merged in place": ('app.State |= {"n": app.State.get("n", 0) + 1}\nn = app.State["n"]',),
    "under two keys": (
        'if not app.State:\n    app.State["a"] = app.State["b"] = []\n'
        'app.State["a"].append(0)\nn = len(app.State["b"])',
    ),
}
COUNTERS_IN_VARIABLES = {
    "a dict": (COUNT, "counts = {}"),
    "a Counter": ('counts.update("n")\nn = counts["n"]', "import collections\ncounts = collections.Counter()"),
    "nested defaultdicts": (
        'counts["a"][1, 2] += 1\nn = counts["a"][1, 2]',
        "from collections import defaultdict\ncounts = defaultdict(lambda: defaultdict(lambda: 0))",
    ),
    "a defaultdict of lists": (
        'seen["a"].append(0)\nn = len(seen["a"])',
        "from collections import defaultdict\nseen = defaultdict(list)",
    ),
    "a defaultdict that numbers its keys": (
        "n = ids[input.Time]",
        "from collections import defaultdict\nids = defaultdict(lambda: len(ids) + 1)",
    ),
    "a bytearray that is added to": ("frame += input.Bytes[:1]\nn = len(frame)", "frame = bytearray()"),
    "a set": ("seen.add(len(seen))\nn = len(seen)", "seen = set()"),
    "a deque": ("n = last[-1] + 1\nlast.append(n)", "from collections import deque\nlast = deque([0], 2)"),
    "an OrderedDict": (
        "n = last.popitem()[0] + 1\nlast.update({n: 0})\nlast.move_to_end(n)",
        "from collections import OrderedDict\nlast = OrderedDict({0: 0})",
    ),
    "a dict put in an OrderedDict": (
        f'counts = last.setdefault("a", {{}})\n{COUNT}',
        "from collections import OrderedDict\nlast = OrderedDict()",
    ),
    "a dict put in a deque": (
        f"if not last:\n    last.append({{}})\ncounts = last[0]\n{COUNT}",
        "from collections import deque\nlast = deque()",
    ),
    "a dict put in a tuple": (f'counts = pairs.setdefault("a", (0, {{}}))[1]\n{COUNT}', "pairs = {}"),
    "a dict that a helper assigns": (
        f"import helper\ncounts = helper.counts()\n{COUNT}",
        "",
        "own = None\ndef counts():\n    global own\n    own = own or {}\n    return own",
    ),
    "a bytearray": ('frames.setdefault("a", bytearray()).append(0)\nn = len(frames["a"])', "frames = {}"),
    "a set's unbound method": ("set.add(seen, len(seen))\nn = len(seen)", "seen = set()"),
    "a helper's number": (
        "from helper import bump\nn = bump()",
        "",
        "total = 0\ndef bump():\n    global total\n    total += 1\n    return total",
    ),
    "a closure": (
        "n = bump()",
        """
        def counter():
            total = 0
            def bump():
                nonlocal total
                total += 1
                return total
            return bump
        bump = counter()
        """,
    ),
    "a default": ("n = bump()", "def bump(seen=[]):\n    seen.append(0)\n    return len(seen)"),
}


@pytest.mark.parametrize("scripts", COUNTERS_IN_STATE.values(), ids=COUNTERS_IN_STATE)
def test_a_count_in_state_is_saved_and_undone_by_whatever_route(project, scripts):
    said = two_runs(project, job_with(project, *scripts))
    assert written(project) == [1, 2, 3, 4, 5, 6]
    assert "afresh" not in said


@pytest.mark.parametrize("scripts", COUNTERS_IN_VARIABLES.values(), ids=COUNTERS_IN_VARIABLES)
def test_a_count_in_a_variable_of_init_or_a_helper_is_saved_and_undone(project, scripts):
    two_runs(project, job_with(project, *scripts), "--workers", 2)
    assert written(project) == [1, 2, 3, 4, 5, 6]


def test_a_count_in_init_does_not_depend_on_the_number_of_workers(project):
    project.write_lines("inbox/a.jsonl", [GOOD] * 30_000)
    project.cli("run", job_with(project, COUNT, "counts = {}"), "--workers", 2)
    assert project.query("SELECT count(DISTINCT value), max(value) FROM points") == [(30_000, 30_000)]


def test_a_variable_that_starts_afresh_says_so(project):
    project.write_lines("inbox/a.jsonl", [GOOD])
    project.cli("run", job_with(project, COUNT, "counts = {}"))
    project.write_lines("inbox/b.jsonl", [GOOD])
    job = job_with(project, "n = next(numbers)", "numbers = (each for each in range(9))")
    said = project.cli("run", job).stderr
    assert "init.counts starts afresh" in said
    assert "init.numbers will start afresh" in said


def test_aliases_hold_over_a_worker_that_is_killed(project):
    init = 'counts = app.State.setdefault("counts", {})\nown = []'
    parser = f'{COUNT} * 10 + len(own)\nown.append(0)\nwhile "hang" in input.Json: pass'
    for name, messages in {"a": [GOOD], "b": [GOOD, {"hang": 1}, GOOD]}.items():
        project.write_lines(f"inbox/{name}.jsonl", messages)
        project.cli("run", job_with(project, parser, init, limits={"seconds": 1}), status=None)
    assert written(project) == [10, 21, 32]


def test_the_oldest_key_is_evicted_after_rejects_and_restarts(project):
    parser = """
        if not app.State:
            app.State.update(dict.fromkeys("zyxabc"))
        n = next(iter(app.State))
        del app.State[n]
    """
    two_runs(project, job_with(project, parser))
    assert written(project) == list("zyxabc")


def test_dict_and_list_are_what_they_seem_in_a_job_with_state(project):
    parser = """
        import json
        h = app.State.setdefault("h", [1])
        assert type(h) is list and type(app.State) is dict is type({}) and type(dict) is type
        assert isinstance(h, dict | list) and isinstance(input.Json, dict) and not isinstance(h, dict)
        assert dict.fromkeys("a") == dict(a=None) and list("a") + h == ["a", 1] and dict.get({}, 1) is None
        match app.State, input.Json:
            case dict({"h": list([one])}), dict():
                n = f"{json.dumps(app.State)} {h} {one} {list}"
    """
    project.write_lines("inbox/a.jsonl", [GOOD])
    project.cli("run", job_with(project, parser))
    assert written(project) == ["{\"h\": [1]} [1] 1 <class 'list'>"]


@pytest.mark.parametrize(
    ("growth", "limits", "named"),
    [
        ('app.State.setdefault("a", []).append("x" * 100_000)', {"state_size": "350kB"}, "limits.state_size"),
        ('app.State["a"] = [app.State.get("a")]', {"depth": 3}, "limits.depth"),
    ],
)
def test_state_past_a_limit_is_a_reject_that_names_it(project, growth, limits, named):
    job = job_with(project, f"{growth}\nn = 1", limits=limits)
    for name in "ab":
        project.write_lines(f"inbox/{name}.jsonl", [GOOD] * 4)
        assert named in project.cli("run", job, status=3).stderr
    assert len(written(project)) == 3


def test_a_message_that_cannot_be_stored_leaves_state_as_it_was(project):
    job = job_with(project, f'{COUNT}\napp.WriteEvent(chr(input.Json["ok"]))', 'counts = app.State.setdefault("c", {})')
    project.write_lines("inbox/a.jsonl", [{"ok": 65}, {"ok": 0xD800}, {"ok": 65}])
    assert "surrogate" in project.cli("run", job, status=3).stderr
    assert written(project) == [1, 2]


def test_a_store_with_state_by_top_level_keys_carries_on(project):
    job = job_with(
        project, 'app.State["pump"]["starts"].append(0)\nn = len(app.State["pump"]["starts"]) + app.State["é"]'
    )
    project.write("inbox/a.jsonl", "")
    project.cli("run", job)
    shutil.rmtree(project.folder / "pointsmith.duckdb.journal")  # The release that wrote such keys had none.
    with duckdb.connect(project.folder / "pointsmith.duckdb") as store:
        rows = [["pump", '{"starts": [0, 0]}'], ["\\xe9", "10"]]
        store.executemany("INSERT INTO _pointsmith.memory VALUES ('job', 'state', ?, ?)", rows)
    two_runs(project, job)
    assert written(project) == [13, 14, 15, 16, 17, 18]


@pytest.mark.parametrize(
    ("init", "read", "status"),
    [
        ('app.State.setdefault("h", [])', "0", 0),
        ('app.State.setdefault("h", [])', 'len(app.State["h"])', 3),
        ('def take(): return app.State.setdefault("h", [])\nh = take()', "len(h)", 3),
        ('offset = app.State.get("offset", 0)', "offset", 3),
    ],
)
def test_a_replay_refuses_only_a_message_that_may_read_state(project, init, read, status):
    project.write_lines("inbox/a.jsonl", [BAD])
    project.cli("run", job_with(project, "n = 0", init), status=3)
    job = job_with(project, f'input.Json["ok"] = True\nn = {read}', init)
    assert ("(state)" in project.cli("rejects", "replay", job, status=status).stderr) == bool(status)
