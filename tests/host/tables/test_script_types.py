"""The column types that a script's values give, and those that `targets` declares."""

# ruff: noqa: F811

from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from pointsmith import Records, Row
from tests.support.targets import target  # noqa: F401

AT = datetime(2023, 11, 14, 22, 13, 20, 123000, UTC)


def decimals(*texts):
    rows = (Row(table="t", values={"v": Decimal(text)}, types={"v": "decimal"}) for text in texts)
    return Records.of(rows)


def test_a_datetime_from_a_script_makes_a_time_stamp_column(project, target):
    project.write_lines("inbox/a.jsonl", [{"ts": 1700000000123}])
    script = """
        at = input.Json.GetDate("ts")
        app.WriteRow("t", {"at": at, "local": at.replace(tzinfo=None), "day": at.date(), "text": at.isoformat()})
    """
    project.cli("run", project.job(script, sinks=[target.block], timezone="Etc/GMT-1"))
    local = AT.replace(hour=21)
    assert target.read() == [{"at": AT, "local": local, "day": date(2023, 11, 14), "text": AT.isoformat()}]


def test_a_column_of_nulls_becomes_a_time_stamp_column_and_then_takes_only_times(target):
    target.load([{"id": 1, "at": None}])
    refused = target.load([{"id": 2, "at": AT}, {"id": 3, "at": "n/a"}], [{"id": 4, "at": "2023-11-14T22:13:20.123Z"}])
    assert [each.record.values["id"] for each in refused] == [3]
    assert "not an ISO 8601 time" in refused[0].reason
    assert target.values("at") == [None, AT, AT]


def test_a_text_column_stays_text(target):
    assert target.load([{"at": "n/a"}, {"at": AT}], [{"at": AT}]) == []
    assert target.values("at") == ["2023-11-14T22:13:20.123000Z"] * 2 + ["n/a"]


def test_decimals_keep_their_digits(target):
    numbers = ["0.1", "19.99", "12345678901234567890.123456789"]
    assert target.load(decimals(*numbers[:2]), decimals(numbers[2])) == []
    assert target.values("v") == list(map(Decimal, numbers))


def test_a_first_decimal_too_long_for_the_target_makes_a_text_column(target):
    digits = "0." + "1234567890" * 5
    assert target.load(decimals(digits)) == []
    assert list(map(str, target.values("v"))) == [digits]


@pytest.mark.parametrize("processor", ["script", "tables"])
def test_a_count_in_text_is_no_time_stamp(project, processor):
    project.write_lines("inbox/a.jsonl", [{"at": "1701011200123"}, {"at": "2023-11-14T22:13:20.123Z"}])
    if processor == "script":
        job = project.job('app.WriteRow("t", input.Json)', targets={"t": {"columns": {"at": "timestamp"}}})
    else:
        column = {"name": "at", "from": "data", "data": "at", "type": "timestamp"}
        job = project.job(process={"type": "tables", "tables": [{"table": "t", "cols": [column]}]})
    project.cli("run", job, status=None)
    assert project.query('SELECT epoch_ms("at") FROM t') == [(1700000000123,)]
    [(reason,)] = project.query("SELECT reason FROM rejects")
    assert '"1701011200123" is not an ISO 8601 time' in reason


def test_targets_declares_the_columns_of_a_script(project, target):
    project.write_lines("inbox/a.jsonl", [{"at": "2023-11-14 23:13:20.123", "price": "12.50", "code": 7, "v": 1}])
    columns = {"at": "timestamp", "price": "numeric", "code": "text", "unseen": "integer"}
    settings = {"sinks": [target.block], "targets": {"t": {"columns": columns}}, "timezone": "Europe/Berlin"}
    project.cli("run", project.job('app.WriteRow("t", input.Json)', **settings))
    assert target.read() == [{"at": AT, "price": Decimal("12.50"), "code": "7", "unseen": None, "v": 1}]


def test_try_shows_a_value_that_misfits_its_declared_column(project):
    sample = project.write("sample.json", {"n": 1.5})
    job = project.job('app.WriteRow("t", input.Json)', targets={"t": {"columns": {"n": "integer"}}})
    result = project.cli("try", job, sample, status=None)
    assert "the column 'n' is declared integer: 1.5 is not a whole number" in result.stderr


@pytest.mark.parametrize(("type", "words"), [("timestmp", "Did you mean 'timestamp'?"), ("sql", "needs an expression")])
def test_a_wrong_declared_type_is_found_by_check(project, type, words):
    job = project.job(targets={"t": {"columns": {"at": type}}})
    assert words in project.cli("check", job, status=2).stderr
