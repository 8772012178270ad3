"""A flat row is written with one look at its values. Its text and types are those of any other row."""

import math
import random
from collections import OrderedDict
from datetime import UTC, date, datetime
from decimal import Decimal

from pointsmith.base.exact_json import flat_json
from pointsmith.records.output import Output

KEYS = ["a", "b/c", "ü", "", 1, 2.5, True]
FLAT = [None, True, 0, -(2**70), 0.1, 1e22, "text/☃\n", [], [1, "a", None]]
OTHER = [
    math.nan,
    [math.inf],
    Decimal("1.10"),
    date(2026, 1, 2),
    datetime(2026, 1, 2, tzinfo=UTC),
    {"a": 1},
    [[1]],
    (1,),
]


def test_a_flat_row_is_written_as_any_other():
    chance, quick, plain, flat = random.Random(1), Output(), Output(), 0
    for _ in range(1000):
        row = {chance.choice(KEYS): chance.choice(3 * FLAT + OTHER) for _ in range(chance.randrange(4))}
        types = chance.choice([None, None, {"a": "decimal"}])
        quick.row("t", row, types=types)
        plain.row("t", OrderedDict(row), types=types)  # Only a dict itself counts as flat.
        flat += bool(flat_json(row))
    assert quick.others == plain.others
    assert 200 < flat < 800
