"""Rows like one that fits are passed over. The columns and refusals are those of admitting each row alone."""

import random
from datetime import UTC
from decimal import Decimal
from types import SimpleNamespace

import pytest

from pointsmith.tables import Column, NameRules
from pointsmith.tables.layout import Layout

VALUES = [
    None,
    1,
    2,
    2**60,
    10**30,
    10**50,
    0.5,
    True,
    "7",
    "text",
    "2026-01-02",
    [1],
    Decimal("1.10000000000000000001"),
]


@pytest.mark.parametrize("evolves", [True, False])
def test_rows_together_shape_a_table_as_they_do_one_by_one(evolves):
    chance = random.Random(1)
    table = SimpleNamespace(fields=None, names=NameRules(), can_alter=True, unlimited_decimals=False)
    for _ in range(150):
        usual = chance.sample(VALUES, 3)
        rows = [{key: chance.choice(usual) for key in chance.sample("abn", chance.randrange(3))} for _ in range(40)]
        types = [chance.choice([{}] * 9 + [{"a": "date"}, {"b": "decimal"}]) for _ in rows]
        together, alone = (Layout(table, [Column("n", "integer")], evolves=evolves, zone=UTC) for _ in range(2))
        refused = {at: why for at, row in enumerate(rows) for why in alone.admit([row], [types[at]]).values()}
        assert together.admit(rows, types) == refused
        assert together.fields == alone.fields
