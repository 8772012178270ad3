import json
import re
import shutil

import pytest

from tests.support.project import ROOT

slow = pytest.mark.slow
MESSAGE = (
    '{"device": "kiln-4", "ts": 1741939200000, "temp_f": 212, "zones": [{"id": "a", "kw": 1.5}, {"id": "b", "kw": 2}]}'
)
MARKUP = '<img src=x onerror="window.ran=1"></script>${window.ran=1}`{{7*7}}'


def job_with_sample(project, script="app.ProcessJson()\n", message=MESSAGE, **settings):
    project.write("samples/kiln/one.json", message)
    return project.job(script, name="user_scripts/kiln", **settings)


def test_from_paste_to_edit_to_error_to_fix_to_a_case_that_passes(project, visit):
    user = visit()
    user.paste("message", MESSAGE)
    user.sees(".grid tr", re.compile(r"kiln-4.*zones\[0\]\.kw.*2025-03-14T08:00:00Z.*1\.5"))

    user.append("script", 'app.WritePoint("temp_c", (input.Json["temp"] - 32) / 1.8)')
    user.sees(".problem", "Did you mean 'temp_f'?")
    user.sees(".script-pane .fault-line", 'app.WritePoint("temp_c"')
    user.sees_no(".grid")

    for _ in '"] - 32) / 1.8)':
        user.page.keyboard.press("ArrowLeft")
    user.page.keyboard.type("_f")
    user.sees(".grid tr", re.compile(r"temp_c.*100\.0"))
    user.sees_no(".fault-line")
    assert not (project.folder / "user_scripts").exists()

    user.press("Generate a schema")
    user.sees(".schema-pane .cm-content", '"temp_f"')
    user.press("Save as case")
    user.name_it("kiln")
    user.sees(".toast", "Saved the case samples/kiln/message.json")

    assert "schema: schema.json" in (project.folder / "user_scripts/kiln/job.yaml").read_text()
    assert '"temp_c"' in (project.folder / "samples/kiln/message.expected.jsonl").read_text()
    passed = project.cli("test")
    assert "1 passed" in passed.stdout + passed.stderr


@slow
def test_errors_mark_the_messages_path_or_the_files_line(project, visit):
    project.write("user_scripts/kiln/schema.json", {"properties": {"temp_f": {"type": "number"}}})
    job_with_sample(project, process={"schema": "schema.json"})
    user = visit()
    user.paste("message", '{\n"😀": 1,\n"temp_f": "hot"\n}')
    user.sees(".problem", "fails the schema")
    user.expect(user.page.locator(".message-pane .fault-span")).to_have_text('"temp_f": "hot"')
    user.tab("Tree")
    user.sees(".node.fault", "temp_f")

    user.tab("Text")
    user.paste("message", '{\n"a": 1,\n"b": oops\n}')
    user.sees(".problem", "line 3, column 6")
    user.sees(".message-pane .fault-line", "oops")

    user.paste("schema", '{\n"type": object\n}')
    user.sees(".schema-pane .fault-line", '"type": object')
    user.tab("job.yaml")
    user.paste("script", "process: {script: parser.py}\ntimzone: UTC\n")
    user.sees(".script-pane .fault-line", "timzone")


@slow
def test_printed_and_skipped_are_shown_for_each_message_of_a_sample(project, visit):
    project.write_lines("samples/kiln/day.jsonl", [{"n": 1, "gap": None}, {"n": 2}])
    script = 'print("saw", input.Json["n"])\nif input.Json["n"] == 2:\n    app.Skip()\napp.ProcessJson()'
    project.job(script, name="user_scripts/kiln")
    user = visit()
    user.sees(".printed", "saw 1")
    user.sees(".skip", "null")
    user.press("Next message")
    user.sees(".remark", "gave no record: skipped")
    user.press("All messages")
    user.sees(".status", "2 messages · 1 record")


@slow
def test_a_click_in_the_tree_writes_to_the_script_or_makes_a_table(project, visit):
    job_with_sample(project)
    user = visit()
    user.on_value("kw", "Add to ExcludePaths, for every item")
    user.sees(".script-pane .cm-line", 'app.ExcludePaths = ["/zones/*/kw"]')
    user.sees(".status", "5 records")

    user.append("script", "print(")
    user.on_value("temp_f", "Insert expression")
    user.sees(".printed", "212")
    user.page.keyboard.type(", input.Json.SelectToken(")
    user.on_value("kw", "Insert JSON Path")
    user.sees(".script-pane .cm-line", 'print(input.Json["temp_f"], input.Json.SelectToken("$.zones[0].kw"))')
    user.sees(".printed", "212 1.5")

    user.on_value("zones", "Make a table")
    user.sees(".dialog .grid tr", re.compile('"b".*"kiln-4"'))
    user.press("Start a job with it")
    user.press("Discard")
    user.sees(".records-pane .tab", "Table kiln_zones")
    user.press("Save")
    user.name_it("zones")
    user.sees(".toast", "Saved job.yaml")
    project.cli("run", "user_scripts/zones", "--input", "samples/kiln/one.json")
    assert project.query("SELECT id, kw, device FROM kiln_zones") == [("a", 1.5, "kiln-4"), ("b", 2, "kiln-4")]


@slow
def test_shipped_mapping_and_tables_jobs_are_edited_in_their_job_files(project, visit):
    for name in "turbines", "orders":
        for part in "user_scripts", "samples":
            shutil.copytree(ROOT / part / name, project.folder / part / name)
    user = visit()
    user.on_value("lines", "Make a table")
    user.press("Add to this job")
    user.sees(".records-pane .tab", "Table orders_lines")

    user.choose("Job", "turbines")
    user.press("Discard")
    user.sees(".grid", "turbine.power_kw")
    user.on_value("rotor", "Insert JSON Path in job file")
    user.sees(".script-pane .cm-line", re.compile(r"json_path: '\$\.turbines\[\*\]\.rotor'"))
    user.press("Save")
    user.sees(".toast", "Saved job.yaml")
    user.page.reload()
    user.sees(".script-pane .cm-line", "[*].rotor")


@slow
def test_samples_run_on_the_unsaved_script_and_their_diff_can_be_accepted(project, visit):
    job_with_sample(project, 'app.WritePoint("t", input.Json["temp_f"])')
    project.cli("test", "--update")
    user = visit()
    user.press("Run samples")
    user.sees(".tests-summary", "1 passed")
    user.paste("script", 'app.WritePoint("t", input.Json["temp_f"] + 1)')
    user.sees(".grid", "213")
    user.press("Run samples")
    user.sees(".difference.changed", "value 212 -> 213")
    user.press("Accept")
    user.press("Accept and save")
    user.sees(".verdict.good", "one.json")
    assert "213" in (project.folder / "samples/kiln/one.expected.jsonl").read_text()
    project.cli("test")


@slow
def test_an_endless_loop_shows_an_error_and_leaves_the_page_working(project, visit):
    job = job_with_sample(project, limits={"seconds": 1})
    user = visit()
    user.paste("script", "while True:\n    pass")
    user.sees(".problem", "endless loop")

    # With no limit to speak of, the next edit or Stop has to end it.
    project.write("user_scripts/kiln/job.yaml", (job / "job.yaml").read_text().replace(": 1", ": 3600"))
    user.sees(".status.busy", "")
    user.press("Run samples")
    user.press("Stop")
    user.sees(".report-pane .button", "Run samples")
    user.paste("script", 'app.WritePoint("alive", 1)')
    user.sees(".grid", "alive")


@slow
def test_a_file_changed_on_disk_is_followed_and_never_overwritten_unasked(project, visit):
    script = job_with_sample(project) / "parser.py"
    user = visit()
    script.write_text('app.WritePoint("followed", 1)')
    user.sees(".grid", "followed")

    for answer, kept in ("Cancel", "theirs"), ("Load it from disk", "theirs"), ("Overwrite it", "mine"):
        user.paste("script", f'app.WritePoint("mine {answer}", 1)')
        user.sees(".grid", f"mine {answer}")
        script.write_text(f'app.WritePoint("theirs {answer}", 1)')
        user.page.keyboard.press("ControlOrMeta+s")
        user.sees(".dialog", "Changed on disk")
        assert "theirs" in script.read_text()
        user.press(answer)
        user.sees_no(".dialog")
        user.sees(".grid", f"{'mine' if answer == 'Cancel' else kept} {answer}")
        assert f"{kept} {answer}" in script.read_text()


@slow
def test_a_script_linked_from_outside_the_folder_is_not_written(project, visit):
    outside = project.write("elsewhere/parser.py", "app.ProcessJson()")
    script = project.job(name="inside/kiln") / "parser.py"
    script.unlink()
    script.symlink_to(outside)
    user = visit("inside")
    user.paste("script", "app.Skip()")
    user.press("Save")
    user.sees(".toast.bad", "is outside")
    assert outside.read_text() == "app.ProcessJson()"


@slow
def test_markup_in_a_message_stays_text_everywhere(project, visit):
    message = json.dumps({MARKUP: 1, ":key": MARKUP, "list": [{MARKUP: MARKUP}]})
    script = """
        said = input.Json[":key"]
        print(said)
        app.Entity, app.Tags = said, {said: said}
        if "bad" in input.Json:
            app.Reject(said)
        app.ProcessJson()
    """
    job = job_with_sample(project, script, message)
    project.write("in.jsonl", message + "\n" + json.dumps({":key": MARKUP, "bad": 1}) + "\n")
    project.cli("run", job, "--input", "in.jsonl", status=3)
    user = visit()
    user.sees(".grid .is-entity", MARKUP)
    user.sees(".printed", MARKUP)
    user.press("Run samples")
    user.sees(".difference.unexpected", MARKUP)
    user.on_value("list", "Make a table")
    user.sees(".dialog .grid", "<img src=x")
    user.press("Cancel")
    user.sees(".node-key", MARKUP[:50])
    user.tab("Data")
    user.sees_row("Records", "<img src=x")
    user.page.locator(".chart").hover()
    user.sees(".chart-value", "<img src=x")
    user.tab("Rejects")
    user.row("Rejects", "<img src=x").click()
    user.sees(".reject-reason", MARKUP)
    assert user.page.locator("img").count() == 0
    user.press("Open")
    user.sees(".problem-text", MARKUP)
    user.sees(".fault-note", "<img src=x")
    assert user.page.locator("img[src=x]").count() == 0
    assert user.page.evaluate("window.ran") is None


@slow
def test_a_paste_larger_than_one_socket_event_arrives_whole(project, visit):
    job_with_sample(
        project, 'app.WritePoint("length", len(input.Json["text"]))\napp.WritePoint("end", input.Json["end"])'
    )
    user = visit()
    lines = ",\n".join([json.dumps("😀é" * 40, ensure_ascii=False)] * 12_000)
    user.paste("message", f'{{"text": [{lines}], "end": "reached"}}')
    user.sees(".grid tr", re.compile("length.*12000"))
    user.sees(".grid", "reached")


@slow
def test_a_pasted_message_is_not_lost(project, visit):
    job_with_sample(project)
    user = visit()
    user.paste("message", '{"mine": 1}')
    user.sees(".message-pane .tab.edited", "Text")
    assert not user.page.evaluate("dispatchEvent(new Event('beforeunload', {cancelable: true}))")
    user.page.wait_for_timeout(600)  # The editor undoes changes together that are under 500 ms apart.
    user.choose("Sample", "one.json")
    user.sees(".grid", "temp_f")
    user.sees_no(".tab.edited")
    user.editor("message").press("ControlOrMeta+z")
    user.sees(".grid", "mine")

    user.press("New from a message")
    user.sees(".picker", "untitled")
    user.sees(".message-pane .tab.edited", "Text")
    user.press("Save as case")
    user.sees(".dialog", "Name the job")
    user.page.keyboard.press("ControlOrMeta+s")  # It must not ask for a second name.
    user.name_it("fresh")
    user.sees(".toast", "Saved the case")
    user.sees_no(".tab.edited, .dialog")
    assert (project.folder / "samples/fresh/message.json").read_text() == '{"mine": 1}'


@slow
def test_a_pasted_list_of_readings_gets_its_devices_and_times_and_says_how_sure_they_are(visit):
    user = visit()
    user.paste("message", '[{"device": "a7", "ts": 1700000000, "v": 1}, {"device": "b8", "ts": 1700000060, "v": 2}]')
    user.sees(".script-pane .cm-content", "Sure: it keeps")
    user.sees(".grid", "2023-11-14T22:14:20Z")
    user.sees(".grid", "b8")


@slow
def test_half_a_surrogate_pair_in_a_key_leaves_the_page_working(visit):
    user = visit()
    user.paste("message", r'{"a\ud800": [{"b\udc00": 1}], "device": "d\ud800"}')
    user.sees(".status", "1 message")
    user.press("Generate a schema")
    user.sees(".schema-pane .cm-content", r'"a\ud800"')
    user.on_value(r"a\ud800", "Add to ExcludePaths")
    user.sees(".script-pane .cm-content", r"/a\ud800")
    user.on_value(r"a\ud800", "Make a table")
    user.sees(".dialog, .toast.bad", "")


@slow
def test_an_action_that_fails_unforeseen_says_so_and_can_be_tried_again(project, visit, monkeypatch):
    job_with_sample(project)
    fault = "import pointsmith_plugins.playground.model.cases as cases\ncases.check_samples = lambda *_: 1 / 0"
    monkeypatch.setenv("PYTHONPATH", str(project.write("fault/sitecustomize.py", fault).parent))
    user = visit(may_fail=True)
    user.press("Run samples")
    user.sees(".toast.bad", "ZeroDivisionError")
    user.sees(".report-pane .button", "Run samples")


@slow
def test_samples_of_a_job_that_cannot_load_say_why_and_can_be_tried_again(project, visit):
    job_with_sample(project)
    user = visit()
    user.tab("job.yaml")
    user.paste("script", r'process: {script: "a\0b"}')
    user.sees(".status", "Not run")
    user.press("Run samples")
    user.sees(".toast.bad", "NUL character")
    user.sees(".report-pane .button", "Run samples")


@slow
def test_a_job_opens_on_a_sample_that_is_not_meant_to_be_rejected(project, visit):
    for part in "user_scripts/meters", "user_scripts/lib", "samples/meters":
        shutil.copytree(ROOT / part, project.folder / part)
    visit().sees(".status.good", "11 records")


@slow
def test_until_runs_the_clock_on_for_a_timer(project, visit):
    project.write("user_scripts/kiln/init.py", "app.TimerProcessor = lambda name, data: app.WriteEvent('went cold')")
    project.job("app.SetTimer('t', '5m')", name="user_scripts/kiln", process={"init": "init.py"})
    user = visit()
    user.paste("message", MESSAGE)
    user.page.get_by_label("Until").fill("10m")
    user.sees(".grid tr", "went cold")
