import json
import shutil

import pytest

from tests.support.history import PUSH, feed, now

pytestmark = pytest.mark.usefixtures("fakes")

RAW = "app.Entity = input.Json['id']\napp.WritePoint('temp', input.Json['f'] + 0)"
CELSIUS = "app.Entity = input.Json['id']\napp.WritePoint('temp', (float(input.Json['f']) - 32) * 5 / 9)"
READINGS = [{"id": "a", "f": 212}, {"id": "b", "f": 32}, {"id": "b", "f": -40.0}, {"id": "c", "f": "50"}]


def diff(project, job, *options, status=1):
    return json.loads(project.cli("diff", job, "--format", "json", *options, status=status).stdout)


def counts(found):
    return [found[name] for name in ("messages", "changed", "added", "removed", "now_rejected", "now_passing")]


def test_it_says_what_an_edit_changes_and_writes_nothing(project):
    job = project.job(RAW, source=PUSH, sinks=[{"type": "file", "path": "out.jsonl"}])
    feed(job, *READINGS)
    assert project.cli("diff", job).stdout == "job: no difference in 4 messages\n"
    project.write("job/parser.py", CELSIUS)
    files = [project.store, job / "out.jsonl", *project.folder.glob("*.journal/*.sqlite")]
    before = [file.read_bytes() for file in files]

    text = project.cli("diff", job, "--since", "1h", status=1).stdout
    assert "temp: 2 values change, 1 value added, such as 212 -> 100.0" in text
    assert "by 72 on average, and 112 at most" in text
    assert "1 series appears: c" in text
    assert "1 reject now passes" in text
    found = diff(project, job)
    assert counts(found) == [4, 2, 1, 0, 0, 1]
    assert [(each["entity"], each["status"], each["largest_change"]) for each in found["series"]] == [
        ("a", "differs", 112),
        ("b", "differs", 32),
        ("c", "appears", None),
    ]
    assert [file.read_bytes() for file in files] == before


def test_each_message_is_compared_with_the_revision_that_it_had(project):
    job = project.job(RAW, source=PUSH)
    feed(job, READINGS[0])
    project.write("job/parser.py", CELSIUS)
    edited = now()
    feed(job, READINGS[1], READINGS[1])
    assert counts(diff(project, job)) == [3, 1, 0, 0, 0, 0]
    assert counts(diff(project, job, "--since", edited, status=0)) == [2, 0, 0, 0, 0, 0]
    project.write("job/parser.py", RAW)
    assert counts(diff(project, job)) == [3, 2, 0, 0, 0, 0]


def test_helpers_lookups_and_params_belong_to_the_revision_and_it_moves_with_the_project(project, monkeypatch):
    script = "import unit\napp.WritePoint(app.Lookup('n', 'x')['name'], unit.of(input.Json) * int(app.Params['k']))"
    job = project.job(script, source=PUSH, params={"k": "${ENV.K}"}, lookups={"n": "names.csv"})
    project.write("job/unit.py", "def of(message):\n    return message['f']")
    project.write("job/names.csv", "id,name\nx,old\n")
    monkeypatch.setenv("K", "1")
    feed(job, READINGS[0])
    monkeypatch.setenv("K", "2")
    assert counts(diff(project, job)) == [1, 1, 0, 0, 0, 0]
    job = shutil.move(job, project.folder / "elsewhere/job")
    (job / "unit.py").unlink()
    (job / "parser.py").write_text(script.replace("import unit\n", "").replace("unit.of(input.Json)", "1"))
    (job / "names.csv").write_text("id,name\nx,new\n")
    assert [(each["name"], each["status"]) for each in diff(project, job)["series"]] == [
        ("new", "appears"),
        ("old", "vanishes"),
    ]


def test_a_script_that_reads_the_clock_or_keeps_state_equals_itself(project):
    script = """
        from datetime import datetime
        app.State['n'] = app.State.get('n', 0) + 1
        app.WritePoint('n', app.State['n'] * {})
        app.WritePoint('clock', datetime.now().timestamp())
    """
    job = project.job(script.format(1), source=PUSH)
    feed(job, {}, {})
    later = now()
    feed(job, {})
    assert counts(diff(project, job, status=0)) == [3, 0, 0, 0, 0, 0]
    project.write("job/parser.py", script.format(10))
    [series] = (found := diff(project, job, "--since", later))["series"]
    assert counts(found) == [1, 1, 0, 0, 0, 0]
    assert [(each["old"], each["new"]) for each in series["examples"]] == [("3", "30")]


def test_files_are_read_again_with_their_first_arrival_times(project):
    project.write_lines("inbox/a.jsonl", READINGS[:2])
    gone = project.write_lines("inbox/b.jsonl", READINGS[2:3])
    job = project.job(RAW)
    project.cli("run", job)
    between = now()
    project.write_lines("inbox/a.jsonl", [*READINGS[:2], READINGS[0]])
    project.cli("run", job)
    project.write_lines("inbox/a.jsonl", [*READINGS[:2], READINGS[0], READINGS[1]])
    project.write("job/parser.py", CELSIUS)
    assert counts(diff(project, job)) == [4, 3, 0, 0, 0, 0]
    [series] = diff(project, job, "--since", between)["series"]
    [(stored,)] = project.query("SELECT strftime(max(time AT TIME ZONE 'UTC'), '%H:%M:%S.%f') FROM points")
    assert series["examples"][0]["origin"].endswith("a.jsonl, line 3")
    assert series["examples"][0]["time"][11:].rstrip("0Z") == stored.rstrip("0")

    gone.unlink()
    assert "leaves out 1 message that the source no longer has" in project.cli("diff", job, status=1).stderr
    assert "The oldest time that it has is" in project.cli("diff", job, "--since", "1h", status=2).stderr


def test_every_kind_of_record_is_compared(project):
    script = """
        app.WriteRow('orders', {{'id': 1, 'total': {0}}})
        app.WriteRow('orders', {{'id': 2, 'total': 5}})
        app.WriteEvent('door {0}')
        app.WriteProperty('firmware', {{'version': {0}}})
        app.WritePoint('text', 'v{0}')
        app.WritePoint('exact', 2**60 + {0})
        app.WritePoint('same', float('nan'))
        for _ in range({0}):
            app.WritePoint('twice', 1)
    """
    job = project.job(script.format(1), source=PUSH)
    feed(job, {}, {})
    project.write("job/parser.py", script.format(2))
    assert [(each["kind"], each["name"], each["changed"], each["added"]) for each in diff(project, job)["series"]] == [
        ("event", "", 2, 0),
        ("point", "exact", 2, 0),
        ("point", "text", 2, 0),
        ("point", "twice", 0, 2),
        ("property", "firmware", 2, 0),
        ("row", "orders", 2, 0),
    ]
    assert "table orders: 2 rows change" in project.cli("diff", job, status=1).stdout


def test_a_job_with_no_history_says_how_to_get_one(project):
    job = project.job(RAW, source=PUSH, history=0)
    assert "Run it first" in project.cli("diff", job, status=2).stderr
    feed(job, READINGS[0])
    assert "add `history: 7d`" in project.cli("diff", job, status=2).stderr
