"""Typing and widening, which are the same in every target."""

# ruff: noqa: F811

import json
import random
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from pointsmith import Records
from pointsmith.tables import Column
from tests.support.targets import PostgresPlace, rows, target, unordered  # noqa: F401


def test_empty_rows_and_nulls_are_rows(target):
    assert target.load([{}, {"v": None}, {"v": 1, "kids": []}]) == []
    assert unordered(target.read()) == unordered([{"v": None, "kids": None}] * 2 + [{"v": 1, "kids": "[]"}])


def test_a_table_of_empty_rows_counts_them_and_gains_columns_later(target):
    target.load([{}, {}])
    assert len(target.read()) == 2
    target.load([{"v": None}], [{"v": 1.5}])
    assert unordered(target.read()) == unordered([{"v": None}] * 3 + [{"v": 1.5}])


def test_a_late_key_adds_a_column_and_a_late_fraction_widens_one(target):
    target.load([{"a": 1}] * 30_000 + [{"a": 1.5, "z": 9}])
    found = target.read()
    assert len(found) == 30_001
    assert {(row["a"], row["z"]) for row in found} == {(1, None), (1.5, 9)}


def test_any_key_gets_a_column_of_its_own_and_keeps_it(target):
    long = "é" * 200
    keys = ["a", "A", "load%", "load#", "", "a b", "a_b", "a.b", 'q"; --', "$1", "xmin", long + "1", long + "2"]
    keys += ["_pointsmith_job", "_empty", "rowid", "c0", "place"]
    row = {key: number for number, key in enumerate(keys)}
    assert target.load([row]) == target.load([dict(reversed(row.items()))]) == []
    first, second = target.read()
    assert first == second
    assert list(first.values()) == list(row.values())
    assert (first["a"], first["load%"], first["load#"], first["a_b"]) == (0, 2, 3, 6)


@pytest.mark.parametrize("name", ["a/../b", 'x"; DROP', "T%s", "é" * 200])
def test_any_table_name_will_do(target, name):
    assert target.load(rows([{"v": 1}], name), rows([{"v": 2}], name), rows([{"v": 3}])) == []
    assert target.read() == [{"v": 3}]


def test_numbers_widen_and_are_never_rounded(target):
    first = {"id": 2**53 + 1, "n": 1, "mixed": 2**53 + 1, "late": 0.5, "huge": 2**64, "long": 0.1}
    second = {"id": 1, "n": 2**64 - 1, "mixed": 0.5, "late": 2**63, "huge": 10**40, "long": Decimal("0.1" + "23" * 12)}
    target.load([first], [second])
    assert unordered(target.read()) == unordered(
        [
            {
                "id": 2**53 + 1,
                "n": Decimal(1),
                "mixed": str(2**53 + 1),
                "late": "0.5",
                "huge": str(2**64),
                "long": "0.1",
            },
            {
                "id": 1,
                "n": Decimal(2**64 - 1),
                "mixed": "0.5",
                "late": str(2**63),
                "huge": str(10**40),
                "long": "0.1" + "23" * 12,
            },
        ]
    )


NUMBERS = [None, 0, -3, 2.0, 0.1, -0.0, 1e-7, 0.00012, 1e15 + 0.5, 1e15, 1e16, 1.5e300, 2**53, Decimal("1.50")]
OTHERS = [2**53 + 1, 2**63, -(10**38), True, "x", "", "1", [1, 1e-7], {"b": "é/", "a": None}, [Decimal("1.50")]]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
def test_the_result_does_not_depend_on_where_batches_end(target, seed):
    chance = random.Random(seed)
    pools = [chance.sample(NUMBERS, 4) + chance.sample(OTHERS, chance.randrange(3)) for _ in range(25)]
    pools += [[None, *chance.sample(OTHERS, 2)] for _ in range(10)]
    values = [{f"c{n}": chance.choice(pool) for n, pool in enumerate(pools) if chance.random() < 0.8} for _ in range(7)]
    target.load(rows(values, "whole"), *([row] for row in values))

    def spelt(table):
        return sorted(repr({name: value or 0 if value == 0 else value for name, value in row.items()}) for row in table)

    assert spelt(target.read()) == spelt(target.read("whole"))


def test_every_double_has_the_same_text_before_and_after_the_column_widens(target):
    numbers = [{"v": number} for number in NUMBERS[1:]]
    target.load(numbers, [{"v": "x"}], numbers)
    texts = target.values("v")[:-1]
    assert texts[::2] == texts[1::2]
    assert sorted(map(float, texts[::2])) == sorted(map(float, NUMBERS[1:]))


def test_on_change_reject_refuses_a_late_key_and_a_wider_type(target):
    values = [{"a": 1, "b": None}, {"a": 1.5}, {"a": 2, "z": 1}, {"a": 2**60, "b": "now text"}]
    refused = target.load(values, targets={"t": {"on_change": "reject"}})
    assert [refusal.record.message for refusal in refused] == [1, 2]
    assert "'a': 1.5 would widen it from integer to double" in refused[0].reason
    assert "no column for the key 'z'" in refused[1].reason
    assert unordered(target.read()) == unordered([values[0], values[3]])


def test_a_row_past_the_limit_of_columns_is_refused_and_adds_none(target):
    [refusal] = target.load([{"a": 1}, {f"k{number}": 1 for number in range(1000)}])
    assert "limit of 1,000 columns" in refusal.reason
    assert target.read() == [{"a": 1}]


def test_declared_columns_get_their_types(target):
    moment = datetime(2024, 5, 1, 12, 0, 0, 250, UTC)
    row = {
        "text": "O'Brien\t\\\n",
        "int": 7,
        "dec": Decimal("12345678901234567890.123456789"),
        "double": 0.1,
        "bool": False,
        "timestamp": moment,
        "date": date(2024, 5, 1),
        "text[]": ["a,b", None, '"', "NULL"],
        "int[]": [],
        "dec[]": [Decimal("1.25"), 3],
        "bool[]": [True],
        "timestamp[]": [moment],
    }
    columns = [Column(name, name) for name in row]
    assert target.load([row | {"json": "just text"}], columns={"t": [*columns, Column("json", "jsonb")]}) == []
    [found] = target.read()
    assert json.loads(found.pop("json")) == "just text"
    assert found == row


def test_sql_constants_are_evaluated_by_the_target(target):
    columns = [Column("v", "int"), Column("at", "sql", "current_timestamp"), Column("n", "raw", "7 % 4")]
    before = datetime.now(UTC)
    target.load([{"v": 1}], columns={"t": columns})
    target.load([{"v": 1}, {"v": 2}], columns={"t": columns}, targets={"t": {"mode": "merge", "key": "v"}})
    assert target.values("n") == [3, 3]
    assert all(before <= moment <= datetime.now(UTC) for moment in target.values("at"))


def test_decimals_keep_their_digits_or_are_refused(target):
    numbers = [Decimal(text) for text in ("19.99", "0." + "123456789" * 3, "1E+9", "1" * 20)]
    refused = target.load(*([{"v": number}] for number in numbers), columns={"t": [Column("v", "decimal")]})
    kept = numbers if isinstance(target, PostgresPlace) else numbers[:3]
    assert target.values("v") == sorted(kept)
    assert [refusal.record.values["v"] for refusal in refused] == numbers[len(kept) :]


def test_a_value_that_does_not_fit_a_declared_column_is_refused_by_name(target):
    [refusal] = target.load([{"v": 1.6, "late": 1}, {"v": 2}], columns={"t": [Column("v", "int")]})
    assert "the column 'v': 1.6 is not a whole number" in refusal.reason
    assert target.read() == [{"v": 2}]


def test_a_declared_table_is_there_with_no_rows(target):
    target.load(columns={"t": [Column("v", "int")]})
    assert target.read() == []


def test_nul_is_kept_or_its_row_is_refused(target):
    texts = ["ab\0", "O'Brien", "\\u0000"]
    columns = {"t": [Column("s", "text"), Column("j", "jsonb")]}
    refused = target.load([{"s": text} for text in texts] + [{"j": [text]} for text in texts], columns=columns)
    kept = texts[1:] if isinstance(target, PostgresPlace) else texts
    assert list(filter(None, target.values("s"))) == sorted(kept)
    assert sorted(json.loads(text)[0] for text in filter(None, target.values("j"))) == sorted(kept)
    assert ["NUL" in refusal.reason for refusal in refused] == [True] * 2 * (3 - len(kept))


def test_one_batch_fills_several_tables(target):
    target.load(Records.concat([rows([{"v": 1}], "a"), rows([{"w": "x"}], "b"), rows([{"v": 2}], "a")]))
    assert (target.values("v", "a"), target.read("b")) == ([1, 2], [{"w": "x"}])
