"""The source under the real engine."""

import pytest

from tests.plugins.json_job.http.test_paging import newest_first
from tests.support.http import Reply, in_turn

SCRIPT = "app.WritePoint('v', input.Json['v'], time=input.Json['t'])"
ROWS = [{"t": f"2025-01-01T00:00:0{second}Z", "v": second} for second in range(4)]


def test_overlapping_polls_leave_no_doubled_points_and_since_outlasts_the_process(project, web):
    web.routes["/"] = in_turn(ROWS[:3], ROWS[1:])
    job = project.job(SCRIPT, source={"type": "http", "url": web.url, "each": "", "since": {"field": "/*/t"}})
    for _ in range(2):
        project.cli("run", job)
    assert project.query("SELECT value FROM points ORDER BY time") == [(0,), (1,), (2,), (3,)]
    assert web.asked[1].query == {"since": ROWS[2]["t"]}


def test_a_failing_item_fails_the_run_and_only_what_was_stored_whole_counts_as_seen(project, web):
    web.routes |= {"/a": ROWS[0], "/b": Reply("<html><title>Gateway</title>"), "/c": {"t": "never"}}
    source = {"type": "http", "url": web.url + "/${ITEM}", "item_list": ["a", "b", "c"], "ignore_unchanged": True}
    job = project.job(SCRIPT, source=source)
    assert f"{web.url}/b: the answer is an HTML page (Gateway)" in project.cli("run", job, status=1).stderr
    web.routes["/b"] = ROWS[1]
    second = project.cli("run", job, status=3).stderr
    assert "2 messages read" in second and "skipped 1: unchanged responses" in second


def test_a_dry_run_and_a_run_that_max_rejects_ends_remember_nothing(project, web):
    web.routes["/"] = in_turn(ROWS, [ROWS[0], {}], ROWS)
    job = project.job(SCRIPT, source={"type": "http", "url": web.url, "each": "", "since": {}}, max_rejects=0)
    project.cli("run", job, "--dry-run")
    project.cli("run", job, status=1)
    project.cli("run", job)
    assert web.targets == ["/"] * 3


def test_items_can_come_from_the_store(project, web):
    web.routes["*"] = ROWS[1]
    project.cli("run", project.job(SCRIPT, name="first", source={"type": "http", "url": web.url}))
    source = {"type": "http", "url": web.url + "/${ITEM}", "item_list": {"query": "SELECT DISTINCT entity FROM points"}}
    project.cli("run", project.job(SCRIPT, source=source))
    assert web.targets == ["/", "/first"]


def test_a_mistake_in_a_pool_is_shown_with_its_file_and_line(project):
    project.write("pools.yaml", "plant:\n  base_url: http://127.0.0.1\n  max_conections: 2\n")
    said = project.cli("check", project.job(source={"type": "http", "pool": "plant", "url": "/a"}), status=2).stderr
    assert "pools.yaml:3" in said and "Did you mean 'max_connections'" in said


def test_a_run_that_skips_what_an_older_script_handled_says_so(project, web):
    web.routes["/"] = ROWS[0]
    source = {"type": "http", "url": web.url, "ignore_unchanged": True}
    project.cli("run", project.job(SCRIPT, source=source))
    job = project.job(SCRIPT.replace("'v', ", "'w', "), source=source)
    for _ in range(2):
        assert "an older version of the job" in project.cli("run", job).stderr


@pytest.mark.parametrize("format", ["lines", "document"])
def test_a_full_load_keeps_the_old_rows_when_a_body_with_no_length_is_cut(project, web, format):
    body = '{"v": 1}\n{"v": 2}\n'
    web.routes["/"] = in_turn(body, Reply(body, headers={"Content-Length": None}, cut_at=12))
    source = {"type": "http", "url": web.url, "format": format}
    job = project.job("app.WriteRow('t', input.Json)", source=source, targets={"t": {"mode": "replace"}})
    project.cli("run", job)
    assert "cannot be read to its end" in project.cli("run", job, status=1).stderr
    assert project.query("SELECT v FROM t ORDER BY v") == [(1,), (2,)]


def test_reset_since_asks_for_everything_again_and_keeps_the_records(project, web):
    web.routes["/"] = in_turn(ROWS[2:], ROWS[:2])
    job = project.job(SCRIPT, source={"type": "http", "url": web.url, "each": "", "since": {"field": "/*/t"}})
    project.cli("run", job)
    project.cli("run", job, "--reset-since")
    assert web.targets == ["/", "/"]
    assert project.query("SELECT count(*) FROM points") == [(4,)]


@pytest.mark.parametrize("each", ["", None])
def test_a_message_that_is_always_rejected_does_not_make_each_poll_repeat_rows(project, web, each):
    rows = [{"id": 1, "v": 1}, {"id": 2}]

    def listing(asked):
        newer = [row for row in rows if row["id"] > int(asked.query.get("since", 0))]
        return newer[int(asked.query["page"]) - 1 :][:1]

    web.routes["/"] = listing
    script = "row = input.Json\n" if each == "" else "row = input.Json[0]\n"
    source = {"type": "http", "url": web.url, "each": each, "paging": {"type": "page"}, "since": {"field": "/*/id"}}
    job = project.job(script + "app.WriteRow('things', {'v': row['v']})", source=source)
    project.cli("run", job, status=3)
    rows.append({"id": 3, "v": 3})
    project.cli("run", job)
    assert project.query("SELECT v FROM things ORDER BY v") == [(1,), (3,)]
    assert project.query("SELECT count(*) FROM rejects") == [(1,)]


def test_an_append_table_has_each_row_once_after_next_is_corrected(project, web):
    web.routes["/"] = newest_first
    for pointer in ("/nxet", "/next"):
        source = {"type": "http", "url": web.url, "each": "/rows", "since": {"field": "/rows/*/id"}}
        source["paging"] = {"type": "cursor", "next": pointer}
        project.cli("run", project.job("app.WriteRow('things', input.Json)", source=source))
    assert project.query("SELECT count(*), count(DISTINCT id) FROM things") == [(35, 35)]


def test_a_refresh_of_a_request_that_moves_with_the_date_needs_discard(project, web):
    web.routes["*"] = in_turn(ROWS[0], ROWS[1])
    job = project.job(SCRIPT, source={"type": "http", "url": web.url + '/${TIME("now", "yyyy-MM-dd")}'})
    project.cli("run", job)
    assert "moves with the date" in project.cli("run", job, "--full-refresh", status=2).stderr
    project.cli("run", job, "--full-refresh", "--discard")
    assert project.query("SELECT value FROM points") == [(1,)]
