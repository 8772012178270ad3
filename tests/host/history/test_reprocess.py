import json
import signal
import threading

import pytest

from pointsmith import library
from tests.support.fakes import push, sqlite_points
from tests.support.history import PUSH, feed, now, values
from tests.support.listeners import Listener
from tests.support.servers import wait_for
from tests.support.serving import Served

pytestmark = pytest.mark.usefixtures("fakes")

TIMES = "app.WritePoint('v', {} * input.Json['v'])"
DELTA = """
    v = {}
    if 'last' in app.State:
        app.WritePoint('v', v - app.State['last'])
    app.State['last'] = v
"""


def readings(*numbers):
    return [{"v": number} for number in numbers]


def test_a_range_is_replaced_with_its_times_and_the_rest_is_left(project):
    job = project.job(TIMES.format(1), source=PUSH)
    feed(job, *readings(1, 2))
    since = now()
    feed(job, *readings(3, 4))
    times = project.query("SELECT time FROM points ORDER BY time")
    project.write("job/parser.py", TIMES.format(10))

    printed = project.cli("run", job, "--reprocess", "--since", since, "--dry-run", "--format", "jsonl").records
    assert [record["value"] for record in printed] == [30, 40]
    assert values(project) == [1, 2, 3, 4]
    for _ in range(2):
        assert "2 messages read, 2 points written" in project.cli("run", job, "--reprocess", "--since", since).stderr
        assert values(project) == [1, 2, 30, 40]
    assert project.query("SELECT time FROM points ORDER BY time") == times
    assert json.loads(project.cli("diff", job, "--format", "json", status=1).stdout)["changed"] == 2

    feed(job, *readings(5))
    project.cli("run", job, "--reprocess", "--since", "7d")
    assert values(project) == [10, 20, 30, 40, 50]
    project.cli("diff", job)


def test_a_delta_from_state_is_right_after_a_reject_in_its_midst(project):
    job = project.job(DELTA.format("input.Json['v'] + 0"), source=PUSH)
    feed(job, *readings(100, "110", 120, 5000))
    project.write("job/parser.py", DELTA.format("int(input.Json['v'])"))
    project.cli("run", job, "--reprocess", "--since", "1h")
    feed(job, *readings(5001))
    assert values(project) == [10, 10, 4880, 1]
    assert not project.query("FROM rejects")


def test_state_goes_back_to_the_edit_and_a_second_repair_still_finds_each_saved_state(project):
    total = "app.State['t'] = app.State.get('t', 0) + {} * input.Json['v']\napp.WritePoint('v', app.State['t'])"
    job = project.job(total.format(1), source=PUSH)
    feed(job, *readings(1, 2))
    project.write("job/parser.py", total.format(-1))
    first_edit = now()
    feed(job, *readings(3))
    project.write("job/parser.py", total.format(-2))
    second_edit = now()
    feed(job, *readings(4))
    within = now()
    feed(job, *readings(5))

    project.write("job/parser.py", total.format(10))
    project.cli("run", job, "--reprocess", "--since", first_edit)
    assert values(project) == [1, 3, 33, 73, 123]
    project.write("job/parser.py", total.format(100))
    assert "starts at its saved state of" in project.cli("run", job, "--reprocess", "--since", within).stderr
    assert values(project) == [1, 3, 33, 433, 933]
    project.cli("diff", job, "--since", second_edit)


def test_what_a_replay_wrote_is_replaced_too_and_earlier_rejects_stay(project):
    job = project.job("app.WritePoint('v', input.Json['v'] + 0)", source=PUSH)
    feed(job, *readings(None, "1"))
    since = now()
    feed(job, *readings("2", None, 3))
    project.write("job/parser.py", "app.WritePoint('v', int(input.Json['v']))")
    project.cli("rejects", "replay", job, status=3)
    project.write("job/parser.py", "app.WritePoint('v', 10 * int(input.Json['v']))")
    project.cli("run", job, "--reprocess", "--since", since, status=3)
    assert values(project) == [1, 20, 30]
    assert project.query("SELECT count(*) FROM rejects") == [(2,)]


def test_a_script_that_rejects_everything_replaces_nothing(project):
    job = project.job(TIMES.format(1), source=PUSH)
    feed(job, *readings(1))
    project.write("job/parser.py", "app.Reject('no')")
    assert "Nothing was replaced" in project.cli("run", job, "--reprocess", status=1).stderr
    feed(project.job(TIMES.format(2), source=PUSH), *readings(2))
    assert (values(project), project.query("FROM rejects")) == ([1, 4], [])


def test_a_sink_that_cannot_delete_gets_them_again_or_is_left_out(project):
    sinks = [{"type": "store"}, {"type": "file", "path": "out.jsonl"}, {"type": "sqlite", "path": "sink.db"}]
    job = project.job(TIMES.format(1), source=PUSH, sinks=sinks)
    feed(job, *readings(1))
    project.write("job/parser.py", TIMES.format(10))
    refusal = project.cli("run", job, "--reprocess", status=2).stderr
    assert "--resend file" in refusal and "--leave-out file" in refusal
    assert (
        "'sqlite' cannot delete only some"
        in project.cli("run", job, "--reprocess", "--resend", "file", status=2).stderr
    )
    assert "Did you mean 'file'?" in project.cli("run", job, "--reprocess", "--resend", "fil", status=2).stderr
    project.cli("run", job, "--reprocess", "--resend", "file", "--leave-out", "sqlite")
    assert [json.loads(line)["value"] for line in (job / "out.jsonl").read_text().splitlines()] == [1, 10]
    assert (values(project), sqlite_points(job / "sink.db")) == ([10], [("v", 1)])


def test_a_sink_that_is_left_out_keeps_its_refusals_and_a_later_repair_finds_its_replays(project):
    sinks = [{"type": "store"}, {"type": "sqlite", "path": "sink.db", "largest": 5}]
    project.write_lines("inbox/a.jsonl", readings(9, "1"))
    project.cli("run", job := project.job("app.WritePoint('v', input.Json['v'] + 0)", sinks=sinks), status=3)
    project.write("job/parser.py", "app.WritePoint('v', int(input.Json['v']))")
    project.cli("rejects", "replay", job, status=3)
    project.cli("run", job, "--reprocess", "--leave-out", "sqlite")
    assert project.query("SELECT sink FROM rejects") == [("sqlite",)]
    project.cli("run", job, "--reprocess", status=3)
    assert sqlite_points(job / "sink.db") == [("v", 1)]


def test_after_a_restore_a_sink_keeps_the_records_that_history_lacks(project, postgres, monkeypatch):
    sinks = [{"type": "store"}, {"type": "postgres", "dsn": postgres.dsn}]
    job = project.job(TIMES.format(1), source=PUSH, sinks=sinks)
    feed(job, *readings(1))
    copy = library.backup("monday").store
    feed(job, *readings(2))
    monkeypatch.setenv("POINTSMITH_STORE", str(copy))
    restored = now()
    feed(job, *readings(3))
    project.write("job/parser.py", TIMES.format(10))
    assert "restored from a backup" in project.cli("run", job, "--reprocess", status=2).stderr
    project.cli("run", job, "--reprocess", "--since", restored)
    project.cli("run", job, "--reprocess", "--leave-out", "postgres")
    assert postgres.query("SELECT value FROM points ORDER BY 1") == [(1,), (2,), (30,)]


def test_part_of_a_growing_file_is_replaced_and_its_position_stays(project):
    project.write_lines("inbox/a.jsonl", readings(1, 2))
    project.cli("run", job := project.job(TIMES.format(1)))
    since = now()
    project.write_lines("inbox/a.jsonl", readings(1, 2, 3))
    project.cli("run", job)
    times = project.query("SELECT time FROM points ORDER BY time")
    project.write_lines("inbox/a.jsonl", readings(1, 2, 3, 4))
    project.write("job/parser.py", TIMES.format(10))
    project.cli("run", job, "--reprocess", "--since", since)
    assert values(project) == [1, 2, 30]
    project.cli("run", job, "--reprocess")
    assert values(project) == [10, 20, 30, 40]
    assert project.query("SELECT time FROM points ORDER BY time")[:3] == times
    assert "no difference in 4 messages" in project.cli("diff", job).stdout


@pytest.mark.parametrize("history", [0, "1d"])
def test_files_that_were_deleted_are_replaced_only_from_history(project, history):
    project.write_lines("inbox/a.jsonl", readings(1))
    settings = {"source": {"type": "file", "path": "../inbox/*", "delete": True}, "history": history}
    project.cli("run", project.job(TIMES.format(1), **settings))
    job = project.job(TIMES.format(10), **settings)
    said = project.cli("run", job, "--reprocess", "--since", "1h", status=0 if history else 1).stderr
    assert values(project) == [10 if history else 1]
    assert history or "cannot read 1 message of that range again" in said


def test_one_that_is_killed_before_it_decides_shows_nothing_and_the_next_run_finishes_it(project):
    job = project.job(TIMES.format(1), source=PUSH, batch_size=1)
    feed(job, *readings(1, 2, 3))
    stuck = "print('at', input.Json['v'])\nwhile input.Json['v'] == 3:\n    pass\n"
    project.write("job/parser.py", stuck + TIMES.format(10))
    process = project.spawn("run", job, "--reprocess", "--workers", 1)
    assert any("at 2" in line for line in process.stderr)
    process.send_signal(signal.SIGKILL)
    process.wait()
    assert values(project) == [1, 2, 3]
    project.write("job/parser.py", "print('at', input.Json['v'])\n" + TIMES.format(10))
    listener = Listener(project, job).until_said()
    push(job, *readings(4))
    listener.until(lambda: listener.values() == [10, 20, 30, 40], "the new values").stop()
    assert listener.log.index("Listening to") < listener.log.index("at 3")


def test_readers_see_all_of_the_old_records_or_all_of_the_new(project):
    project.write_lines("inbox/a.jsonl", readings(*[1] * 40))
    project.cli("run", job := project.job(TIMES.format(1), batch_size=2))
    project.write("job/parser.py", TIMES.format(10))
    repair = threading.Thread(target=library.run, args=[job], kwargs={"reprocess": True})
    repair.start()
    seen = set()
    while repair.is_alive():
        seen.update(project.query("SELECT sum(value) FROM points"))
    assert seen | set(project.query("SELECT sum(value) FROM points")) == {(40,), (400,)}


def test_it_runs_beside_serve_which_goes_on_taking_messages(project):
    job = project.job(TIMES.format(1), source=PUSH)
    served = Served(project)
    push(job, *readings(1, 2))
    wait_for(lambda: project.store.exists() and values(project) == [1, 2], "the points")
    project.write("job/parser.py", TIMES.format(10))
    served.wait("job_reloaded")
    assert json.loads(project.cli("diff", job, "--format", "json", status=1).stdout)["changed"] == 2
    push(job, *readings(3))
    project.cli("run", job, "--reprocess", "--since", "1h")
    assert values(project)[:2] == [10, 20]
    push(job, *readings(4))
    wait_for(lambda: values(project) == [10, 20, 30, 40], "all points")
    assert served.stop() == 0


def test_a_fix_that_starts_to_read_points_finds_those_from_before_its_range(project):
    job = project.job("app.WritePoint('meter', input.Json['v'])", source=PUSH)
    feed(job, *readings(100))
    project.write("job/parser.py", "app.WritePoint('meter', -1)")
    since = now()
    feed(job, *readings(110, 125))
    step = "app.WritePoint('v', input.Json['v'] - app.ReadPoint('meter').Value)\n"
    project.write("job/parser.py", step + "app.WritePoint('meter', input.Json['v'])")
    project.cli("run", job, "--reprocess", "--since", since)
    assert (values(project, "meter"), values(project)) == ([100, 110, 125], [10, 15])


def test_one_that_was_stopped_is_finished_although_a_sink_is_down_by_then(project, postgres):
    sinks = [{"type": "store"}, {"type": "postgres", "dsn": postgres.dsn}]
    project.write_lines("inbox/a.jsonl", readings(1))
    project.cli("run", job := project.job(TIMES.format(1), sinks=sinks, retry_for=0))
    project.write("job/parser.py", TIMES.format(10))
    stop = threading.Event()

    class Stopping(library.Reporter):
        def progress(self, done, total):
            stop.set()

    with pytest.raises(library.RunFailed):
        library.run(job, reprocess=True, reporter=Stopping(), stop=stop)
    with postgres.down():
        project.cli("run", job, status=1)
    assert values(project) == [10]
    project.cli("run", job)
    assert postgres.query("SELECT value FROM points") == [(10,)]
