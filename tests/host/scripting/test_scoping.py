"""A parser alone runs with local variables, and one with an init script with global ones. Both must act alike."""

import pytest

BOTH_WAYS = pytest.mark.parametrize("init", [None, "pass"])


@BOTH_WAYS
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("max = max(1, 2)\nprint(max)", "2"),
        ("n = 1\ndef bump():\n    global n\n    n += 1\nbump()\nprint(n)", "2"),
        ("def late():\n    return n\nn = 3\nprint(late())", "3"),
        ("n = 1\ndef own():\n    n = 2\nown()\nprint(n)", "1"),
        ("n = 2\nprint([n * k for k in range(3)])", "[0, 2, 4]"),
        ("[last := k for k in range(3)]\nprint(last)", "2"),
        ("import math as m\nprint(m.floor(1.5))", "1"),
    ],
)
def test_names_resolve_as_in_a_module_for_every_message(script, init, text, expected):
    parser = script(text, init=init)
    assert [parser.printed({}), parser.printed({})] == [[expected], [expected]]


@BOTH_WAYS
def test_a_variable_does_not_outlive_its_message(script, init):
    parser = script("if input.Json['set']:\n    n = 1\nprint(n)", init=init)
    assert parser.printed({"set": True}) == ["1"]
    assert "'n'" in str(parser.reject({"set": False}))
