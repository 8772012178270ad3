"""The file source under the real engine and store."""

import json
import subprocess
import sys

import pytest

from tests.support.project import ROOT
from tests.support.servers import wait_for


def values(project):
    return [value for (value,) in project.query("SELECT value FROM points ORDER BY value")]


def rejects(project):
    return project.query("SELECT origin, reason FROM rejects")


def test_hard_files_give_their_messages_or_a_reject_that_names_the_cause(project):
    project.write("inbox/bom.jsonl", b'\xef\xbb\xbf{"v":1}\r\n\r\n{"v":2}')
    project.write("inbox/joined.json", b'{"v":3}{"v":4}')
    project.write("inbox/latin.json", '{"city":"Malmö"}'.encode("latin-1"))
    project.write("inbox/empty.json", b"")
    job = project.job()
    assert "empty.json is empty" in project.cli("run", job, status=3).stderr
    ((origin, reason),) = rejects(project)
    assert "latin.json, line 1" in origin and "`encoding:`" in reason
    assert "unchanged files" in project.cli("run", job).stderr
    assert values(project) == [1, 2, 3, 4] and len(rejects(project)) == 1


def test_a_repaired_document_resumes_loses_its_reject_and_is_deleted(project):
    source = {"type": "file", "path": "../inbox", "each": "/items", "keep": ["/scale"], "delete": True}
    job = project.job('app.WritePoint("v", input.Json["v"] * input.Envelope["scale"])', source=source)
    path = project.write("inbox/a.json", b'{"scale":10,"items":[{"v":1},{"v":')
    project.cli("run", job, status=3)
    assert path.exists() and "cut off" in rejects(project)[0][1]
    project.write("inbox/a.json", b'{"scale":10,"items":[{"v":1},{"v":2}]}')
    project.cli("run", job)
    assert values(project) == [10, 20] and rejects(project) == [] and not path.exists()


def test_a_run_that_max_rejects_stopped_resumes_at_the_repaired_line(project):
    job = project.job(max_rejects=0)
    project.write("inbox/a.jsonl", b'{"v":1}\n{"v":2\n{"v":3}\n')
    assert "a.jsonl, line 2" in project.cli("run", job, status=1).stderr
    project.write("inbox/a.jsonl", b'{"v":1}\n{"v":2}\n{"v":3}\n')
    project.cli("run", job)
    assert values(project) == [1, 2, 3]


def test_a_job_that_reads_the_folder_of_its_store_leaves_the_store_alone(project):
    project.write("inbox/a.json", {"v": 1})
    job = project.job(source={"type": "file", "path": "../inbox", "recursive": True, "delete": "always"})
    project.store = project.folder / "inbox/own.db"
    project.cli("run", job, "--store", project.store)
    assert values(project) == [1] and rejects(project) == []


def test_a_bad_line_on_standard_input_costs_itself(project):
    project.cli("run", project.job(), "--input", "-", stdin='{"v":1}\noffline\n{"v":2}', status=3)
    assert values(project) == [1, 2] and rejects(project)[0][0] == "standard input, line 2"


def test_a_slow_pipe_is_committed_while_it_is_open_and_can_be_stopped(project):
    job = project.job(source={"type": "file", "path": "-"}, commit_interval=0.1)
    process = project.spawn("run", job, stdin=subprocess.PIPE)
    process.stdin.write(json.dumps({"v": 1}) + "\n")
    process.stdin.flush()
    wait_for(lambda: project.store.exists() and values(project), "the first message")
    process.terminate()
    assert process.wait() == 1 and "Fatal" not in process.stderr.read()


def test_local_files_do_not_import_fsspec(tmp_path):
    (tmp_path / "a.json").write_text("[1]")
    code = (
        "import pathlib, sys; from tests.support.file_host import FileHost; "
        "print(FileHost(pathlib.Path(sys.argv[1]), path='*').run(), 'fsspec' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code, tmp_path], cwd=ROOT, capture_output=True, text=True, check=True)
    assert done.stdout == "['[1]'] False\n"


@pytest.mark.slow
def test_kills_at_any_moment_lose_and_repeat_nothing_of_files_that_are_deleted(project):
    job = project.job(source={"type": "file", "path": "../inbox", "each": "", "delete": True}, batch_size=7)
    for number in range(40):
        project.write(f"inbox/{number:02}.json", [{"v": number * 10 + index} for index in range(10)])
    inbox = project.folder / "inbox"
    for left in (35, 25, 15):
        process = project.spawn("run", job)
        wait_for(lambda: len(list(inbox.iterdir())) <= left, "files to be deleted")  # noqa: B023
        process.kill()
        process.wait()
    project.cli("run", job)
    assert values(project) == list(range(400)) and not list(inbox.iterdir())
