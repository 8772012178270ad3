"""The library, as a program calls it."""

import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

from pointsmith import JobError, PointsmithError, library
from pointsmith.base import secrets
from pointsmith.base.unsaved import unsaved
from tests.support.project import ROOT
from tests.support.servers import wait_for
from tests.support.workers import workers_of


@pytest.fixture
def job(project):
    project.write_lines("inbox/a.jsonl", [{"v": 1}, {"v": 2}])
    return project.job()


def values(**where):
    return library.query("SELECT value FROM points ORDER BY value", **where)["value"].to_pylist()


def test_the_guides_examples_run_and_print_nothing(project):
    shutil.copytree(ROOT / "user_scripts", "user_scripts")
    code = "".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/reference/library.md").read_text(), re.S))
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (ended.stderr, ended.stdout, ended.returncode) == ("", "", 0)
    assert values(store="plant.duckdb") == [1, 2]


def test_every_name_can_be_imported():
    assert [name for name in library.__all__ if not hasattr(library, name)] == []


def test_a_second_run_goes_on_from_the_first(project, job):
    assert library.run(str(job)).read == 2
    project.write_lines("inbox/b.jsonl", [{"v": 3}])
    assert library.run(job).written == {"point": 1}
    assert library.last_runs()["job"]["read"] == 1
    assert library.query("SELECT max(value) AS v FROM points WHERE name = ?", ["v"]) == pa.table({"v": [3.0]})


def test_a_dict_may_hold_paths_and_is_left_as_it_was(project, job):
    process = {"script": job / "parser.py"}
    settings = {"source": {"type": "file", "path": Path("inbox/a.jsonl")}, "process": process}
    assert library.run(settings).read == 2
    assert library.process(settings, {"v": 5}, schema=project.write("s.json", {})).values == {"v": 5}
    assert process == {"script": job / "parser.py"}


def test_no_call_prints(project, capfd):
    project.write("inbox/a.jsonl", '{"v": 1}\n{\n')
    job = project.job("print('hello'); app.ProcessJson()", samples="cases")
    assert library.process(job, {"v": 1}).logs[0].strip() == "hello"
    assert library.check(job).sinks == ["store"]
    assert library.run(job).rejected == library.replay_rejects(job).rejected == len(library.list_rejects(job)) == 1
    assert "Saved" in library.save_rejects(job, library.read_rejects(job)[0])[0]
    assert library.Trial(job, ["inbox"]).run()[0].read == 2
    assert library.infer_schema(["inbox/a.jsonl"]).left_out == 1
    assert library.new_job("made", "inbox/a.jsonl").summary.written["point"] == 1
    assert [case.outcome for case in library.run_tests().cases] == ["passed", "passed"]
    assert library.read_series(library.Selection("v"), most=1, steps=1)[1] == 1
    with pytest.raises(JobError, match="Nothing was tested"):
        library.run_tests(keyword="(")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("call", "kind", "text"),
    [
        (lambda: library.run("nowhere"), JobError, "no job at nowhere"),
        (lambda: library.run({"process": {"type": "skip"}}), JobError, "<dict>: source: this block is required"),
        (lambda: library.run("job", dryrun=True), JobError, "Did you mean 'dry_run'"),
        (lambda: library.run("job", workers=0), JobError, "1 or more"),
        (lambda: library.run("job", store="inbox/a.jsonl/store"), PointsmithError, "store"),
        (lambda: library.process("job", {"v": {1}}), JobError, "cannot be sent as JSON"),
        (lambda: library.process("job", {}, topik="a"), JobError, "Did you mean 'topic'"),
        (lambda: library.process("job", "{").values, PointsmithError, "message 1 was rejected"),
        (lambda: library.query("SELECT 1"), PointsmithError, "There is no store"),
        (lambda: library.import_jobs("missing.xml"), PointsmithError, "missing.xml"),
        (lambda: library.write_plugin("inbox/a.jsonl/acme"), PointsmithError, "Not a directory"),
    ],
)
def test_errors_are_our_own(job, call, kind, text):
    with pytest.raises(kind, match=text):
        call()


def test_a_run_that_fails_raises_with_its_summary(project):
    project.write("inbox/a.jsonl", '{"v": 1}\n{\n')
    with pytest.raises(library.RunFailed, match="max_rejects") as caught:
        library.run(project.job(max_rejects=0))
    assert caught.value.summary.written == {"point": 1}


def test_an_error_and_its_causes_hold_no_secret(project, monkeypatch):
    secret = "tulip-8841"
    monkeypatch.setenv("API_TOKEN", secret)
    job = project.job(process={"script": "${ENV.API_TOKEN}.py"})
    with pytest.raises(JobError, match=r"\*\*\*") as caught:
        library.check(job)
    assert secret not in "".join(traceback.format_exception(caught.value))


def test_runs_and_queries_share_a_store_across_threads(project, job):
    library.run(job)
    jobs = [project.job(name=f"job{number}") for number in range(3)]
    with ThreadPoolExecutor(4) as threads:
        runs = [threads.submit(library.run, each, workers=1) for each in jobs]
        while not all(run.done() for run in runs):
            assert len(values()) >= 2
    assert [run.result().read for run in runs] == [2, 2, 2]
    assert values() == [1] * 4 + [2] * 4


def test_first_calls_at_once_in_a_new_process_leave_it_as_it_was(job):
    code = """
import sys, pointsmith.library as library
from concurrent.futures import ThreadPoolExecutor
sys.setswitchinterval(1e-5)
with ThreadPoolExecutor(4) as threads:
    print(list(threads.map(lambda v: library.process("job", {"v": v}).values["v"], range(4))))
"""
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (ended.stderr, ended.stdout) == ("", "[0, 1, 2, 3]\n")


def test_secrets_that_threads_load_at_once_are_all_hidden(monkeypatch):
    quote = secrets.quote
    monkeypatch.setattr(secrets, "quote", lambda *given, **named: time.sleep(0.01) or quote(*given, **named))
    texts = [f"violet {number}" for number in range(4)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(secrets.keep_secret, texts))
    assert "violet" not in secrets.redact(" ".join(texts))


def test_no_worker_outlives_its_call(job):
    before = set(workers_of(os.getpid()))
    for call in (lambda: library.run(job), lambda: library.process(job, {}), lambda: library.check(job)):
        with ThreadPoolExecutor(1) as thread:
            thread.submit(call).result()
            assert set(workers_of(os.getpid())) <= before
    assert library.process(job, {"v": 1}).values == {"v": 1}


def test_a_run_leaves_signals_alone_and_outlasts_a_change_of_folder(project, job):
    def handlers():
        return [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]

    class Wanderer(library.Reporter):
        def processed(self, outcome):
            seen.append((handlers(), Path.cwd()))
            os.chdir("/")

    seen, before = [], handlers()
    library.run("job", store="here.duckdb", reporter=Wanderer())
    assert seen == [(before, project.folder)]
    assert values(store=project.folder / "here.duckdb") == [1, 2]


def test_a_job_runs_once_at_a_time(job):
    class Rival(library.Reporter):
        def processed(self, outcome):
            with ThreadPoolExecutor(1) as thread:
                errors.append(thread.submit(library.run, job).exception())

    errors = []
    library.run(job, reporter=Rival())
    assert "already running" in str(errors[0]) and values() == [1, 2]


def test_an_editors_unsaved_text_stays_on_its_thread(job):
    with unsaved({job / "parser.py": "app.WritePoint('edited', 1)"}), ThreadPoolExecutor(1) as thread:
        assert thread.submit(library.process, job, {"v": 1}).result().values == {"v": 1}
        assert library.process(job, {"v": 1}).values == {"edited": 1}


@pytest.mark.parametrize("read_only", [True, False])
def test_the_callers_own_connection_costs_no_records(project, read_only):
    job = project.job(retry_for=0)
    project.write_lines("inbox/a.jsonl", [{"v": 1}])
    library.run(job)
    project.write_lines("inbox/b.jsonl", [{"v": 2}])
    with closing(duckdb.connect(project.store, read_only=read_only)), pytest.raises(PointsmithError, match="store"):
        library.run(job)
    library.run(job)
    assert values() == [1, 2]


def test_serve_runs_on_a_thread_until_it_is_stopped(project):
    project.write_lines("inbox/a.jsonl", [{"v": 1}])
    library.run(project.job(schedule="1s"))
    project.write_lines("inbox/b.jsonl", [{"v": 2}])
    stop = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        serving = thread.submit(library.serve, project.folder, stop, port=0)
        try:
            wait_for(lambda: values() == [1, 2], "the second file")
        finally:
            stop.set()
    assert serving.exception() is None
