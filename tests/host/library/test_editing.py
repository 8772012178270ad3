import threading
from contextlib import suppress

import pytest

from pointsmith import Batch, JobError, PointsmithError
from pointsmith.library import editing
from pointsmith.library.editing import EditedJob, Shape, Stopper


def messages(*payloads):
    return [Batch(payloads=[payload], origin="pasted") for payload in payloads]


def test_unsaved_texts_are_tried_and_nothing_is_printed_or_written(project, capfd):
    folder = project.job('app.WritePoint("saved", 1)')
    script = 'print("seen")\nif input.Json:\n    app.WritePoint("unsaved", input.Json["v"])'
    before, outcomes = set(project.folder.rglob("*")), []
    job = EditedJob(folder / "job.yaml", {folder / "parser.py": script})
    remarks = job.try_messages(messages(b'{"v": 2}', b"{}"), outcomes.append)
    assert [(point.name, point.value) for outcome in outcomes for point in outcome.records] == [("unsaved", 2)]
    assert remarks[0].startswith("Message 2 gave no record")
    assert capfd.readouterr() == ("", "") and set(project.folder.rglob("*")) == before


def test_an_endless_loop_is_stopped_from_another_thread(project):
    job = EditedJob(project.job("while True: pass", limits={"seconds": 3600}) / "job.yaml", {})
    stopper, outcomes = Stopper(), []
    threading.Timer(0.5, stopper.stop).start()
    with suppress(PointsmithError):  # The worker may still be starting.
        job.try_messages(messages(b"{}", b"{}"), outcomes.append, stopper)
    assert stopper.stopped and len(outcomes) < 2


def test_a_drafted_case_passes_until_the_script_changes(project):
    folder = project.job('app.WritePoint("v", input.Json["v"])', samples="cases")
    job = EditedJob(folder / "job.yaml", {})
    for path, content in job.draft_case("two", messages(b'{"v": 1}', b'{"v": 2}')).items():
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
    [case] = job.cases()
    changed = EditedJob(folder / "job.yaml", {folder / "parser.py": 'app.WritePoint("v", 1)'})
    assert job.run_case(case).passed and len(changed.run_case(case).differences) == 1
    assert [batch.payloads for batch in job.read_case(case, 1)] == [[b'{"v": 1}']]


def test_the_samples_of_a_broken_job_can_be_read(project):
    job_file = project.job("def (", process={"decode": "text"}, samples="cases") / "job.yaml"
    project.write("job/cases/a.txt", "Offline")
    with pytest.raises(JobError, match="line 1"):
        EditedJob(job_file, {})
    job = EditedJob(job_file, {}, samples_only=True)
    assert not job.reads_json and job.read_case(job.cases()[0], 5)[0].payloads == [b"Offline"]


@pytest.mark.parametrize("key", ["_", "__", "_1", "_e", "1_0", "0x1", "0o7", "no", "Null", "?", "a, b", "-", "\n", "é"])
def test_any_key_reads_back_from_a_drafted_job(key, tmp_path):
    source, shape = {"type": "file", "path": [key, "*.json"]}, Shape.of([{key: [{key: 1}]}])
    job = editing.read_settings(tmp_path / "job.yaml", editing.tables_job_text(source, shape, {(key, None): key}))
    [table] = job["process"]["tables"]
    path = editing.path_text((key,))
    assert (job["source"], table["table"], table["extract"], table["cols"][-1]["data"]) == (source, key, path, path)
    assert isinstance(table["cols"][-1]["name"], str)


def test_the_script_api_describes_every_name_that_a_script_can_use():
    from pointsmith import script

    api = editing.script_api()
    assert [each.name for each in api[""]] == script.__all__
    for value in script.app, script.input, script.JObject, script.JArray, script.JValue, script.JProperty:
        of = value if isinstance(value, type) else type(value)
        assert {each.name for each in api[of.__name__]} == {name for name in dir(of) if not name.startswith("_")}
        assert all(each.doc for each in api[of.__name__])
    app = {each.name: each for each in api["App"]}
    assert app["Lookup"].signature == "(table: str, key: Any, default: Any = None) -> Any"
    assert (app["Time"].kind, app["Time"].type, app["WriteRow"].parameters) == (
        "property",
        "datetime",
        ("table", "values"),
    )
