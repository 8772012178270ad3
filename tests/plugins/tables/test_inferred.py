import itertools

import pytest

from pointsmith_plugins.tables import inferred
from pointsmith_plugins.tables.inferred import Flattener, column_name


def flatten(value, flattener=None):
    row = {}
    (flattener or Flattener([], [])).add_columns(value, row)
    return row


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        (("a_b",), "a_b"),
        (("a", "b"), "a__b"),
        (("_id",), "_id"),
        (("größe",), "größe"),
        (("kõrgus",), "kõrgus"),
        (("radio", "txPower"), "radio__txPower"),
        (("load%",), "load_x"),
        (("xmin",), "xmin_x"),
    ],
)
def test_names_are_readable(keys, name):
    assert column_name(keys)[: -8 if name.endswith("_x") else None] == name


def test_names_never_change_between_releases():
    assert flatten({"load%": 1, "load#": 2, "a": {"b": 3}, "a_b": 4}) == {
        "load_x5276b599": 1,
        "load_x87676db0": 2,
        "a__b": 3,
        "a_b": 4,
    }


def test_no_two_paths_share_a_name_whatever_the_case():
    keys = ["".join(letters) for size in range(4) for letters in itertools.product("aA_%", repeat=size)]
    keys += ["ß", "ss", "x" * 70, "x" * 71, "é" * 40, "\ud83d", column_name(("%",))]
    paths = [(key,) for key in keys] + list(itertools.product(keys, repeat=2))
    names = [column_name(path) for path in paths]
    assert len(set(names)) == len(paths)
    assert max(len(name.encode()) for name in names) <= 63


def test_names_do_not_depend_on_what_came_before():
    records = [{"Temp": 1}, {"temp": 2}, {"TEMP": 3, "temp": 4}, {"temp": {"c": 5}}]
    one, other = Flattener([], []), Flattener([], [])
    assert [flatten(each, one) for each in records] == [flatten(each, other) for each in reversed(records)][::-1]


def test_an_inferred_column_gives_way_to_a_declared_one():
    (name,) = flatten({"id": 1}, Flattener([], ["ID"]))
    assert name.startswith("id_x")


def test_endless_new_keys_do_not_fill_memory(monkeypatch):
    monkeypatch.setattr(inferred, "_MOST_CACHED", 10)
    flattener = Flattener([], [])
    for number in range(100):
        assert flatten({"by": {f"k{number}": 1}, f"k{number}": 2}, flattener) == {f"by__k{number}": 1, f"k{number}": 2}
    assert len(flattener._root.names) <= 10
