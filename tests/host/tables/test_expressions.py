import json
import random
from decimal import Decimal

import jmespath
import pytest

from pointsmith.tables.expressions import check_expression, compile_expression, plain_keys

KEYS = ["a", "b", "get", "pm2.5", "é", "0", 'q"']


def random_value(rng, depth=0):
    kind = rng.random()
    if depth < 3 and kind < 0.7:
        return {key: random_value(rng, depth + 1) for key in rng.sample(KEYS, rng.randrange(len(KEYS)))}
    if depth < 3 and kind < 0.8:
        return [random_value(rng, depth + 1)]
    return rng.choice([None, 0, 1.5, "", "text", True, False, [], {}])


def test_direct_look_ups_agree_with_jmespath():
    rng = random.Random(6)
    found = 0
    for _ in range(600):
        keys = rng.choices(KEYS, k=rng.randint(1, 3))
        expression = rng.choice(["", "@."]) + ".".join(key if key in "ab" else json.dumps(key) for key in keys)
        assert plain_keys(expression) == tuple(keys)
        value = random_value(rng)
        expected = jmespath.search(expression, value)
        assert compile_expression(expression)(value) is expected
        found += expected is not None
    assert found > 50


@pytest.mark.parametrize("expression", ["a[0]", "a[]", "a.*", "a || b", "a.length(@)", "a.[b]", "a | b", "'a'"])
def test_anything_else_goes_to_the_interpreter(expression):
    value = {"a": [{"b": 1}], "b": 2}
    assert plain_keys(expression) is None
    assert compile_expression(expression)(value) == jmespath.search(expression, value)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("sum(lines[].price)", Decimal("3.30")),
        ("max_by(lines, &price).sku", "y"),
        ("lines[?price == `1.1`].sku", ["x"]),
        ("lines[?price <= `1.1`].sku", ["x"]),
        ("contains(lines[].price, `2.2`)", True),
        ("to_number(lines[0].price)", Decimal("1.10")),
        ("to_number('0.12345678901234567890')", Decimal("0.12345678901234567890")),
        ("to_number('12')", 12),
        ("to_number('twelve')", None),
        ("to_string(lines[0])", '{"sku":"x","price":1.10}'),
        ("sum([lines[0].price, `0.1`, to_number('1e30')])", Decimal("1000000000000000000000000000001.20")),
        ("avg([lines[0].price, `0.1`])", Decimal("0.60")),
        ("abs(to_number('-0.123456789012345678901234567890123'))", Decimal("0.123456789012345678901234567890123")),
        ("avg(`[9007199254740993]`)", Decimal(9007199254740993)),
        ("avg([lines[0].price, `1`, `1`])", 3.1 / 3),
        ("lines[].price == `[1.1, 2.2]`", True),
        (
            "avg(`[1700000000000000000, 1700000000000000000, 1700000000000000001]`)",
            Decimal("1700000000000000000.333333"),
        ),
        ("lines[0].price > `NaN`", False),
        ("type(lines[0].price)", "number"),
    ],
)
def test_functions_and_filters_work_on_decimals(expression, expected):
    order = {"lines": [{"sku": "x", "price": Decimal("1.10")}, {"sku": "y", "price": Decimal("2.20")}]}
    assert repr(compile_expression(expression)(order)) == repr(expected)


@pytest.mark.parametrize(
    ("expression", "advice"),
    [
        ("air.pm2.5", "double quotes"),
        ("", "not valid JMESPath"),
        ("a[?lenght(b) > `1`]", "Did you mean 'length'"),
        ("a[].length(@, b)", r"length\(\) takes 1 argument, not 2"),
        ("a || `1e-400`", "would round 1e-400"),
        ("&a", "only before a function's argument"),
        ("not_null()", "at least 1 argument, not 0"),
        ("a || `[0.12345678901234567890]`", r"to_number\('0.12345678901234567890'\)"),
    ],
)
def test_a_wrong_expression_is_refused_with_advice(expression, advice):
    with pytest.raises(ValueError, match=advice):
        check_expression(expression)


@pytest.mark.parametrize("form", ["'`{}`'", '"{}"', '`"{}"`', "not_null(a, `1.50`, to_number('{}'))"])
def test_long_digits_in_text_are_no_number(form):
    expression = form.format("0.12345678901234567890")
    assert check_expression(expression) == expression
