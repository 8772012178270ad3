import os
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import pytest

from pointsmith import PointsmithError, library
from pointsmith.engine.health import LastMinute
from pointsmith.library import Selection, browsing
from pointsmith.library.browsing import RejectFilter, confined_query, reading
from pointsmith.service.discovery import announced
from pointsmith.store.database import Store
from tests.support.points import START, store_points
from tests.support.project import ROOT

SECOND = 10**6
TEMP = Selection("temp", job="job")
ENDLESS = "SELECT count(*) FROM range(1000000000000) t(n) WHERE hash(n) = 1"


def line_of(selection=TEMP, steps=300):
    with reading() as reader:
        span, (series, _) = browsing.time_span(reader, selection), browsing.latest_points(reader, selection, most=1)
        [line] = browsing.read_lines(
            reader, replace(selection, since=span.since, until=span.until), series, steps=steps
        )
    return span, line


@pytest.mark.parametrize(
    ("others", "strays"),
    [([0], 1), ([0, 5, 4102444800], 3), ([START - 3600], 0), ([START + 86_400 * 30], 0)],
    ids=["1970", "1970 and 2100", "an hour before", "a month later"],
)
def test_a_span_leaves_out_strays_but_never_the_latest_real_point(project, others, strays):
    times = [*range(START, START + 3000), *others]
    store_points(project, [("a", time, 1) for time in times])
    span, line = line_of()
    assert (span.strays, line.count) == (strays, len(times) - strays)
    assert line.stretches[-1][-1][0] == span.until == max(time for time in times if time < 4e9) * SECOND


@pytest.mark.parametrize("steps", [50, 5000], ids=["thinned", "whole"])
def test_a_line_breaks_at_a_gap_and_at_doubtful_points(project, steps):
    odd = {700: (-9999, 16), 701: (None, 0), 702: (7, 64)} | dict.fromkeys(range(703, 750), (8, 64))
    store_points(project, [("a", START + n, *odd.get(n, (n, 192))) for n in range(1000) if not 300 <= n < 500])
    _, line = line_of(steps=steps)
    assert line.count == 800
    assert [(stretch[0][1], stretch[-1][1]) for stretch in line.stretches] == [(0, 299), (500, 699), (750, 999)]
    assert line.doubtful[:3] == [((START + n) * SECOND, *odd[n]) for n in (700, 701, 702)]
    assert min(value for stretch in line.stretches for _, value in stretch) == 0


def test_a_thinned_line_keeps_its_spikes(project):
    store_points(project, [("a", START + n, {777: 99, 15_001: -99}.get(n, n % 5)) for n in range(20_000)])
    _, line = line_of()
    [drawn] = line.stretches
    assert line.count == 20_000 and len(drawn) <= 1200
    assert {((START + 777) * SECOND, 99), ((START + 15_001) * SECOND, -99)} <= set(drawn)


def test_latest_values_keep_their_types_and_are_paged(project):
    script = """
        app.Time = input.Json.GetDate("ts")
        app.Tags = {"a=b": "it's"}
        for name in ("big", "flag", "mode"):
            app.WritePoint(name, input.Json[name])
    """
    later, earlier = {"big": 2**60 + 1, "flag": True, "mode": "12"}, {"big": 1, "flag": False, "mode": "x"}
    project.write_lines("inbox/a.jsonl", [later | {"ts": START + 1}, earlier | {"ts": START}])
    library.run(project.job(script))
    with reading() as reader:
        index = browsing.point_index(reader, "job")
        chosen = Selection(None, job="job", tags=dict(index.tags))
        found, total = browsing.latest_points(reader, chosen, most=3)
        assert browsing.latest_points(reader, chosen, most=2, skip=2) == (found[2:], 3)
    assert (index.names, index.numeric_names, index.tags) == (list(later), ["big", "flag"], [("a=b", "it's")])
    assert (repr({each.name: each.value for each in found}), total) == (repr(later), 3)


def test_pages_of_points_that_differ_only_in_their_tags_hold_each_once(project):
    script = """
        for n in range(250):
            app.Tags = {"zone": f"{n * 7 % 250:03}"}
            app.WritePoint("temp", 0)
    """
    project.write_lines("inbox/a.jsonl", [{}])
    library.run(project.job(script))
    with reading() as reader:
        pages = [browsing.read_records(reader, "points", TEMP, most=100, skip=skip) for skip in (0, 100, 200)]
    assert [tags for page in pages for tags in page["tags"].to_pylist()] == [f'{{"zone":"{n:03}"}}' for n in range(250)]


def test_rows_are_the_jobs_own_the_last_written_first_and_their_csv_keeps_text_as_text(project):
    project.write_lines("inbox/a.jsonl", [{"note": "=1+1", "n": -1}, {"note": "it's 100%", "n": 2}])
    for name in "job", "other":
        library.run(project.job('app.WriteRow("Notes", input.Json)', name=name))
    with reading() as reader:
        [name] = browsing.row_tables(reader, "job")
        assert browsing.as_csv(browsing.read_rows(reader, "job", name, most=9)) == "note,n\nit's 100%,2\n'=1+1,-1\n"
        assert browsing.read_rows(reader, "job", name, search="'S 100%", most=9)["n"].to_pylist() == [2]


def test_rejects_group_by_reason_whatever_their_values(project):
    project.write("job/schema.json", {"properties": {"n": {"maximum": 3}}, "required": ["a", "b"]})
    script = 'float(input.Json["a"])  # private\nfloat(input.Json["b"])'
    fine = {"a": 1, "b": 1}
    messages = [fine | {"n": 8}, fine | {"n": 9.5}, fine | {"n": 70}, {"a": 1}, {"b": 1}]
    messages += [fine | {"a": "x"}, fine | {"a": "y", "hidden": "Needle"}, fine | {"b": "z"}]
    project.write_lines("inbox/a.jsonl", messages)
    library.run(project.job(script, process={"script": "parser.py", "schema": "schema.json"}))
    with reading() as reader:
        groups = browsing.reject_groups(reader, RejectFilter("job"), most=9)
        assert [group.count for group in groups] == [3, 2, 1, 1, 1]
        assert groups[1].reason == "job/parser.py, line 1: ValueError: could not convert string to float: …"
        page, total = browsing.reject_page(reader, RejectFilter("job", groups[0].key), most=2, skip=1)
        assert ([reject["id"] for reject in page], total) == ([2, 1], 3)
        for search, ids in ("needle", [7]), ("private", [6, 7]):
            assert browsing.reject_ids(reader, RejectFilter("job", search=search, searches_all=True)) == ids
            assert browsing.reject_ids(reader, RejectFilter("job", search=search)) == []
        assert [each.id for each in browsing.fetch_rejects(reader, "job", [2, 3, 99], most_bytes=1)] == [2]
        assert browsing.count_rejects(reader) == {"job": 8}


def test_a_groups_reason_keeps_the_names_of_encodings(project):
    project.write("inbox/a.jsonl", b'{"a": "\xff"}\n{"a": "\xe9"}\n{}\n')
    library.run(project.job())
    with reading() as reader:
        [group] = browsing.reject_groups(reader, RejectFilter("job"), most=9)
    assert group.count == 2 and "not UTF-8" in group.reason and "latin-1" in group.reason


def test_a_store_of_format_1_reads_as_it_does_once_migrated(project):
    with tarfile.open(ROOT / "tests/fixtures/format_1.tar.gz") as archive:
        archive.extractall(project.folder, filter="data")

    def read_all():
        with reading() as reader:
            indexes = {job: browsing.point_index(reader, job) for job in browsing.count_rejects(reader)}
            series, _ = browsing.latest_points(reader, Selection(None), most=100)
            return indexes, series, browsing.read_lines(reader, Selection(series[0].name), series[:1], steps=9)

    before = read_all()
    assert before[2][0].count == before[1][0].count and project.query("FROM _pointsmith.format") == [(1,)]
    with Store(project.store).transaction():
        pass
    assert read_all() == before and project.query("FROM _pointsmith.format") == [(2,)]


def test_a_read_ends_when_its_time_is_up_or_it_is_stopped(project):
    store_points(project, [("a", START, 1)])
    (stop := threading.Event()).set()
    for limit in {"seconds": 0.1}, {"stop": stop}:
        with pytest.raises(PointsmithError, match="was stopped"), reading(**limit) as reader:
            reader.rows(ENDLESS)


@pytest.mark.slow
def test_a_slow_read_or_query_makes_no_commit_fail(project, monkeypatch):
    def read():
        with reading(seconds=1.5) as reader:
            reader.rows(ENDLESS)

    store_points(project, [("a", START, 1)])
    monkeypatch.setattr("pointsmith.store.locks.READER_SECONDS", 0.5)
    for slow in read, partial(confined_query, ENDLESS, most=1, seconds=1.5):
        with ThreadPoolExecutor(1) as pool:
            attempt = pool.submit(slow)
            while not attempt.done():
                store_points(project, [("a", START, 1)])
        assert "was stopped" in str(attempt.exception())


def test_a_confined_query_is_bounded_and_reads_no_file(project):
    store_points(project, [("a", START + n, n) for n in range(5)])
    assert confined_query("FROM points ORDER BY value DESC;", most=2, seconds=60)["value"].to_pylist() == [4, 3]
    with pytest.raises(PointsmithError, match="no other file"):
        confined_query(f"FROM read_text('{project.write('own.txt', 'text')}')", most=1, seconds=60)
    with pytest.raises(PointsmithError, match=r"stopped after 0\.2 s"):
        confined_query(ENDLESS, most=1, seconds=0.2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sql", "error"),
    [
        ("DELETE FROM events", "only reads"),
        ("COPY points TO 'out.csv'", "only reads"),
        ("ATTACH 'other.duckdb'", "only reads"),
        ("SELECT 1; SELECT 2", "one statement"),
        ("", "one statement"),
        ("EXPLAIN ANALYZE COPY points TO 'out.csv'", "no other file"),
        ("EXPLAIN ANALYZE DELETE FROM events", "read-only"),
        ("FROM 'own.csv'", "no other file"),
        ("FROM glob('*')", "no other file"),
        ("FROM read_blob('pointsmith.duckdb')", "no other file"),
        ("SELECT repeat('x', 1000000) || n FROM range(100) t(n)", "over 64 MiB"),
        ("SELEC 1", "syntax error"),
    ],
)
def test_what_a_confined_query_refuses(project, sql, error):
    store_points(project, [("a", START, 1)])
    project.write("own.csv", "a\n1\n")
    before = set(project.folder.iterdir())
    with pytest.raises(PointsmithError, match=error):
        confined_query(sql, most=1000, seconds=60)
    assert set(project.folder.iterdir()) == before


def test_serve_is_found_only_while_it_runs_and_only_through_a_private_folder(project, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(project.folder))
    notes = project.folder / f"pointsmith-serve-{os.geteuid()}"
    with announced(project.folder, project.store):
        killed = project.write(notes / "killed.json", {"folder": "/a", "store": "/b"})
        assert browsing.served_stores() == [(project.folder, project.store)] and not killed.exists()
        notes.chmod(0o777)
        assert browsing.served_stores() == []
    assert list(notes.iterdir()) == []


def test_the_last_minute_forgets_what_is_older(monkeypatch):
    minute = LastMinute()
    for now, added, total in (100.0, 10, 10), (130.0, 5, 15), (160.5, 0, 10), (161.0, 0, 5), (999.0, 1, 1):
        monkeypatch.setattr("time.monotonic", lambda now=now: now)
        minute.add(added)
        assert minute.total == total
