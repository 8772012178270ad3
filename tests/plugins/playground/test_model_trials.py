import pytest

from pointsmith import Batch, PointsmithError
from pointsmith_plugins.playground.model.cases import new_case
from pointsmith_plugins.playground.model.files import OpenFile, ProjectFolder
from pointsmith_plugins.playground.model.job import OpenJob
from pointsmith_plugins.playground.model.messages import Messages
from pointsmith_plugins.playground.model.preview import PreviewRun
from pointsmith_plugins.playground.model.store import ProjectStore


def opened(job):
    return OpenJob(OpenFile(job / "job.yaml"))


def test_unsaved_texts_run_with_their_helpers_and_nothing_is_written(project):
    project.write("lib/units.py", "def scale(n):\n    return n")
    project.write("job/schema.json", {"$ref": "parts.json"})
    project.write("job/parts.json", {"required": ["missing"]})
    job = opened(project.job("from units import scale", process={"schema": "schema.json"}))
    job.discover(job.build())
    files = {file.path.name: file for file in job.files}
    files["parser.py"].text += '\napp.WritePoint("n", scale(input.Json["n"]))'
    files["units.py"].text += " * 2"
    files["parts.json"].text = "{}"
    before = {path: path.read_bytes() for path in project.folder.rglob("*.*")}
    preview = PreviewRun(job, Messages('{"n": 9007199254740993}')).run()
    assert preview.tables["Points"].rows[0]["value"] == ("18014398509481986", "number")
    assert {path: path.read_bytes() for path in project.folder.rglob("*.*")} == before


def test_a_broken_helper_is_opened_at_its_line_and_the_samples_are_still_found(project):
    project.write("user_scripts/lib/units.py", "x = 1\ndef (")
    job = opened(project.job("import units", name="user_scripts/kiln"))
    preview = PreviewRun(job, Messages('{"a": 1}')).run()
    [problem] = preview.problems
    assert (problem.file.path.name, problem.line, preview.tree.kind) == ("units.py", 2, "object")
    assert job.build_for_samples().samples == project.folder / "samples/kiln"


def test_each_message_is_marked_in_its_own_place(project):
    text = '{"t": 1}\n{"t": {"deep": 1}}\n{"t":\n oops}'
    job = project.job('app.WritePoint("t", input.Json["t"] if input.Json["t"] == 1 else input.Json["t"]["x"])')
    preview = PreviewRun(opened(job), Messages(text)).run()
    assert [(each.message, text[slice(*each.span)]) for each in preview.problems] == [(2, '"t"'), (3, "o")]
    assert "line 4, column 2" in preview.problems[1].text and preview.records == 1


def test_one_endless_loop_spares_the_other_messages(project):
    preview = PreviewRun(opened(project.job("while True: pass", limits={"seconds": 0.2})), Messages("{} " * 400)).run()
    assert len(preview.problems) == 1 and preview.remarks == ["The messages after number 1 were not tried."]


def test_a_retained_message_is_skipped_as_the_source_would(project):
    job = opened(project.job(source={"type": "mqtt", "host": "127.0.0.1", "topic": "plant"}))
    preview = PreviewRun(job, Messages.of([Batch(payloads=[b'{"v": 1}'], origin="plant", retained=True)])).run()
    assert (preview.records, preview.skips, preview.problems) == (0, {"retained messages": 1}, [])


def test_a_case_keeps_how_each_message_arrived(project):
    script = 'app.WriteEvent(f"{input.Topic} {input.Key} {input.Headers} {input.Json[0]}")'
    job = opened(project.job(script, name="user_scripts/kiln")).build()
    batches = [
        Batch(payloads=[b"[1]"], origin="b", topic="one", keys=[b"k"], headers=[{"h": "v"}], times=[10**15]),
        Batch(payloads=[b"[2]"], origin="b", topic="two"),
    ]
    ProjectFolder(project.folder).save(new_case(job, "both", Messages.of(batches)))
    first, second = (project.folder / "samples/kiln/both.expected.jsonl").read_text().splitlines()
    assert "2001-09-09" in first and "one k {'h': 'v'} 1" in first and "two None" in second
    project.cli("test")


def test_a_store_outside_the_folder_is_written_only_if_it_was_named(project):
    project.write("jobs/inbox/a.json", {})
    job = project.job('app.Reject("no")', name="jobs/kiln")
    project.cli("run", job, status=3)
    folder = ProjectFolder(project.folder / "jobs")
    assert ProjectStore(folder, None).path == project.store
    with pytest.raises(PointsmithError, match="--store"):
        ProjectStore(folder, None).for_writing(job / "job.yaml")
    assert ProjectStore(folder, project.store).for_writing(job / "job.yaml") == project.store


def test_published_messages_have_a_table_of_their_own(project):
    job = opened(project.job('app.Publish("a/b", input.Json, retain=True)\napp.Publish("a/c", b"\\xff", key=1)'))
    text, binary = PreviewRun(job, Messages('{"n": 1}')).run().tables["Messages"].rows
    assert [text[name][0] for name in ("topic", "payload", "key", "retain")] == ["a/b", '{"n":1}', "", "true"]
    assert [binary[name][0] for name in ("payload", "base64")] == ["/w==", "true"]


def test_the_clock_runs_on_for_timers_and_a_saved_case_keeps_that(project):
    project.write("job/init.py", "app.TimerProcessor = lambda name, data: app.WritePoint(name, 1 / data)")
    job = opened(project.job("app.SetTimer('a', 60, 1); app.SetTimer('b', 90, 0)", process={"init": "init.py"}))
    early, late, wrong = (PreviewRun(job, Messages("{}", until=until)).run() for until in ("59s", "90s", "soon"))
    assert (early.messages, early.records, late.messages, late.records) == (1, 0, 1, 1)
    assert [(problem.stage, problem.file.path.name) for problem in late.problems] == [("timer", "init.py")]
    assert "such as 10m" in wrong.problems[0].text
    _, meta, expected = job.build().draft_case("gap", [Batch(payloads=[b"{}"], origin="editor")], "1m").values()
    assert b"2025-01-01T00:01:00Z" in meta and b'"name":"a"' in expected


def test_a_binary_message_is_shown_decoded(project):
    project.write("job/s.avsc", {"type": "record", "name": "R", "fields": [{"name": "v", "type": "long"}]})
    job = project.job(process={"script": "parser.py", "decode": {"type": "avro", "schema": "s.avsc"}})
    preview = PreviewRun(opened(job), Messages.of([Batch(payloads=[b"\xff\x01"], origin="a sample")])).run()
    assert (preview.tree.nearest("/v").token, preview.records) == ("-128", 1)
