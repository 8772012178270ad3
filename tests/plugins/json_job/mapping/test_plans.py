import random
from decimal import Decimal

import pytest

from pointsmith import Message, Output
from pointsmith.kit import ShapeCache
from pointsmith.kit.placeholders.field_names import spell_name
from pointsmith.records.shapes import flattener, readers
from tests.support.mapping import build_mapping


def random_value(rng, levels):
    """Few keys and kinds, so that shapes repeat, and many differ by little."""
    if not levels or rng.random() < 0.5:
        return rng.choice([rng.randrange(99), rng.random(), f"s{rng.randrange(9)}", rng.random() < 0.5, None])
    if rng.random() < 0.3:
        return [random_value(rng, levels - 1) for _ in range(rng.randrange(3))]
    return random_object(rng, levels - 1)


def random_object(rng, levels):
    return {key: random_value(rng, levels) for key in rng.sample(["a", "b", "a.b"], rng.randrange(3))}


def plain_numbers(value, depth, path=()):
    if type(value) in (int, float):
        yield spell_name(path), value
    elif type(value) in (dict, list) and (not depth or len(path) < depth):
        for key, member in value.items() if type(value) is dict else enumerate(value):
            yield from plain_numbers(member, depth, (*path, key))


def written(processor, data):
    output = Output()
    processor.process(Message(data=data), output)
    return output


@pytest.mark.parametrize("depth", [0, 1, 2, 3])
def test_planned_points_equal_those_of_a_plain_walk(depth, monkeypatch):
    monkeypatch.setattr(readers, "FIRST_PATIENCE", 1)
    rng, processor = random.Random(depth), build_mapping({"depth": depth})
    for _ in range(2000):
        output = written(processor, data := random_object(rng, 3))
        assert list(zip(output.names, output.values, strict=True)) == list(plain_numbers(data, depth)), data


def test_remembered_plans_write_what_fresh_ones_do(monkeypatch):
    rules = {"included_fields": ["*"], "excluded_fields": ["a.a"], "annotation_fields": ["b.b"]}
    rules |= {"property_default_type": "t", "property_key_fields": ["b"], "message_tag_fields": ["a"]}
    rng = random.Random(1)
    messages = [random_object(rng, 2) for _ in range(2000)]
    processor = build_mapping(rules)
    remembered = [vars(written(processor, data)) for data in messages]
    monkeypatch.setattr(flattener, "CACHE_BYTES", 0)
    processor = build_mapping(rules)
    assert [vars(written(processor, data)) for data in messages] == remembered


def test_a_shape_is_planned_once_until_ids_as_keys_crowd_it_out(monkeypatch):
    monkeypatch.setattr(flattener, "CACHE_BYTES", 10_000)
    shapes = ShapeCache(list)
    first = shapes.read({"v": 1})[0]
    assert shapes.read({"v": 2.5})[0] is first
    for number in range(100):
        shapes.read({f"id{number}": 1})
    assert shapes.read({"v": 3})[0] is not first


def test_a_repeated_shape_tells_a_decimal_from_an_object_past_the_depth():
    shapes = ShapeCache(lambda scalars: [path for path, _ in scalars], depth=1)
    for data, paths in ({"a": Decimal(1), "b": {}}, [("a",)]), ({"a": {}, "b": Decimal(1)}, [("b",)]):
        for _ in range(200):
            assert shapes.read(data) == (paths, [1])
