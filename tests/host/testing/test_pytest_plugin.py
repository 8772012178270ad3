import os
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from pointsmith.jobs.loader import load_processing
from pointsmith.testing.running import save_case


def run_pytest(*arguments):
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-p", "pointsmith.testing.plugin", "-q", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True).stdout


def test_another_kind_of_project_is_left_alone(project):
    project.write("deploy/job.yaml", "apiVersion: batch/v1\nkind: Job\nspec:\n  source: a\n  process: b\n")
    project.write("samples/a/data.json", {})
    test = """
        import sys
        def test_imports():
            ours = {name for name in sys.modules if name.startswith(("pointsmith", "pydantic", "pyarrow"))}
            ours -= {"pointsmith.base", "pointsmith.base.lazy"}
            assert ours == {"pointsmith", "pointsmith.testing", "pointsmith.testing.plugin"}
    """
    project.write("test_theirs.py", test)
    assert run_pytest().splitlines()[-1].startswith("1 passed in")


@pytest.mark.slow
@pytest.mark.parametrize("paths", [[], ["samples"], ["user_scripts/a"], ["samples/a", "user_scripts/a"]])
def test_plain_pytest_collects_each_sample_once(project, paths):
    project.job(name="user_scripts/a")
    for name, message in {"good": {}, "bad": {"v": 1}}.items():
        project.write(f"samples/a/{name}.json", message)
        project.write(f"samples/a/{name}.expected.jsonl", "")
    report = run_pytest(*paths)
    assert "1 failed, 1 passed" in report and "+ a v at 2025-01-01T00:00:00Z = 1" in report
    assert "Error" not in report


def test_the_fixture_runs_a_script_on_messages(project, pointsmith):
    script = """
        print(input.Topic)
        app.State["last"] = input.Json["v"]
        app.ProcessJson()
        app.WriteEvent(input.Headers["h"])
    """
    parser = project.write("parser.py", script)
    result = pointsmith.run(parser, {"v": 1}, '{"v": 2, "w": null}', topic="t", headers={"h": "x"}, time="2030-01-01")
    assert result.values == {"v": 2} and [record.kind for record in result.records] == ["point", "event"] * 2
    assert result.points[0].time == datetime(2030, 1, 1, tzinfo=UTC) and result.records[1].text == "x"
    assert (result.state, result.logs, result.skipped) == ({"last": 2}, ["t", "t"], {"null values": 1})


def test_the_fixture_does_not_hide_a_reject(project, pointsmith):
    result = pointsmith.run(project.job(), {"v": 1}, {}, schema=project.write("s.json", {"required": ["v"]}))
    assert [(reject.message, reject.stage) for reject in result.rejects] == [(2, "schema")]
    with pytest.raises(AssertionError, match="message 2 was rejected"):
        _ = result.values


def test_a_saved_case_keeps_any_bytes_and_takes_a_free_name(project):
    script = "app.WriteRow('t', {'data': list(input.Bytes), 'key': list(input.Key), 'topic': input.Topic})"
    job = load_processing(project.job(script, name="user_scripts/a", process={"decode": "bytes"}))
    project.write("samples/a/frame.json", "taken")
    result = save_case(job, "frame", b"\xff\n\x00", {"key": b"\xfe", "topic": "1e3"})
    assert result.case.name == "frame-2"
    assert result.actual[0]["values"] == {"data": [255, 10, 0], "key": [254], "topic": "1e3"}
    project.cli("test", result.case.sample)


def test_a_source_with_a_name_that_pytest_passes_over_is_collected(project):
    project.cli("new", "build", "--from", project.write("m.json", {"v": 1}))
    assert run_pytest().splitlines()[-1].startswith("1 passed in")
