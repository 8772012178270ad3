"""`Batch.slice` names each field, so a new one must not be forgotten."""

from dataclasses import fields

from pointsmith import Batch

BY_MESSAGE = {"payloads", "sequences", "places", "times", "keys", "headers"}


def test_a_slice_has_every_field_but_the_receipt():
    given = {each.name: [f"{each.name} {number}" for number in range(4)] for each in fields(Batch)}
    part = Batch(**given | {"faults": {0: "before", 2: "inside", 3: "after"}}).slice(1, 3)
    expected = {name: value[1:3] if name in BY_MESSAGE else value for name, value in given.items()}
    assert {name: getattr(part, name) for name in given} == expected | {"faults": {1: "inside"}, "receipt": None}
