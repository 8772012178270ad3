import jmespath
import pytest

from pointsmith.authoring.shapes.entries import table_entry
from pointsmith.library.editing import Shape, default_paths, path_text, table_names

ORDERS = [
    {"no": 1, "total": 5, "tags": ["new"], "ship": {"city": "Oslo"}, "lines": [{"no": 1, "lots": [{"no": 7}]}]},
    {"no": 2, "total": 2.5, "ship": None, "lines": [], "notes": [{"text": "fragile"}, {"text": None}]},
]
LINES, LOTS, NOTES = ("lines", None), ("lines", None, "lots", None), ("notes", None)


def tree(messages):
    return {path_text(node.path): (node.type, node.null_rate) for node in Shape.of(messages).nodes()}


def columns(entry):
    return {column["name"]: (column["from"], column.get("level"), column["data"]) for column in entry["cols"]}


def test_the_tree_has_types_and_null_rates():
    found = tree(ORDERS)
    assert found["@"] == ("object", 0)
    assert found["total"] == ("number", 0)
    assert found["tags"] == ("array", 0.5)
    assert found["tags[]"] == ("text", 0)
    assert found["ship"] == ("object", 0.5)
    assert found["ship.city"] == ("text", 0)
    assert found["notes[].text"] == ("text", 0.5)


def test_mixed_types_come_commonest_first():
    assert tree([{"v": 1}, {"v": "a"}, {"v": "b"}, {"v": None}])["v"] == ("text | integer", 0.25)


def test_a_root_list_holds_records():
    assert tree([ORDERS]) == tree(ORDERS)


@pytest.mark.parametrize("key", ["plain", "pm2.5", "", "1st", "é", 'a"b\\', "${ENV.HOME}", "\n", "a[]"])
def test_any_key_has_a_path_that_finds_it(key):
    text = path_text(("outer", None, key))
    assert jmespath.search(text, {"outer": [{key: 1}]}) == [1]
    assert "${" not in text


def test_by_default_every_branch_of_objects_is_a_table():
    assert default_paths(Shape.of(ORDERS)) == [(), LINES, LOTS, NOTES]


def test_a_list_that_is_sometimes_a_scalar_stays_a_column():
    shape = Shape.of([{"v": [{"a": 1}]}, {"v": "none"}])
    assert default_paths(shape) == [()]
    assert "v" in columns(table_entry(shape, (), "t"))


def test_an_object_with_data_for_keys_stays_a_column():
    shape = Shape.of([{"by_id": {f"id{number}": {"seen": [{"at": 1}]} for number in range(1000)}}])
    assert default_paths(shape) == [()]
    assert list(columns(table_entry(shape, (), "t"))) == ["_row_id", "by_id"]


def test_a_child_has_ids_its_own_values_and_its_parents_scalars():
    entry = table_entry(Shape.of(ORDERS), LOTS, "lots")
    assert entry["extract"] == ["lines", "lots"]
    assert columns(entry) == {
        "_row_id": ("row", None, "id"),
        "_parent_id": ("row", 1, "id"),
        "_index": ("row", None, "index"),
        "no": ("extract", None, "no"),
        "parent__no": ("extract", 1, "no"),
        "parent__parent__no": ("data", None, "no"),
        "total": ("data", None, "total"),
        "ship__city": ("data", None, "ship.city"),
    }


def test_a_parent_leaves_out_only_what_another_table_holds():
    entry = table_entry(Shape.of(ORDERS), (), "orders", [LOTS, NOTES])
    assert entry["omit"] == ["notes"]
    assert list(columns(entry)) == ["_row_id", "no", "total", "tags", "ship__city", "lines"]


@pytest.mark.parametrize(("path", "name", "data"), [(("tags", None), "value", "@"), (("ship",), "city", "city")])
def test_a_list_of_scalars_or_an_object_can_be_a_table(path, name, data):
    assert columns(table_entry(Shape.of(ORDERS), path, "t"))[name] == ("extract", None, data)


def test_column_names_never_collide():
    record = {"load%": 1, "load#": 2, "a": {"b": 3}, "a__b": 4, "A__B": 5, "_row_id": 6, "x" * 80: 7, "x" * 81: 8}
    names = list(columns(table_entry(Shape.of([record]), (), "t")))
    assert len({name.casefold() for name in names}) == 9
    assert max(map(len, names)) <= 63


def test_table_names_avoid_each_other_and_the_stores_own():
    names = table_names([(), ("a b", None), ("A-B", None)], "events")
    assert list(names.values()) == ["events_rows", "events_a_b", "events_a_b_rows"]
