"""Declared columns, and the job file's `targets`."""

from datetime import UTC, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from pointsmith.base.numerals import numeral
from pointsmith.tables import Column, Target, targets
from pointsmith.tables.columns import convert
from pointsmith.tables.targets import check_target, check_targets

BERLIN = ZoneInfo("Europe/Berlin")


@pytest.mark.parametrize(
    ("spelling", "value", "expected"),
    [
        ("text", True, "true"),
        ("varchar[]", [1, None], ["1", None]),
        ("int", "12", 12),
        ("INTEGER", 12.0, 12),
        ("integer", 2**63 - 1, 2**63 - 1),
        ("float", 0.1, Decimal("0.1")),
        ("numeric", "1.50", Decimal("1.50")),
        ("double", 3, 3.0),
        ("bool", "False", False),
        ("boolean[]", [1, True], [True, True]),
        ("jsonb", {"a": []}, {"a": []}),
        ("int", None, None),
        ("timestamp", "2024-07-01 12:00", datetime(2024, 7, 1, 10, tzinfo=UTC)),
    ],
)
def test_a_value_becomes_its_declared_type(spelling, value, expected):
    assert repr(convert(value, Column("c", spelling).type, BERLIN)) == repr(expected)


@pytest.mark.parametrize(
    ("type", "value", "said"),
    [
        ("integer", 1.6, "not a whole number"),
        ("integer", 2**63, "64-bit"),
        ("integer", True, "not a number"),
        ("integer", "1_0", "not a number"),
        ("integer", "1e999999", "within 1000 digits"),
        ("decimal", float("nan"), "not a number"),
        ("decimal", "", "not a number"),
        ("double", 2**53 + 1, "holds exactly"),
        ("boolean", 2, "not true or false"),
        ("text", {"a": 1}, "the type json"),
        ("integer[]", 1, "not a list"),
        ("integer[]", [[1]], "not a number"),
        ("date", "2024-01-01T10:00", "ISO 8601 date"),
        ("timestamp", 1700000000, "ISO 8601 time"),
        ("timestamp", "2024-03-31 02:30", "does not exist in Europe/Berlin"),
    ],
)
def test_a_value_that_does_not_fit_is_never_rounded(type, value, said):
    with pytest.raises(ValueError, match=said):
        convert(value, type, BERLIN)


def test_an_unknown_type_gets_the_nearest():
    with pytest.raises(ValueError, match="Did you mean 'integer'"):
        Column("c", "intger")


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"mode": "merge"}, "needs `key`"),
        ({"key": "id"}, "only to mode: merge"),
        ({"mode": "merge", "key": "id", "delete_when": {}}, "would delete every row"),
        ({"mode": "merge", "key": "id", "delete_when": 'op == "D"'}, "single quotes"),
        ({"mode": "merge", "key": "id", "delete_when": "op = 'D'"}, "Compare with =="),
        ({"mode": "merge", "key": "id", "delete_when": "contains(op)"}, "takes 2 arguments, not 1"),
    ],
)
def test_a_target_that_cannot_be_meant_is_refused(settings, said):
    with pytest.raises(ValueError, match=said):
        check_target(Target(**settings))


def test_delete_when_takes_several_values_and_needs_every_column_to_match():
    deletes = targets.delete_test(Target(mode="merge", key="id", delete_when={"op": ["d", "D"], "final": True}))
    assert [deletes(row) for row in ({"op": "D", "final": True}, {"op": "d"}, {"final": True})] == [True, False, False]


@pytest.mark.parametrize(
    "condition", ["gone", "gone == `true`", "gone == '1'", "!(!gone)", "gone && id", {"gone": True}]
)
def test_a_flag_means_the_same_in_a_column_of_any_type(condition):
    deletes = targets.delete_test(Target(mode="merge", key="id", delete_when=condition))
    assert all(deletes({"id": 7, "gone": value}) for value in (True, "true", "True", 1, "1"))
    assert not any(deletes({"id": 7, "gone": value}) for value in (False, "false", "FALSE", 0, "0", "", None))


def test_text_that_is_no_flag_deletes_only_if_it_is_a_time():
    deletes = targets.delete_test(Target(mode="merge", key="id", delete_when="gone"))
    assert deletes({"gone": "2024-05-01T10:00:00Z"})
    with pytest.raises(ValueError, match='whether "N" is true or false'):
        deletes({"gone": "N"})


def test_delete_when_orders_numbers_as_numbers_in_a_column_of_any_type():
    deletes = targets.delete_test(Target(mode="merge", key="id", delete_when="state >= `9` || abs(score) > `1.1`"))
    assert [deletes({"state": state, "score": 0}) for state in (10, "10", "8", None)] == [True, True, False, False]
    assert [deletes({"score": Decimal(score)}) for score in ("1.10", "-1.100000000000000000001")] == [False, True]
    with pytest.raises(ValueError, match='whether "new" is more or less than 9'):
        deletes({"state": "new"})


def test_delete_when_matches_a_code_as_it_is_written():
    deletes = targets.delete_test(Target(mode="merge", key="id", delete_when={"op": [numeral("03", 3)]}))
    assert [deletes({"op": op}) for op in ("03", 3, "003")] == [True, True, False]


def test_delete_when_reads_only_the_first_key_of_a_path_as_a_column():
    target = Target(mode="merge", key="id", delete_when="meta.op == 'D' || contains(tags[].name, kind)")
    assert targets.delete_columns(target) == {"meta", "tags", "kind"}


def test_targets_are_checked_against_the_jobs_tables():
    full = {"a": Target(mode="replace"), "m": Target(mode="merge", key="id")}
    check_targets(full, {"a": []})
    with pytest.raises(ValueError, match="'b' is appended to"):
        check_targets(full, {"a": [], "b": []})
    with pytest.raises(ValueError, match="Did you mean 'programs'"):
        check_targets({"program": Target()}, {"programs": []}, complete=True)


def test_delete_when_knows_its_functions():
    with pytest.raises(ValueError, match="no function 'lower'"):
        check_target(Target(mode="merge", key="id", delete_when="lower(op) == 'd'"))
