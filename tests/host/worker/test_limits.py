"""Whatever a message makes its script do, it costs that message alone."""

import os

import pytest

from tests.support.servers import unavailable

SCRIPT = """
    import re
    what = input.Json["do"]
    app.State["seen"] = app.State.get("seen", 0) + 1
    app.WritePoint("seen", app.State["seen"])
    if what == "loop":
        while True:
            try:
                pass
            except:
                pass
    if what == "regex":
        re.match("(a+)+$", "a" * 60 + "b")
    if what == "memory":
        hoard = "x" * 2**31
    if what == "records":
        for number in range(101):
            app.WritePoint("many", number)
    if what == "surrogate":
        app.WritePoint("text", input.Json["text"])
    if what == "digits":
        app.WritePoint("huge", 10**5000)
    if what == "recursion":
        def down():
            return down()
        down()
"""


def nested(levels):
    return [nested(levels - 1)] if levels else 0


def test_each_limit_costs_one_message_and_is_named(project):
    bad = {
        "limits.seconds": {"do": "loop"},
        "time limit": {"do": "regex"},
        "limits.memory": {"do": "memory"},
        "limits.records": {"do": "records"},
        "surrogate": {"do": "surrogate", "text": "\ud83d"},
        "4,300 digits": {"do": "digits"},
        "RecursionError": {"do": "recursion"},
        "limits.depth": {"do": "", "deep": nested(10)},
        "limits.message_size": {"do": "", "long": "x" * 2000},
    }
    good = {"do": "", "deep": nested(9)}
    project.write_lines("inbox/a.jsonl", [good, *(each for message in bad.values() for each in (message, good))])
    limits = {"seconds": 0.5, "memory": "512MiB", "records": 100, "depth": 10, "message_size": 1000}
    project.cli("run", project.job(SCRIPT, limits=limits), status=3)

    assert project.query("SELECT name, value FROM points") == [("seen", count) for count in range(1, len(bad) + 2)]
    reasons = project.query("SELECT reason FROM rejects ORDER BY id")
    for expected, (reason,) in zip(bad, reasons, strict=True):
        assert expected in reason


def test_a_task_with_many_records_comes_back_in_parts(project):
    project.write_lines("inbox/a.jsonl", range(5))
    project.cli("run", project.job("for n in range(130_000):\n    app.WritePoint('v', input.Json.Value)"))
    counts = project.query(
        "SELECT value, sequence - min(sequence) OVER (), count(*) FROM points GROUP BY value, sequence ORDER BY 1"
    )
    assert counts == [(number, number, 130_000) for number in range(5)]


@pytest.mark.parametrize(("init", "cause"), [("while True: pass", "time limit"), ("1 / 0", "ZeroDivisionError")])
def test_a_broken_init_fails_the_run_and_rejects_nothing(project, init, cause):
    project.write_lines("inbox/a.jsonl", [{"v": 1}])
    project.write("job/init.py", init)
    job = project.job(process={"init": "init.py", "script": "parser.py"}, limits={"seconds": 0.3})
    assert cause in project.cli("run", job, status=1).stderr
    assert project.query("FROM rejects") == []


@pytest.mark.usefixtures("fakes")
def test_a_crashed_worker_costs_one_message(project):
    project.write_lines("inbox/a.jsonl", [["value", 1], ["crash", 0], ["value", 2], ["exit", 0], ["value", 3]])
    project.cli("run", project.job(process={"type": "python"}), status=3)
    assert project.query("SELECT value FROM points") == [(1,), (2,), (3,)]
    assert project.query("SELECT reason LIKE '%crashed%', origin[-6:] FROM rejects") == [
        (True, "line 2"),
        (True, "line 4"),
    ]


@pytest.mark.usefixtures("fakes")
def test_code_past_the_language_layer_reaches_nothing(project, monkeypatch):
    job = project.job(process={"type": "python"})
    if "NOT active" in (layers := project.cli("check", job).stdout):
        unavailable(f"this system lacks a sandbox layer:\n{layers}")
    monkeypatch.setenv("PLANT_PASSWORD", "hunter22")
    secret = project.write("job/secret.txt", "private")
    with open(secret) as held:
        os.dup2(held.fileno(), 200, inheritable=True)
    attempts = [["read", str(secret)], ["write", str(secret)], ["write", str(job / "new")], ["descriptor", 200]]
    attempts += [["socket", 0], ["program", 0], ["signal", 0]]
    project.write_lines("inbox/a.jsonl", [*attempts, ["environment", "PLANT_PASSWORD"]])
    project.cli("run", job, status=3)
    os.close(200)

    assert project.query("SELECT name, text FROM points") == [("environment", "unset")]
    errors = [reason.partition(":")[0] for (reason,) in project.query("SELECT reason FROM rejects")]
    assert errors == ["PermissionError"] * 3 + ["OSError"] + ["PermissionError"] * 3
    assert secret.read_text() == "private" and not (job / "new").exists()
