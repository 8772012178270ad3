import json
from xml.etree import ElementTree

import pytest


@pytest.fixture
def source(project):
    """Writes user_scripts/a with one sample, and returns the path of its expectation."""

    def write(script="app.ProcessJson()", messages=({"v": 1},), **settings):
        project.job(script, name="user_scripts/a", **settings)
        return project.write_lines("samples/a/one.jsonl", messages).with_name("one.expected.jsonl")

    return write


def lines(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def test_from_no_expectation_through_a_change_to_a_pass(project, source):
    expected = source()
    assert "There is no one.expected.jsonl" in project.cli("test", status=1).stdout
    assert not expected.exists()
    assert "+ a v at 2025-01-01T00:00:00Z = 1" in project.cli("test", "--update").stdout
    source("print('look'); app.WritePoint('v', 2)")
    failure = project.cli("test", "--junit", "out/report.xml", status=1).stdout
    assert "~ a v at 2025-01-01T00:00:00Z: value 1 -> 2" in failure and "Printed at one.jsonl, line 1: look" in failure
    [case] = ElementTree.parse(project.folder / "out/report.xml").iter("testcase")
    assert case.get("name") == "one" and "value 1 -> 2" in case.find("failure").text
    assert "value 1 -> 2" in project.cli("test", "--update").stdout
    assert project.cli("test", "samples").stdout == "passed samples/a/one.jsonl: 1 record\n"


def test_state_runs_through_a_file_and_no_further(project, source):
    expected = source("app.State['n'] = app.State.get('n', 0) + 1; app.WritePoint('n', app.State['n'])", [{}, {}])
    project.write("samples/a/more/two.json", {})
    project.cli("test", "--update")
    assert [line["value"] for line in lines(expected)] == [1, 2]
    assert [line["value"] for line in lines(expected.parent / "more/two.expected.jsonl")] == [1]


def test_a_samples_settings_reach_the_script(project, source, monkeypatch):
    script = """
        import datetime
        app.WriteRow("t", {"topic": input.Topic, "headers": dict(input.Headers), "key": input.Key, "at": input.Time,
            "item": input.Params["item"], "site": input.Envelope["site"], "now": datetime.datetime.now()})
    """
    expected = source(script, [{}, {}])
    meta = """
        topic: a/${ENV.HOME}
        headers: {n: 1}
        key: k
        params: {item: north}
        envelope: {site: 7}
        time: 2030-01-02T04:00:00+01:00
        messages: {2: {topic: b}}
    """
    project.write("samples/a/one.meta.yaml", meta)
    project.cli("test", "--update")
    time = "2030-01-02T03:00:00Z"
    common = {"headers": {"n": "1"}, "key": "k", "at": time, "item": "north", "site": 7, "now": time}
    assert [line["values"] for line in lines(expected)] == [{"topic": name} | common for name in ("a/${ENV.HOME}", "b")]


def test_a_reject_fails_unless_it_is_stated_and_an_update_keeps_its_wording(project, source):
    expected = source("app.WritePoint('v', 1 / input.Json['v'])", [{"v": 0}, {"v": 1}])
    expected.write_text("")
    failure = project.cli("test", status=1).stdout
    assert "+ reject of message 1 (process): ZeroDivisionError" in failure and "a/parser.py, line 1" in failure
    expected.write_text('{"kind": "reject", "reason": "Zero"}\n')
    project.cli("test", "--update")
    assert lines(expected)[0] == {"kind": "reject", "reason": "Zero"} and len(lines(expected)) == 2


def test_whatever_would_test_nothing_is_a_failure(project):
    assert "There is no job or sample" in project.cli("test", status=1).stderr
    project.job(name="user_scripts/a")
    assert "There are no samples in samples/a" in project.cli("test", "--update", status=1).stdout
    for name in "empty.json", "gone.expected.jsonl", "twin.json", "twin.jsonl":
        project.write(f"samples/a/{name}", "")
    result = project.cli("test", "--update", status=1)
    assert result.stderr == "4 failed\n"
    assert all(text in result.stdout for text in ("has no messages", "No sample has this name", "would share"))


def test_a_broken_job_fails_alone_and_the_projects_pytest_settings_are_not_read(project, source):
    source("pass").write_text("")
    project.job("def broken(:", name="user_scripts/build")
    project.write("conftest.py", "raise SystemExit(9)")
    project.write("test_mine.py", "def test_mine(): assert False")
    project.write("pytest.ini", "[pytest]\naddopts = --no-such-option")
    result = project.cli("test", status=2)
    assert result.stderr == "1 failed, 1 passed\n" and "build/parser.py, line 1" in result.stdout


def test_coverage_lists_what_no_sample_reached(project, source):
    project.write("user_scripts/lib/units.py", "def unused():\n    return 1\n")
    source("import units\nif input.Json['v'] > 1:\n    app.Skip()\n").write_text("")
    assert project.cli("test", "--coverage").stdout.splitlines()[1:] == [
        "user_scripts/a/parser.py: 2 of 3 lines reached",
        "  user_scripts/a/parser.py:3: app.Skip()",
        "user_scripts/lib/units.py: 1 of 2 lines reached",
        "  user_scripts/lib/units.py:2: return 1",
    ]


def test_a_stored_reject_becomes_a_case_with_all_that_it_came_with(project):
    source = {"type": "file", "path": "../../in.json", "each": "/list", "keep": ["/site"], "topic": "t/1"}
    script = "app.WritePoint(input.Topic + input.Envelope['site'], 1 / input.Json['v'])"
    job = project.job(script, name="user_scripts/a", source=source)
    project.write("in.json", '{"site": "no", "list": [{"v":  0}]}')
    project.cli("run", job, status=3)
    assert "Saved samples/a/reject-1.json" in project.cli("rejects", "show", job, "--save-sample").stderr
    assert "already" in project.cli("rejects", "show", job, 1, "--save-sample").stderr
    assert (project.folder / "samples/a/reject-1.json").read_bytes() == b'{"v":  0}'
    assert "1 expected reject" in project.cli("test").stdout
    project.write("user_scripts/a/parser.py", script.replace("1 / ", ""))
    assert "+ a t/1no at " in project.cli("test", status=1).stdout
