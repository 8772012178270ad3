"""Timers, in a real worker. Times are seconds from midnight."""

from datetime import UTC, datetime, timedelta

import pytest

import pointsmith
from pointsmith.base.times import clock, to_micros
from pointsmith.records.output import Output
from pointsmith.worker.timers import Timers

ZERO = datetime(2025, 3, 1, tzinfo=UTC)
WATCHDOG = """
def on_timer(name, data):
    app.WritePoint("silent", data["last"], entity=name)

app.TimerProcessor = on_timer
"""
PARSER = """
name = input.Json["device"]
if input.Json.get("off"):
    app.CancelTimer(name)
else:
    app.SetTimer(name, "1m", {"last": input.Json["v"]})
if input.Json["v"] < 0:
    app.Reject("negative")
"""


@pytest.fixture
def run(project):
    def run(init, parser, *messages, until=None, **settings):
        project.write("job/init.py", init)
        job = project.job(parser, process={"init": "init.py"}, **settings)
        times = [ZERO + timedelta(seconds=time) for time, _ in messages]
        until = until and ZERO + timedelta(seconds=until)
        return pointsmith.process(job, *(message for _, message in messages), times=times, until=until)

    return run


def shown(result):
    return [(point.entity, (point.time - ZERO).total_seconds(), point.value) for point in result.points]


def test_a_timer_is_moved_cancelled_and_undone_and_fires_once_at_its_due_time(run):
    sent = [(0, "a", 1), (0, "b", 2), (0, "c", 3), (59, "a", 4), (59, "b", -5), (60, "b", 6), (200, "a", -7)]
    messages = [(time, {"device": device, "v": value}) for time, device, value in sent]
    messages.insert(3, (1, {"device": "c", "v": 0, "off": True}))
    result = run(WATCHDOG, PARSER, *messages, until=1000)
    assert shown(result) == [("b", 60, 2), ("a", 119, 4), ("b", 120, 6)]
    assert [reject.reason.split("\n")[0][-8:] for reject in result.rejects] == ["negative"] * 2


def test_until_runs_the_clock_on_and_no_further(run):
    messages = [(time, {"device": device, "v": 1}) for time, device in ((0, "a"), (1, "b"))]
    assert shown(run(WATCHDOG, PARSER, *messages, until=60)) == [("a", 60, 1)]


def test_a_callback_does_what_a_parser_does(run):
    init = """
        from datetime import timedelta
        seen = []
        def on_timer(name, data):
            seen.append(name)
            app.State["fired"] = len(seen)
            app.ProcessJson({"fired": len(seen), "at": input.Time.second})
            app.WriteEvent(name)
            print(data)
            app.SetTimer(name, timedelta(seconds=20))
        app.TimerProcessor = on_timer
        app.Entity = "plant"
    """
    result = run(init, "app.Entity = 'other'; app.SetTimer(7, 10, input.Json)", (0, [1]), until=35)
    assert shown(result) == [("plant", 10, 1), ("plant", 10, 10), ("plant", 30, 2), ("plant", 30, 30)]
    assert (result.state, result.logs, len(result.records)) == ({"fired": 2}, ["[1]", "None"], 6)


def test_a_callback_that_fails_is_a_reject_of_its_own(run):
    init = """
        def on_timer(name, data):
            app.WritePoint(name, 1)
            app.State[name] = 1
            app.SetTimer("next" + name, 100)
            if name == "json":
                input.Json["v"]
            while name == "loop":
                pass
        app.TimerProcessor = on_timer
    """
    parser = "app.WritePoint('message', 1)\nfor name in input.Json: app.SetTimer(name, 1)"
    result = run(init, parser, (0, ["fine", "json", "loop", "more"]), (5, []), limits={"seconds": 1})
    assert [point.name for point in result.points] == ["message", "fine", "more", "message"]
    assert result.state == {"fine": 1, "more": 1}
    no_json, endless = result.rejects
    assert (no_json.stage, endless.stage) == ("timer", "timer")
    assert "init.py, line 7: a timer has no message" in no_json.reason and "time limit" in endless.reason


def test_a_timer_that_sets_itself_again_cannot_spin(run):
    init = "app.TimerProcessor = lambda name, data: (app.WritePoint('n', 1), app.SetTimer(name, 0))"
    assert [time for _, time, _ in shown(run(init, "app.SetTimer('t', 0)", (0, 1), until=0.35))] == [0, 0.1, 0.2, 0.3]
    result = run(init, "app.SetTimer('t', 0)", (0, 1), until=365 * 86400)
    assert len(result.points) == 10_001
    assert list(result.skipped) == ["repeats of timers that were too far behind the clock"]


def test_timers_have_a_limit_within_which_they_can_still_be_moved(run):
    messages = [(0, {"device": device, "v": 1}) for device in "abca"]
    [reject] = run(WATCHDOG, PARSER, *messages, limits={"state_size": 1000}).rejects
    assert reject.message == 3 and "2 timers would grow past limits.state_size" in reject.reason


def test_wrong_calls_say_what_to_do(run):
    calls = ["-1", "float('nan')", "'soon'", "True", "1, {1, 2}"]
    parser = "".join(f"if input.Json[0] == {n}: app.SetTimer('t', {call})\n" for n, call in enumerate(calls))
    reasons = [reject.reason for reject in run(WATCHDOG, parser, *((0, [n]) for n in range(5))).rejects]
    for reason, said in zip(
        reasons, ["from 0 up", "from 0 up", "30s, 5m", "from 0 up", "not a JSON value"], strict=True
    ):
        assert said in reason.split("\n")[0]
    assert "set app.TimerProcessor" in run("", "app.SetTimer('t', 1)", (0, 1)).rejects[0].reason
    with pytest.raises(pointsmith.PointsmithError, match="set it in the parser"):
        run(WATCHDOG + "app.SetTimer('t', 1)", "", (0, 1))


def test_a_timer_goes_to_the_script_that_set_it_and_any_script_may_cancel_it(project):
    blocks = []
    for name in "ab":
        project.write(f"job/{name}_init.py", f"app.TimerProcessor = lambda name, _: app.WritePoint(name, {name!r})")
        project.write(f"job/{name}.py", "app.SetTimer(input.Json[0], 1); app.CancelTimer(input.Json[1])")
        blocks.append({"topic": name, "script": f"{name}.py", "init": f"{name}_init.py"})
    job = project.job(process=blocks)
    project.write_lines("job/samples/two.jsonl", [["x", ""], ["y", ""], ["z", "x"]])
    project.write(
        "job/samples/two.meta.yaml", "{topic: a, time: 2025-01-01, until: 2025-01-02, messages: {3: {topic: b}}}"
    )
    printed = project.cli("try", job, "job/samples/two.jsonl", "--format", "jsonl")
    assert [(each["name"], each["value"]) for each in printed.records] == [("y", "a"), ("z", "b")]
    assert "3 messages read" in printed.stderr


def test_a_producers_time_stamp_in_2099_does_not_put_off_its_timer():
    timers = Timers({}, Output(), clock(), 2**20)
    timers.arrive(to_micros(ZERO.replace(year=2099)), watermark=clock())
    timers.set("device", 60, None)
    timers.keep()
    timers.arrive(clock() + 61_000_000, watermark=None)
    assert timers.take_due().name == "device"
