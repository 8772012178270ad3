import duckdb
import pytest

from pointsmith import PointsmithError
from pointsmith.store.database import Store


def test_values_keep_their_types_and_digits(project):
    lines = [
        '{"id":9007199254740993,"n":18446744073709551615}',
        '{"open":false,"mode":"eco","zero":0,"w":null,"e":[],"o":{}}',
        '{"b":NaN,"c":-Infinity,"v":3.1}',
        '{"twice":1,"twice":2}',
    ]
    project.write("inbox/a.jsonl", "\n".join(lines))
    summary = project.cli("run", project.job()).stderr
    assert project.query("SELECT name, type, value, text, digits FROM points") == [
        ("id", "integer", 9007199254740992.0, None, "9007199254740993"),
        ("n", "integer", 2.0**64, None, "18446744073709551615"),
        ("open", "boolean", 0, None, None),
        ("mode", "text", None, "eco", None),
        ("zero", "integer", 0, None, None),
        ("v", "float", 3.1, None, None),
        ("twice", "integer", 2, None, None),
    ]
    assert "4 messages read, 7 points written, 0 rejected" in summary
    assert "skipped 1: null values" in summary and "skipped 2: values that are NaN or infinite" in summary


def test_every_kind_of_record_is_stored_and_replace_keeps_the_last(project):
    script = """
        app.Time = "2024-01-01T00:00:00Z"
        app.WritePoint("v", input.Json["v"], tags={"line": input.Json["line"]})
        app.WriteProperty("firmware", {"version": input.Json["v"]})
        app.WriteEvent("started")
    """
    job = project.job(script, sinks=[{"type": "store", "on_duplicate": "replace"}])
    project.write_lines("inbox/a.jsonl", [{"v": 1, "line": 1}, {"v": 2, "line": 2}])
    project.cli("run", job)
    project.cli("run", project.job(script, name="other"))
    project.write_lines("inbox/b.jsonl", [{"v": 3, "line": 1}, {"v": 4, "line": 1}])
    project.cli("run", job)

    points = project.query("SELECT job, tags->>'line', value FROM points ORDER BY ALL")
    assert points == [("job", "1", 4), ("job", "2", 2), ("other", "1", 1), ("other", "2", 2)]
    assert project.query("""SELECT "values"->>'version' FROM properties WHERE job = 'job'""") == [("4",)]
    assert project.query("SELECT job, count(*) FROM events GROUP BY job ORDER BY job") == [("job", 1), ("other", 2)]


def test_a_store_of_a_later_format_is_refused_untouched(tmp_path):
    store = Store(tmp_path / "new" / "s.duckdb")
    with store.transaction() as connection:
        connection.execute("UPDATE _pointsmith.format SET version = 99")
    for attempt in store.transaction, store.reading:
        with pytest.raises(PointsmithError, match="format version 99"), attempt():
            pass


def test_another_database_or_file_is_not_taken_for_a_store(tmp_path):
    with duckdb.connect(tmp_path / "other.duckdb") as other:
        other.execute("CREATE TABLE points (x INT)")
    (tmp_path / "notes.json").write_text('{"a": 1}')
    for name in "other.duckdb", "notes.json":
        with pytest.raises(PointsmithError, match=name), Store(tmp_path / name).transaction():
            pass
    assert (tmp_path / "notes.json").read_text() == '{"a": 1}'


def test_query_reads_the_named_store_and_cannot_write(project, monkeypatch):
    assert "There is no store" in project.cli("query", "SELECT 1", status=1).stderr
    monkeypatch.setenv("POINTSMITH_STORE", "elsewhere.duckdb")
    project.write_lines("inbox/a.jsonl", [{"v": 1}])
    project.cli("run", project.job(), "--now", "2024-01-01T01:00:00+01:00")
    assert "read-only" in project.cli("query", "DELETE FROM events", status=1).stderr
    result = project.cli("query", "SELECT name, time, count(*) AS n FROM points GROUP BY ALL", "--format", "jsonl")
    assert result.records == [{"name": "v", "time": "2024-01-01T00:00:00Z", "n": 1}]
    assert not project.store.exists()


def test_row_tables_may_be_named_like_the_stores_inner_tables(project):
    job = project.job('app.ProcessJson()\napp.WriteRow("series", input.Json)\napp.WriteRow("readings", input.Json)')
    project.write_lines("inbox/a.jsonl", [{"v": 1}])
    project.cli("run", job)
    project.cli("run", job, "--full-refresh")
    assert project.query("SELECT value, series.v, readings.v FROM points, series, readings") == [(1, 1, 1)]
