"""What the editor must not get wrong: the user's work is kept, and what it saves is what it showed."""

import json
import re
import shutil

import pytest

from tests.plugins.playground.test_editing import MESSAGE, job_with_sample
from tests.support.servers import free_port

pytestmark = pytest.mark.slow

SETS_TIME = re.compile("^app.Time =")


def test_a_rejected_message_never_redrafts_the_script(project, visit):
    user = visit()
    user.sees_no(".schema-pane")
    user.paste("message", MESSAGE)
    user.sees(".script-pane .cm-line", SETS_TIME)
    user.press("Generate a schema")
    user.sees(".schema-pane .cm-content", '"temp_f"')
    user.paste("message", MESSAGE.replace("1741939200000", "null"))
    user.sees(".problem", "fails the schema")
    user.paste("schema", "{}")
    user.sees(".problem", "was rejected")
    user.paste("message", '{"device": "kiln-4", "ts": null}')  # Now it is the script that rejects it.
    user.sees(".script-pane .button", "Redraft")
    user.sees(".script-pane .cm-line", SETS_TIME)

    user.press("Redraft")
    user.sees_no(".script-pane .cm-line", SETS_TIME)
    user.paste("message", MESSAGE)
    user.sees(".script-pane .cm-line", SETS_TIME)
    user.press("Save")
    user.name_it("kiln")
    user.sees(".toast", "Saved")
    assert "\napp.Time =" in (project.folder / "user_scripts/kiln/parser.py").read_text()


def test_accept_saves_what_the_script_gives_now_and_accept_all_does_so_for_each(project, visit):
    job_with_sample(project, 'app.WritePoint("t", input.Json["temp_f"])')
    for name, message in {"two": {"temp_f": 32}, "three": {"temp_f": 0}}.items():
        project.write(f"samples/kiln/{name}.json", message)
    project.cli("test", "--update")
    user = visit()
    user.paste("script", 'app.WritePoint("t", input.Json["temp_f"] + 1)')
    user.press("Run samples")
    user.sees(".difference.changed", "212 -> 213")
    user.paste("script", 'app.WritePoint("t", 424 / input.Json["temp_f"])')
    user.page.locator(".verdict").filter(has_text="one.json").get_by_role("button").click()
    user.press("Accept and save")
    user.sees(".tests-summary", "1 passed, 2 failed")
    assert json.loads((project.folder / "samples/kiln/one.expected.jsonl").read_text())["value"] == 2

    user.press("Accept all")
    user.sees(".dialog .verdict", re.compile("three.json.*1 reject"))
    user.press("Accept and save")
    user.sees(".tests-summary", "3 passed")
    project.cli("test")


def test_a_case_of_a_crash_is_asked_about_and_a_name_is_checked_in_its_dialog_once(project, visit):
    job_with_sample(project)
    project.cli("test", "--update")
    user = visit()
    user.paste("script", "1 / 0")
    user.page.get_by_role("button", name="Save as case").dblclick(delay=60)
    user.sees(".dialog", re.compile("This message is rejected.*ZeroDivisionError", re.DOTALL))
    user.press("Expect the reject")
    for name, problem in {"a/b": "cannot be a case's name", "one": "named 'one' already"}.items():
        user.sees(".dialog", "Save as a test case")
        user.sees_no(".dialog", "This message is rejected")
        user.name_it(name)
        user.sees(".dialog-error", problem)
    user.page.get_by_role("dialog").get_by_label("Name").fill("crash")
    user.page.get_by_role("dialog").get_by_role("button", name="Save").dblclick()
    user.sees(".toast", "Saved the case")
    user.sees_no(".dialog")
    user.press("Run samples")
    user.sees(".verdict.good", re.compile("crash.json.*1 reject"))
    assert sorted(path.name for path in project.folder.glob("samples/kiln/*.json")) == ["crash.json", "one.json"]


def test_a_table_on_a_new_job_opens_on_its_values_and_takes_the_jobs_name(project, visit):
    project.write("user_scripts/taken/notes.txt", "")
    user = visit()
    user.paste("message", MESSAGE)
    user.sees(".grid", "kiln-4")
    user.on_value("zones", "Make a table")
    user.press("Start a job with it")
    user.sees(".records-pane .tab", "Table untitled_zones")
    columns = user.page.locator(".records-pane .grid:visible th").all_inner_texts()
    assert columns == ["_index", "id", "kw", "device", "ts", "temp_f", "_row_id", "_parent_id"]
    user.press("Save")
    for name, problem in {"a b": "use letters", "taken": "exists already"}.items():
        user.name_it(name)
        user.sees(".dialog-error", problem)
    user.name_it("Kiln-4")
    user.sees(".records-pane .tab", "Table kiln_4_zones")
    user.sees(".toast", "Saved job.yaml")
    assert "untitled" not in (project.folder / "user_scripts/Kiln-4/job.yaml").read_text()


def test_records_stay_where_they_were_scrolled_to_and_a_schemas_fault_is_marked_on_its_line(project, visit):
    project.write("user_scripts/kiln/schema.json", {})
    job_with_sample(
        project, "for n in range(300):\n    app.WritePoint(f'p{n}', n)\n", process={"schema": "schema.json"}
    )
    user = visit()
    scroller = user.page.locator(".records-pane .q-table__middle")
    scroller.evaluate("(each) => each.scrollTo(0, 150 * 28)")
    user.sees(".grid tr", "p152")
    user.append("script", "oops")
    user.sees(".problem", "oops")
    user.page.keyboard.type(" = app.WritePoint('more', 1)")
    user.sees(".status", "301 records")
    user.expect(user.page.locator(".grid tr").filter(has_text="p152")).to_be_in_viewport()
    assert scroller.evaluate("(each) => each.scrollTop") == pytest.approx(150 * 28, abs=30)

    user.paste("schema", '{\n"properties": {\n"temp_f": {\n"type": "float"\n}}}')
    user.sees(".problem", "The types are string, number, integer")
    user.sees(".schema-pane .fault-line", '"type": "float"')


def test_save_after_the_folder_was_deleted_writes_the_whole_job(project, visit):
    project.write("user_scripts/kiln/schema.json", {"type": "object"})
    project.write("user_scripts/kiln/names.json", {"kiln-4": "north"})
    project.write("user_scripts/kiln/units.py", "FACTOR = 2")
    script = "import units\napp.WritePoint(app.Lookup('names', 'kiln-4'), units.FACTOR)\n"
    job = job_with_sample(project, script, process={"schema": "schema.json"}, lookups={"names": "names.json"})
    before = {path.name: path.read_text() for path in job.iterdir()}
    user = visit()
    user.append("script", "# mine")
    user.sees(".script-pane .tab.edited", "parser.py")
    shutil.rmtree(job)
    user.press("Save")
    user.sees(".dialog", "Deleted on disk")
    user.press("Write the job again")
    user.sees(".toast", "Saved")
    assert {path.name: path.read_text() for path in job.iterdir()} == before | {"parser.py": script + "# mine"}


def test_the_trees_menu_works_by_keyboard_and_expressions_do_not_run_together(project, visit):
    job_with_sample(project)
    user = visit()
    keys = user.page.keyboard

    def open_menu(key):
        user.expect(user.page.locator("[role=treeitem]:focus")).to_contain_text(key)
        keys.press("Enter")
        user.expect(user.page.locator(".value-menu .q-item:focus")).to_contain_text("Insert expression")

    user.tab("Tree")
    user.page.get_by_role("button", name="Take", exact=True).focus()
    keys.press("Tab")
    keys.press("ArrowDown")
    open_menu("device")
    keys.press("Escape")
    user.sees_no(".value-menu")
    open_menu("device")
    keys.press("ArrowDown")
    keys.press("Enter")
    user.expect(user.editor("script")).to_be_focused()
    user.sees_no(".value-menu")

    user.on_value("ts", "Insert expression")
    user.sees(".script-pane .cm-line", re.compile(r'^input.Json\["ts"\]$'))
    user.sees(".script-pane .cm-line", re.compile(r'^"\$.device"$'))
    user.sees_no(".value-menu")
    keys.type("\nprint(")
    for key in "device", "temp_f":
        user.on_value(key, "Insert expression")
        user.sees(".script-pane .cm-line", re.compile(f"print.*{key}"))
        user.sees_no(".value-menu")
    user.sees(".printed", "kiln-4 212")

    user.tab("job.yaml")
    user.paste("script", "process: {type: mapping}\nparams:\n  json_path: ")
    user.sees(".script-pane .pane-title", "Mapping")
    for key, path in {"zones": "'$.zones[*]'", "ts": "$.ts", "device": "$.device"}.items():
        user.on_value(key, "Insert JSON Path in job file")
        user.sees(".script-pane .cm-line", re.compile(f"json_path: {re.escape(path)}$"))
        user.sees_no(".value-menu")


def test_in_a_narrow_window_the_panes_stack_and_every_control_is_in_reach(project, visit):
    project.write("user_scripts/kiln/schema.json", {})
    job_with_sample(project, process={"schema": "schema.json"})
    project.write("user_scripts/inbox/one.json", MESSAGE)
    project.cli("run", "user_scripts/kiln")
    user = visit()
    user.paste("script", "app.WritePoint('temp_f', 100)")

    def check(*names):
        for width in 900, 640, 390:
            user.page.set_viewport_size({"width": width, "height": 800})
            boxes = [user.page.locator(f".workspace .{name}-pane").bounding_box() for name in names]
            assert all(box["width"] > width - 50 and box["height"] > 200 for box in boxes)
            assert [box["y"] for box in boxes] == sorted({box["y"] for box in boxes})
            for control in user.page.locator(".workspace .pane-head :is(.tab, .button):visible").all():
                control.scroll_into_view_if_needed()
                user.expect(control).to_be_in_viewport(ratio=0.95)

    check("message", "schema", "script", "records", "report")
    user.press("Diff against history")
    user.sees(".diff-row", "temp_f")
    check("message", "schema", "script", "diff")


def test_edits_outlast_the_server_and_those_typed_after_it_stopped_too(project, chromium):
    from tests.plugins.playground.conftest import Visitor

    script, port = job_with_sample(project) / "parser.py", free_port()

    def start(context):
        process = project.spawn("playground", "--no-open", "--port", port)
        page = context.new_page()
        page.goto(process.stdout.readline().strip())
        return process, Visitor(page).settled()

    with chromium.new_context() as context:
        context.set_default_timeout(60_000)
        process, user = start(context)
        user.paste("message", '{"mine": "é😀"}')
        user.append("script", "print('before')\n")
        user.sees(".printed", "before")
        process.kill()
        process.wait()
        user.page.keyboard.type("print('after')")
        user.page.wait_for_function("Object.values(localStorage).some((text) => text.includes(`'after')`))")
        script.write_text("app.Skip()")

        user = start(context)[1]
        user.sees(".draft", "unsaved edits to kiln")
        user.press("Restore")
        user.sees(".printed", "after")
        user.sees(".grid", "é😀")
        user.sees_no(".draft")
        user.press("Save")
        user.press("Overwrite it")  # It was changed on disk meanwhile.
        user.sees(".toast", "Saved parser.py")
        assert script.read_text() == "app.ProcessJson()\nprint('before')\nprint('after')"
        user.page.wait_for_function("!Object.values(localStorage).some((text) => text.includes('after'))")
