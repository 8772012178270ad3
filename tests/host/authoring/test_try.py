import os
import signal

import pytest

from tests.support.servers import wait_for


def test_each_message_with_no_records_gets_its_reason(project):
    script = """
        if input.Json.get("skip"): app.Skip()
        app.ExcludePaths = ["/hidden"]
        if not input.Json.get("idle"): app.ProcessJson()
    """
    messages = project.write_lines("m.jsonl", [{"v": 1}, {"skip": 1}, {"v": None}, {"hidden": 1}, {"idle": 1}])
    said = project.cli("try", project.job(script), messages.name).stderr.splitlines()
    reasons = [
        "skipped by the script",
        "null values (1)",
        "app.ExcludePaths excludes",
        "has to reach app.ProcessJson()",
    ]
    for number, (line, reason) in enumerate(zip(said, reasons, strict=False), 2):
        assert line.startswith(f"No records from m.jsonl, line {number}: ") and reason in line
    assert sum("No records" in line for line in said) == 4


def test_likely_mistakes_are_warned_of_once(project):
    script = """
        app.WritePoint("twice", 1); app.WritePoint("twice", 2)
        app.WritePoint("tagged", 1, tags={"n": 1}); app.WritePoint("tagged", 2, tags={"n": 2})
        app.WritePoint("quoted", "1.5"); app.WritePoint("word", "auto")
    """
    said = project.cli("try", project.job(script), "-", stdin="{}\n{}\n").stderr
    twice, quoted = (line for line in said.splitlines() if line.startswith("Warning"))
    assert "writes twice twice" in twice and "quoted = '1.5'" in quoted and "NumericStrings" in quoted
    assert "tagged" not in said and "word" not in said


TIMED = 'app.WritePoint("v", input.Json["v"], time=input.Json["ts"], entity=input.Json.get("device", "a"))'


def warnings_on(project, messages):
    said = project.cli("try", project.job(TIMED), project.write_lines("m.jsonl", messages).name).stderr
    return [line for line in said.splitlines() if line.startswith("Warning")]


def test_messages_that_collide_are_warned_of(project):
    [warning] = warnings_on(project, [{"ts": 1700000000, "v": v} for v in (1, 1, 2, 3)])
    assert "m.jsonl, line 3: messages collide" in warning and "2023-11-14T22:13:20Z" in warning


@pytest.mark.parametrize(("odd", "shown"), [(86400, "1970-01-02"), (2463457000, "2048-01-24")])
def test_a_time_far_from_the_rest_is_warned_of(project, odd, shown):
    [warning] = warnings_on(project, [{"ts": ts, "v": 1} for ts in (1700000000, odd, 1700000060, 1700000120)])
    assert f"line 2: the time {shown}" in warning and "far from the rest" in warning


def test_repeats_other_devices_and_a_long_history_are_not_warned_of(project):
    monthly = [{"ts": 1500000000 + month * 2_600_000, "v": month} for month in range(60)]
    assert not warnings_on(project, [*monthly, monthly[0], monthly[0] | {"device": "b", "v": 9}])


def test_samples_bring_their_settings_and_the_options_win(project):
    job = project.job('app.WritePoint(input.Topic, input.Headers["h"])', name="user_scripts/a")
    project.write("samples/a/one.json", {})
    project.write("samples/a/one.meta.yaml", "topic: mine\nheaders: {h: x}")
    project.write("samples/a/one.expected.jsonl", "not a message")
    project.write("samples/a/README.md", "nor this")
    [point] = project.cli("try", job, "--format", "jsonl", "--topic", "given").records
    assert (point["name"], point["value"]) == ("given", "x")


def test_a_topic_that_takes_text_gets_its_message_whole(project):
    project.write("a/will.py", 'app.WritePoint("state", input.Text)')
    project.write(
        "a/job.yaml",
        """
source: {type: mqtt, host: 127.0.0.1, topic: "tele/#"}
process:
  - {topic: tele/+/LWT, decode: text, script: will.py}
  - {script: will.py}
""",
    )
    [point] = project.cli("try", "a", "-", "--topic", "tele/x/LWT", "--format", "jsonl", stdin="Offline").records
    assert point["value"] == "Offline"


def test_try_imports_nothing_that_only_other_commands_need(project):
    arguments = "try", project.job(), project.write("m.json", {"v": 1})
    imports = project.spawn(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).communicate()[1]
    imported = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "pointsmith.authoring.advice" in imported
    assert not imported & {"pytest", "genson", "duckdb", "plotext", "rich", "httpx", "pointsmith.testing.meta"}


@pytest.mark.slow
def test_watch_reruns_on_each_save_and_outlives_a_broken_script(project):
    job = project.job("import units; app.WritePoint('first', units.ONE)", name="user_scripts/a")
    project.write("user_scripts/lib/units.py", "ONE = 1")
    project.write("samples/a/m.json", {})
    log = job / "out.json"
    with log.open("w") as out:
        process = project.spawn("try", job, "--watch", "--format", "jsonl", stdout=out, stderr=out)
    saves = [
        ("user_scripts/lib/units.py", "ONE = 22", '"value":22'),
        ("user_scripts/a/parser.py", "def broken(:", "Error: "),
        ("user_scripts/a/parser.py", "app.ProcessJson()", "No records from"),
        ("samples/a/new.json", '{"added": 1}', '"name":"added"'),
    ]
    for runs, (file, text, shown) in enumerate(saves, 1):
        wait_for(lambda: log.read_text().count("Watching") == runs, "the run")  # noqa: B023
        assert shown not in log.read_text()
        project.write(file, text)
        wait_for(lambda: shown in log.read_text(), shown)  # noqa: B023
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130 and "Traceback" not in log.read_text()


def test_watch_needs_files(project):
    assert "Name a file" in project.cli("try", project.job(), "--watch", status=2).stderr
