import copy
import random
from decimal import Decimal

import pytest

from pointsmith.api.settings import Limits
from pointsmith.records.shapes import flattener, readers
from pointsmith.scripting.tokens.paths import pointer
from pointsmith.scripting.walk.naming import point_name
from tests.support.scripts import random_document, random_value, scalars

WALK = "app.ProcessJson()"
PASS_ON = "app.ValueProcessor = lambda name, value: app.WritePoint(name, value)\n"
PLAIN = "app.ObjectProcessor = lambda name, token: None\n"


@pytest.mark.parametrize(
    ("data", "points"),
    [
        ({"motor": {"amps": [1.5, [2]]}}, [("motor.amps[0]", 1.5), ("motor.amps[1][0]", 2)]),
        ({"pm2.5": 7, "pm2": {"5": 8}}, [("['pm2.5']", 7), ("pm2.5", 8)]),
        ({"a": {"": 1, "x['y']": 2}}, [("a['']", 1), ("a['x[\\'y\\']']", 2)]),
        ([{"v": 1}], [("[0].v", 1)]),
        ({"id": 9007199254740993, "n": 2**64 - 1}, [("id", 9007199254740993), ("n", 2**64 - 1)]),
    ],
)
def test_default_names(script, data, points):
    assert script(WALK).points(data) == points


def test_values_keep_their_types_and_gaps_are_counted(script):
    job = script(WALK)
    records = job.records({"open": False, "mode": "eco", "n": 0, "w": None, "e": [], "o": {}, "b": float("nan")})
    assert [repr(record["value"]) for record in records] == ["False", "'eco'", "0"]
    assert [skip[1:] for skip in job.output.skips] == [("null values", 1), ("values that are NaN or infinite", 1)]


def test_parallel_arrays_are_not_multiplied(script):
    assert len(script(WALK).points({"volt": [230, 231, 229], "amp": [1, 2, 3]})) == 6


@pytest.mark.parametrize("callbacks", ["", PASS_ON, PLAIN])
@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["/pm2.5"], "pm2.5 a/b l[0].x l[0].y l[1].x"),
        (["/pm2", "/a~1b"], "['pm2.5'] l[0].x l[0].y l[1].x"),
        (["/l/*/x", "/*/5"], "['pm2.5'] a/b l[0].y"),
        (["/l/0", "/nothing/there"], "['pm2.5'] pm2.5 a/b l[1].x"),
        ([""], ""),
    ],
)
def test_exclusions_skip_their_subtrees(script, callbacks, paths, names):
    data = {"pm2.5": 7, "pm2": {"5": 8}, "a/b": 1, "l": [{"x": 1, "y": 2}, {"x": 3}]}
    assert [name for name, _ in script(f"{callbacks}app.ExcludePaths = {paths}\n{WALK}").points(data)] == names.split()


@pytest.mark.parametrize(
    ("paths", "words"), [(["ts"], "not a JSON Pointer"), (["/a~2"], "not a JSON Pointer"), ("/ts", "must be a list")]
)
def test_a_malformed_exclusion_is_an_error(script, paths, words):
    assert words in script(f"app.ExcludePaths = {paths!r}\n{WALK}").reject({"ts": 1}).reason


def test_exclusions_can_differ_from_message_to_message(script):
    job = script(f"app.ExcludePaths.append(input.Topic)\n{WALK}")
    assert [job.points({"a": 1, "b": 2}, topic=topic) for topic in ("/a", "/b")] == [[("b", 2)], [("a", 1)]]


def test_a_part_is_named_from_its_token_and_excluded_from_the_root(script):
    job = script("""
        app.ExcludePaths = ["/list/*/id", "/list/1", "/v"]
        for item in input.Json["list"]:
            app.ProcessJson(item, prefix=item["id"])
        app.ProcessJson({"v": input.Json["list"][0]["v"]}, "own")
        app.ProcessJson(input.Json.Property("n"), "p")
        app.ProcessJson(input.Json["n"], "bare")
    """)
    data = {"list": [{"id": 7, "v": 1}, {"id": 8, "v": 2}], "n": 3}
    assert job.points(data) == [("7.v", 1), ("own.v", 1), ("p.n", 3), ("bare", 3)]


def test_a_bare_value_needs_a_prefix(script):
    assert 'prefix="name"' in script(WALK).reject(21.5).reason
    assert script("app.ProcessJson(prefix='t')").points(21.5) == [("t", 21.5)]


def test_callbacks_run_depth_first_and_only_false_prunes(script):
    job = script("""
        def noting(kind):
            def callback(name, token):
                print(kind, name, app.Token.Pointer)
                return {"no": False, "gone": False, "a": 0}.get(name)
            return callback
        app.ObjectProcessor, app.ArrayProcessor, app.ValueProcessor = map(noting, "OAV")
        app.PropertyProcessor = lambda name, prop: prop.Name != "secret"
        app.ProcessJson()
        print(app.Token)
    """)
    printed = job.printed({"a": [1, {"secret": 2, "b": None}], "no": {"x": 1}, "gone": [1]})
    assert printed == [
        "O  ",
        "A a /a",
        "V a[0] /a/0",
        "O a[1] /a/1",
        "V a[1].b /a/1/b",
        "O no /no",
        "A gone /gone",
        "None",
    ]


def test_point_name_can_be_replaced_and_can_call_the_default(script):
    job = script("""
        default = app.PointName
        app.PointName = lambda parent, key: app.Token["id"] if isinstance(key, int) else default(parent, key)
        app.ProcessJson()
    """)
    assert job.points({"l": [{"id": "x", "v": 1}]}) == [("x.id", "x"), ("x.v", 1)]


@pytest.mark.parametrize("change", ['input.Json["b"] = 9', 'input.Json.Property("b").Value = 9'])
def test_the_walk_sees_what_a_callback_changes(script, change):
    job = script(f"def on(name, value):\n {change}\n app.WritePoint(name, value)\napp.ValueProcessor = on\n{WALK}")
    assert job.points({"a": 1, "b": 2}) == [("a", 1), ("b", 9)]


def test_a_message_with_no_points_says_what_was_left_out(script):
    job = script(f"app.ExcludePaths = ['/a']\n{WALK}")
    assert job.feed({"a": 1}).output.skips == [(0, "parts that app.ExcludePaths excludes", 1)]
    assert job.feed({"a": 1, "b": 2}).output.skips == []
    job = script(f"app.ObjectProcessor = lambda name, token: False\n{WALK}")
    assert job.feed({"a": 1}).output.skips == [(0, "parts for which a callback returned False", 1)]


def test_a_decoders_value_that_is_not_json_is_named(script):
    reject = script(WALK).reject({"ok": 1, "blob": [b"\x00"]})
    assert reject.pointer == "/blob/0"


@pytest.mark.parametrize("callbacks", ["", PASS_ON, PLAIN])
def test_the_walk_stops_at_the_records_limit(script, callbacks):
    job = script(callbacks + WALK, limits=Limits(records=5))
    assert len(job.points([0] * 5)) == 5
    assert "limits.records" in job.reject([0] * 6).reason
    assert "limits.records" in job.reject([0] * 600).reason


@pytest.mark.parametrize("callbacks", ["", PLAIN])
def test_the_deepest_message_allowed_is_walked(script, callbacks):
    data = 1
    for _ in range(Limits().depth):
        data = {"a": data}
    job = script(callbacks + WALK)
    assert {len(job.points(data)) for _ in range(readers.FIRST_PATIENCE + 3)} == {1}


@pytest.mark.parametrize("callbacks", ["", PLAIN])
def test_each_scalar_is_visited_once_under_a_distinct_name(script, callbacks):
    rng, job = random.Random(2), script(callbacks + WALK)
    for _ in range(500):
        data = random_document(rng)
        points = job.points(data)
        assert repr([value for _, value in points]) == repr([value for _, value in scalars(data)])
        assert len(dict(points)) == len(points)


def varied(rng, data):
    """Mostly the same shape, which is what a compiled reader has to tell from exactly the same."""
    if rng.random() < 0.03:
        return random_value(rng, 1)
    if isinstance(data, dict):
        keys = rng.sample(list(data), len(data)) if rng.random() < 0.05 else data
        return {key + "x" * (rng.random() < 0.01): varied(rng, data[key]) for key in keys}
    if isinstance(data, list):
        return [varied(rng, item) for item in data] + [1] * (rng.random() < 0.03)
    return random_value(rng, 0)


@pytest.mark.parametrize("cache_bytes", [flattener.CACHE_BYTES, 8000])
@pytest.mark.parametrize("callbacks", ["", PASS_ON])
def test_the_quick_walks_equal_the_plain_one(script, monkeypatch, callbacks, cache_bytes):
    monkeypatch.setattr(readers, "FIRST_PATIENCE", 1)
    monkeypatch.setattr(flattener, "CACHE_BYTES", cache_bytes)
    hits, compile_reader = [], readers.compile_reader

    def counting(*arguments):
        read = compile_reader(*arguments)
        return lambda data: (hits.append(read(data)), hits[-1])[1]

    monkeypatch.setattr(readers, "compile_reader", counting)
    setup = "app.ExcludePaths = input.Params['paths']\napp.NumericStrings = input.Retained\napp.ProcessJson(prefix='p')"
    rng, quick, plain = random.Random(3), script(callbacks + setup), script(PLAIN + setup)
    for _ in range(120):
        model = random_document(rng, 3)
        places = [steps[: rng.randint(1, 4)] for steps, _ in scalars(model) if rng.random() < 0.15]
        paths = [pointer("*" if rng.random() < 0.2 else step for step in steps) for steps in places]
        for _ in range(12):
            data, message = varied(rng, model), {"params": {"paths": paths}, "retained": rng.random() < 0.3}
            assert repr(quick.points(copy.deepcopy(data), **message)) == repr(plain.points(data, **message))
            assert (quick.output.groups, quick.output.skips) == (plain.output.groups, plain.output.skips)
    assert sum(hit is not None for hit in hits) > 200
    assert None in hits


def test_keys_that_are_ids_do_not_grow_the_cache(monkeypatch):
    monkeypatch.setattr(flattener, "CACHE_BYTES", 30_000)
    walker = flattener.Flattener(point_name, most_values=100)
    for index in range(2000):
        node = walker.root("", ())
        assert walker.flatten({f"id{index}": 1}, node) == ([f"id{index}"], [1])
        assert len(node.children) + len(node.variants) <= 100


def test_a_walk_writes_decimals_as_numbers(script):
    records = script("app.ProcessJson()").records({"a": Decimal("1.50"), "b": [Decimal("2.5")]})
    assert [(record["name"], record["value"]) for record in records] == [("a", 1.5), ("b[0]", 2.5)]
