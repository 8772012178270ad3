import gc
import random
from decimal import Decimal

import pytest

from pointsmith import JobError, PointsmithError
from pointsmith.api.settings import Limits
from pointsmith.records.values import tags_json
from pointsmith.script import JProperty
from pointsmith.scripting.coverage import executable_lines
from pointsmith.scripting.quality import Quality

THEN, ARRIVED = "2023-11-14T22:13:20Z", "2025-01-02T03:04:05Z"


def fields(records, *names):
    return [tuple(record[name] for name in names) for record in records]


def test_points_take_defaults_from_app_and_overrides_from_the_call(script):
    records = script("""
        app.WritePoint("a", 1)
        app.Entity, app.Time, app.Tags = 7, 1700000000, {"site": "x", "floor": 1}
        app.WritePoint("b", input.Json.SelectToken("v"))
        app.WritePoint("c", None, Quality.Bad, input.Time, entity="e", tags={"floor": None, "on": True})
        app.WritePoint("d", app.Time)
    """).records({"v": 2})
    assert fields(records, "entity", "name", "value", "time", "quality", "tags") == [
        ("job", "a", 1, ARRIVED, 192, {}),
        ("7", "b", 2, THEN, 192, {"floor": "1", "site": "x"}),
        ("e", "c", None, ARRIVED, 0, {"on": "true", "site": "x"}),
        ("7", "d", THEN, THEN, 192, {"floor": "1", "site": "x"}),
    ]


def test_every_point_gets_what_was_in_force_when_it_was_written(script):
    job = script("""
        call_tags, entity = {}, JValue("e")
        for action, choice in input.Json:
            match action:
                case "entity": app.Entity = choice
                case "time": app.Time = 1700000000000 + int(choice)
                case "tag": app.Tags["t"] = choice
                case "untag": app.Tags.clear()
                case "event": app.WriteEvent("x")
                case "point": app.WritePoint("p", 1)
                case "walk": app.ProcessJson([1], "p")
                case "bad": app.WritePoint("p", 1, int(choice))
                case "own":
                    call_tags["t"] = entity.Value = choice
                    app.WritePoint("p", 1, entity=entity, tags=call_tags if choice else None)
    """)
    rng = random.Random(4)
    for _ in range(200):
        actions = ["entity", "time", "tag", "untag", "event", "point", "point", "walk", "bad", "own"]
        steps = [[rng.choice(actions), rng.choice([0, 1, True, "1", "2"])] for _ in range(25)]
        entity, time, tags, expected = "job", 5, {}, []
        for action, choice in steps:
            text = str(choice).lower()
            entity = text if action == "entity" else entity
            time = (1700000000000 + int(choice)) * 1000 if action == "time" else time
            tags = {"tag": {"t": choice}, "untag": {}}.get(action, tags)
            if action in ("point", "walk", "bad"):
                expected.append((entity, time, int(choice) if action == "bad" else 192, tags_json(tags)))
            elif action == "own":
                expected.append((text, time, 192, tags_json({"t": choice} if choice else tags)))
        output = job.feed(steps, time=5).output
        ends = [group[0] for group in output.groups[1:]] + [len(output.names)]
        spans = zip(output.groups, ends, strict=False)
        assert [group[2:6] for group, end in spans for _ in range(group[0], end)] == expected


def test_points_share_a_group_until_another_record_comes_between(script):
    job = script("""
        for name in "ab":
            app.WritePoint(name, 1, time=GetDate(1700000000), tags={"k": "v"})
        app.WriteRow("t", {})
        app.WritePoint("c", 1, time=1700000000, tags={"k": "v"})
    """)
    assert [group[0] for group in job.feed().output.groups] == [0, 2]


def test_properties_events_and_rows_take_tokens(script):
    records = script("""
        app.Tags = {"site": "x"}
        app.WriteProperty("disk", input.Json["disk"], {"n": 1}, time=1700000000, entity="e")
        app.WriteEvent(input.Json.SelectToken("disk.fs"), {"level": "warn"})
        app.WriteRow("disks", {"all": input.Json, "at": input.Time})
    """).records({"disk": {"fs": "ext4"}})
    assert records == [
        {"kind": "property", "entity": "e", "type": "disk", "time": THEN, "key": {"n": "1"}, "values": {"fs": "ext4"}},
        {"kind": "event", "entity": "job", "time": ARRIVED, "text": "ext4", "tags": {"level": "warn", "site": "x"}},
        {"kind": "row", "table": "disks", "values": {"all": {"disk": {"fs": "ext4"}}, "at": ARRIVED}},
    ]


@pytest.mark.parametrize("write", ["app.ProcessJson()", "for v in input.Json: app.WritePoint('v', v)"])
def test_numeric_strings(script, write):
    kept = ["nan", "inf", "0x10", "1_000", " 1", "1,5", "", "1e999", "٣", "1\n"]
    points = script(f"app.NumericStrings = True\n{write}").points(["12", "-1.50", "2e3", "9007199254740993", *kept])
    assert repr([value for _, value in points]) == repr([12, -1.5, 2000.0, 9007199254740993, *kept])


def test_the_sixteen_qualities():
    assert [*Quality] == [0, 4, 8, 12, 16, 20, 24, 28, 32, 64, 68, 80, 84, 88, 192, 216]


def test_input_has_the_messages_metadata(script):
    job = script(
        "print([input.Text, input.Bytes, input.Topic, input.Origin, input.Key, input.Headers, input.Retained])"
    )
    assert job.printed(1, topic="t", origin="o", key=b"k", headers={"h": "1"}, retained=True) == [
        "['1', b'1', 't', 'o', 'k', {'h': '1'}, True]"
    ]
    assert job.printed(1, key=b"\xff") == ["['1', b'1', '', '', b'\\xff', {}, False]"]
    assert "input.Bytes" in job.reject(b"\xff", payload=b"\xff").reason


def test_nothing_that_a_message_changes_reaches_the_next(script):
    job = script(
        """
        try:
            print(mine)
        except NameError:
            print(limit, app.Entity, app.Tags, app.ExcludePaths, app.NumericStrings, app.ValueProcessor, app.Time.year)
        print(app.Params, app.Lookup("t", "k"), input.Envelope["e"].Count, input.Params, input.Headers)
        def change():
            global mine
            mine = 1
        change()
        limit += 1
        app.Entity, app.Time, app.NumericStrings, app.ValueProcessor = "other", 1, True, print
        app.Tags["new"] = input.Headers["new"] = "1"
        for shared in app.ExcludePaths, app.Params["p"], app.Lookup("t", "k"), input.Params["i"]:
            shared.append("/new")
        input.Envelope["e"].Add(1)
        if input.Retained:
            raise ValueError
        """,
        init="limit = 5\napp.Entity, app.Tags, app.ExcludePaths = 'e', {'a': 'b'}, ['/x']",
        files={"t.json": '{"k": []}'},
        settings={"lookups": {"t": "t.json"}, "params": {"p": []}},
        params={"p": 0, "q": 1},
    )
    shared = {"envelope": {"e": []}, "params": {"i": []}, "headers": {}}
    expected = ["5 e {'a': 'b'} ['/x'] False None 2025", "{'p': [], 'q': 1} [] 0 {'i': []} {}"]
    assert job.printed(**shared) == job.printed(**shared) == expected
    job.reject(retained=True, **shared)
    assert job.printed(**shared) == expected


def test_inits_functions_see_the_current_input_and_keep_their_caches(script):
    init = """
        from pointsmith.script import app as a, input
        calls = 0
        def note():
            global calls
            calls += 1
            a.WritePoint(input.Json["n"], calls * factor)
    """
    job = script("from pointsmith.script import *\nfactor = 10\nnote()", init=init)
    assert [job.points({"n": name}) for name in "xy"] == [[("x", 10)], [("y", 20)]]


def test_topic_initialization_runs_once_a_topic_and_sets_its_defaults(script):
    init = """
        def first(topic):
            print("new", topic)
            app.Entity = topic.upper()
        app.TopicInitialization = first
    """
    job = script("print(app.Entity)", init=init)
    assert [job.printed(topic=topic) for topic in "aba"] == [["new a", "A"], ["new b", "B"], ["A"]]


@pytest.mark.parametrize(
    ("init", "words"),
    [
        ("x = 1\n1 / 0", "init.py, line 2: ZeroDivisionError"),
        ("input.Json", "no message yet"),
        ("input.Topic", "no message yet"),
        ("app.WritePoint('a', 1)", "only for a message"),
        ("app.ExcludePaths = ['ts']", "not a JSON Pointer"),
    ],
)
def test_a_failure_in_init_ends_the_run(script, init, words):
    with pytest.raises(PointsmithError, match=words):
        script("pass", init=init)


@pytest.mark.parametrize("guard", ["if True:\n {}", "try:\n {}\nexcept:\n pass\napp.WritePoint('b', 2)"])
def test_skip_and_reject_end_the_message_even_if_caught(script, guard):
    job = script("app.WritePoint('a', 1)\n" + guard.format("app.Skip()"))
    assert job.points() == []
    assert job.output.skips == [(0, "messages skipped by the script", 1)]
    assert "line 2: no good" in script(guard.format("app.Reject('no good')")).reject().reason


@pytest.mark.parametrize("write", ["WritePoint('a', 1)", "WriteRow('t', {})", "WriteEvent('e')"])
def test_an_endless_writer_is_stopped_by_the_limits_name(script, write):
    job = script(f"while True:\n try: app.{write}\n except Exception: pass", limits=Limits(records=50))
    assert "more than 50 records, the limit that limits.records" in job.reject().reason


def test_printing_is_bounded(script):
    printed = script("for _ in range(1000): print('x' * 50_000)").printed()
    assert (len(printed), len(printed[0])) == (101, 10_000)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("app.WritePiont('a', 1)", "app has no member 'WritePiont'. Did you mean 'WritePoint'?"),
        ("app.entity = 'x'", "app has no member 'entity'. Did you mean 'Entity'?"),
        ("input.json", "Did you mean 'Json'?"),
        ("input.Json['motor']['tmep']", "there is no 'tmep' in /motor. Did you mean 'temp'?"),
        ("input.Json.GetDate('zzz')", "It has motor, list."),
        ("input.Json['list'][3]", "no index 3 in /list, of length 1"),
        ("input.Json['list']['a']", "/list is an array"),
        ("input.Json.motor", "Write ['motor']"),
        ("input.Json.SelectTokn('a')", "Did you mean 'SelectToken'?"),
        ("input.Json['list'][0].Value", "plain scalar"),
        ("app.Params['limt']", "Did you mean 'limit'?"),
        ("units = {'celsius': 1}; units['celcius']", "Did you mean 'celsius'?"),
        ("stamp = 1; stmap", "Did you mean 'stamp'?"),
        ("WritePoint('a', 1)", "Did you mean 'app.WritePoint'?"),
        ("import math; math.sqr(2)", "Did you mean 'sqrt'?"),
        ("app.Lookup('sites', 1)", "no lookup table 'sites'"),
        ("app.WritePoint('m', input.Json['motor'])", "the value of 'm' must be text, a number or a boolean"),
        ("app.WritePoint('m', 1, input.Time)", "Pass a time as time="),
        ("app.WritePoint('m', 1, tags={'t': [1]})", "the tag 't' must be"),
        ("app.Entity = None; app.ProcessJson()", "an entity must be"),
        ("app.Time = input.Json.get('ts')", "null is not a time"),
        ("app.ObjectProcessor = 5; app.ProcessJson()", "app.ObjectProcessor must be a function"),
        ("app.ValueProcessor = 5; app.ProcessJson()", "app.ValueProcessor must be a function"),
        ("f = lambda: f(); f()", "RecursionError"),
    ],
)
def test_an_error_gives_the_line_and_the_likely_fix(script, line, words):
    reject = script(f"pass\n{line}", params={"limit": 1}).reject({"motor": {"temp": 1}, "list": [1]})
    assert reject.reason.startswith("job/parser.py, line 2: ")
    assert words in reject.reason
    assert f"\n    {line}" in reject.reason
    assert (reject.file.endswith("parser.py"), reject.line) == (True, 2)


@pytest.mark.parametrize("extra", ["", "app.Token"])
def test_an_error_in_a_callback_gives_the_path_being_visited(script, extra):
    job = script(
        f"from units import half\napp.ValueProcessor = lambda name, value: half(value)\napp.ProcessJson()\n{extra}",
        files={"../lib/units.py": "def half(value):\n    return value / 2"},
    )
    reject = job.reject({"a": [1, {"b.c": "text"}]})
    assert reject.pointer == "/a/1/b.c"
    assert reject.reason.splitlines() == [
        "lib/units.py, line 2: TypeError: unsupported operand type(s) for /: 'str' and 'int'",
        "    return value / 2",
        "  while visiting /a/1/b.c",
        "  called from job/parser.py, line 2",
        "  called from job/parser.py, line 3",
    ]


def test_large_messages_are_let_go_without_waiting_for_the_collector(script):
    job, payload = script("input.Json['a']['b']"), bytes(2**20)
    gc.collect()
    gc.disable()
    try:
        for _ in range(40):
            job.feed({"a": {"b": 1}}, payload=payload)
        assert sum(type(thing) is JProperty for thing in gc.get_objects()) < 10
    finally:
        gc.enable()


def test_running_out_of_memory_is_left_to_the_worker(script):
    with pytest.raises(MemoryError):
        script("bytes(2**62)").feed()


@pytest.mark.parametrize(
    ("helper", "stateful", "reads_points"),
    [("pass", False, False), ("def f(a): a.State", True, False), ("def f(): app.ReadPoint('a')", True, True)],
)
def test_using_state_anywhere_makes_the_job_stateful(script, helper, stateful, reads_points):
    processor = script("import helper", files={"helper.py": helper}).processor
    assert (processor.stateful, processor.reads_points) == (stateful, reads_points)
    assert [file.name for file in processor.files] == ["parser.py", "helper.py"]


def test_coverage_notes_the_lines_that_ran(script):
    text = """
        "Doc."
        from pointsmith.script import app
        if input.Json:
            x = 1
        elif True:
            x: int = 2
        else:
            pass
    """
    job = script(text, coverage=True).feed(0)
    ((file, lines),) = job.output.lines.items()
    assert (lines, executable_lines(file) - lines) == ({2, 3, 5, 6}, {4, 8})


def test_a_missing_script_is_named(script):
    with pytest.raises(JobError, match=r"other\.py cannot be read: No such file"):
        script("pass", settings={"script": "other.py"})


def test_a_decimal_is_a_number_in_points_and_properties_and_keeps_its_digits_in_tags_and_rows(script):
    data = {"small": Decimal("0.00000010"), "large": Decimal("9007199254740993.0")}
    scripted = script("""
        app.WritePoint("v", input.Json["large"], tags={"t": input.Json["small"]})
        app.WriteProperty("p", input.Json)
        app.WriteRow("t", input.Json)
    """)
    point, facts, row = scripted.records(data)
    assert (point["value"], point["tags"]) == (9007199254740993, {"t": "0.00000010"})
    assert facts["values"] == {"small": 1e-7, "large": 9007199254740993}
    assert repr(row["values"]) == repr(data)
