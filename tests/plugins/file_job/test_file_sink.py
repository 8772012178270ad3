import errno
import json
import os
import resource
from contextlib import contextmanager

import duckdb
import pyarrow.parquet as pq
import pytest
from pydantic import ValidationError

from pointsmith import Event, JobContext, PointsmithError, Property, Records, Row
from pointsmith_plugins.file_job.sink import FileSink, FileSinkSettings
from tests.support.awkward import T0, awkward_records, point, printed

KINDS = [
    point("é", 'two\n"lines",\n', tags={"a": "b"}),
    Property(entity="e", type="t", time=T0, values={"a": '}"'}, group=1),
    Event(entity="e", time=T0, text="up", group=2),
    Row(table="t", values={"a": {}}, group=3),
    point("n", 2**64 - 1, group=4),
]


def new_sink(path, **settings):
    sink = FileSink(FileSinkSettings(path=path, **settings), JobContext(name="job", folder=path.parent))
    sink.begin()
    return sink


def commit(sink, records):
    sink.write(Records.of(records))
    sink.flush()


def contents(path):
    return path.read_bytes() if path.is_file() else {file.name: file.read_bytes() for file in path.iterdir()}


@contextmanager
def files_no_larger_than(size):
    """Writes stop short and then fail, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_runs_append_under_one_header(tmp_path, format):
    path, records = tmp_path / f"new/out.{format}", awkward_records(0)
    first = new_sink(path)
    commit(first, records[:100])
    commit(new_sink(path), records[100:200])
    commit(first, records[200:])
    assert path.read_bytes().decode() == printed(format, records)[0]


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_a_file_cut_at_any_byte_is_mended_to_its_whole_records(tmp_path, monkeypatch, format):
    monkeypatch.setattr(os, "fsync", lambda file: None)
    monkeypatch.setattr("pointsmith_plugins.file_job.sink._CHUNK", 16)
    path = tmp_path / f"out.{format}"
    stages = [printed(format, KINDS[:count])[0].encode() for count in range(len(KINDS) + 1)]
    for size in range(len(stages[-1]) + 1):
        path.write_bytes(stages[-1][:size])
        new_sink(path)
        assert path.read_bytes() == max([stages[0], *(stage for stage in stages if len(stage) <= size + 1)]), size


def test_a_last_line_that_someone_else_wrote_is_kept(tmp_path):
    path = tmp_path / "out.jsonl"
    path.write_text("my notes")
    commit(new_sink(path), [point()])
    assert path.read_text() == "my notes\n" + printed("jsonl", [point()])[0]


@pytest.mark.parametrize(
    ("text", "words"),
    [("a,b\n1,2", "its first line is not"), (printed("csv")[0] + 'point,5" pipe\npoint,b\n', "never closed")],
)
def test_a_csv_file_that_cannot_be_continued_is_left_alone(tmp_path, text, words):
    path = tmp_path / "out.csv"
    path.write_text(text)
    with pytest.raises(PointsmithError, match=words):
        new_sink(path)
    assert path.read_text() == text


def test_a_rotated_file_is_started_again(tmp_path):
    sink = new_sink(path := tmp_path / "out.txt", format="csv")
    commit(sink, KINDS)
    commit(sink, KINDS)
    path.rename(tmp_path / "old.csv")
    commit(sink, [point()])
    assert path.read_text() == printed("csv", [point()])[0]


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.parquet"])
def test_a_write_that_stops_short_leaves_nothing(tmp_path, name):
    sink = new_sink(path := tmp_path / name)
    commit(sink, KINDS)
    before, records = contents(path), awkward_records(0)
    with pytest.raises(PointsmithError, match=f"Cannot write to .*{name}"), files_no_larger_than(4000):
        commit(sink, records)
    assert contents(path) == before


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.parquet"])
def test_a_full_disk_found_only_at_fsync_is_a_clear_error_and_leaves_nothing(tmp_path, monkeypatch, name):
    def fsync(file):
        if os.path.isfile(f"/dev/fd/{file}"):
            raise OSError(errno.ENOSPC, "")

    sink = new_sink(path := tmp_path / name)
    before = contents(path)
    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(PointsmithError, match="No space left on device"):
        commit(sink, KINDS)
    assert contents(path) == before


def test_parquet_files_are_one_data_set_with_every_kind_and_digit(tmp_path):
    path = tmp_path / "out.parquet"
    commit(new_sink(path), [point(value=True)])
    (path / ".unfinished").write_text("left by a crash")
    assert len(pq.read_table(path)) == 1
    commit(new_sink(path), KINDS)
    assert [file.suffix for file in path.iterdir()] == [".parquet"] * 2

    rows = pq.read_table(path).to_pylist()
    assert [row["kind"] for row in rows] == ["point", "point", "property", "event", "row", "point"]
    assert [(row["value_type"], row["value"], row["text"]) for row in rows[:2]] == [
        ("boolean", 1.0, None),
        ("text", None, KINDS[0].value),
    ]
    assert (rows[2]["type"], rows[2]["time"], json.loads(rows[2]["values"])) == ("t", T0, KINDS[1].values)
    assert (rows[3]["text"], rows[4]["table"]) == ("up", "t")
    with duckdb.connect() as connection:
        sql = "SELECT count(*), max(digits::HUGEINT) FROM read_parquet(?)"
        assert connection.execute(sql, [f"{path}/*.parquet"]).fetchall() == [(6, 2**64 - 1)]


@pytest.mark.parametrize(("name", "make"), [("out.parquet", "touch"), ("out.csv", "mkdir")])
def test_a_path_of_the_wrong_sort_is_an_error_before_anything_is_read(tmp_path, name, make):
    getattr(tmp_path / name, make)()
    with pytest.raises(PointsmithError, match=f"Cannot write to .*{name}: it is"):
        new_sink(tmp_path / name)


@pytest.mark.parametrize(
    ("path", "words"),
    [("out.json", "set `format`"), ("out.csv.gz", "does not compress"), ("-", "local"), ("s3://b/o.csv", "local")],
)
def test_a_path_that_would_mislead_is_refused(path, words):
    with pytest.raises(ValidationError, match=words):
        FileSinkSettings(path=path)


def test_a_job_writes_each_message_once_to_every_format(project):
    job = project.job(sinks=[{"type": "file", "path": f"out/r.{format}"} for format in ("jsonl", "csv", "parquet")])
    for name, value in ("a", 1.5), ("b", 2):
        project.write_lines(f"inbox/{name}.jsonl", [{name: value}])
        project.cli("run", job)
    with duckdb.connect() as connection:
        for name in "r.jsonl", "r.csv", "r.parquet/*.parquet":
            assert connection.execute(f"SELECT name, value FROM '{job}/out/{name}'").fetchall() == [
                ("a", 1.5),
                ("b", 2),
            ]


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.parquet"])
def test_check_says_whether_the_path_can_be_written_and_creates_nothing(tmp_path, name):
    def check(path):
        return FileSink(FileSinkSettings(path=path), JobContext(name="job", folder=tmp_path)).check()

    assert "can be created" in check(tmp_path / "new" / name) and not os.listdir(tmp_path)
    new_sink(tmp_path / name)
    assert "can be written" in check(tmp_path / name)
    (tmp_path / "taken.csv").write_text("a,b\n")
    with pytest.raises(PointsmithError, match="is not a folder"):
        check(tmp_path / "taken.csv" / name)
    with pytest.raises(PointsmithError, match="its first line is not"):
        check(tmp_path / "taken.csv")
