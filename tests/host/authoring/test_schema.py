import json
import random

import jsonschema_rs
import pytest

from pointsmith.authoring.schemas import generate_schema, schema_text

SAMPLES = [{"t": 18, "note": None, "a": {"on": True}, "list": [1]}, {"t": 19, "a": {"on": False, "more": "x"}}]


def passes(message, samples=SAMPLES, **options):
    return jsonschema_rs.is_valid(generate_schema(samples, **options), message)


@pytest.mark.parametrize("message", [{}, {"t": 18.5}, {"t": None}, {"note": [{}]}, {"list": [1.5]}, {"new": 1}])
def test_a_loose_schema_takes_what_a_device_may_send_next(message):
    assert passes(message)


@pytest.mark.parametrize("message", [{"t": "hot"}, {"a": {"on": 1}}, {"list": ["x"]}, {"a": 1}, [], None])
def test_a_loose_schema_still_refuses_other_types(message):
    assert not passes(message)


def test_a_strict_schema_requires_the_keys_that_all_samples_have():
    assert passes({"t": 1, "a": {"on": True}}, strict=True)
    for message in {"a": {"on": True}}, {"t": 1, "a": {}}, {"t": 1.5, "a": {"on": True}}:
        assert not passes(message, strict=True)


def test_a_required_key_is_there_and_not_null():
    assert passes({"a": {"on": True}}, required=["/a/on"])
    for message in {}, {"a": None}, {"a": {}}, {"a": {"on": None}}:
        assert not passes(message, required=["/a/on"])


def test_every_sample_passes_its_printed_schema():
    draw = random.Random(3)

    def value(depth):
        kind = draw.randrange(4) if depth else 0
        if kind < 2:
            return draw.choice([None, 1, 1.5, True, "é"])
        if kind == 2:
            return [value(depth - 1) for _ in range(draw.randrange(3))]
        return {draw.choice(["type", "anyOf", "items", "required"]): value(depth - 1) for _ in range(draw.randrange(4))}

    for _ in range(200):
        samples = [value(3) for _ in range(draw.randint(1, 4))]
        for strict in False, True:
            validator = jsonschema_rs.validator_for(json.loads(schema_text(generate_schema(samples, strict=strict))))
            assert all(map(validator.is_valid, samples)), samples


def test_the_command_merges_files_and_names_a_bad_line(project):
    project.write("a.jsonl", '{"a": 1}\n{oops}\n')
    result = project.cli("schema", "a.jsonl", "-", "--require", "/b", stdin='{"b": "x"}', status=3)
    schema = json.loads(result.stdout)
    assert (list(schema["properties"]), schema["required"]) == (["a", "b"], ["b"])
    assert "Left out a.jsonl, line 2: not JSON" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "text"),
    [
        (["empty.json"], 1, "no message to make a schema from"),
        (["a.json", "--require", "/b"], 2, "No message has /b"),
        (["a.json", "--each", "a"], 2, "--each: 'a' is not a JSON Pointer"),
        (["gone.json"], 2, "gone.json"),
    ],
)
def test_the_command_says_what_is_wrong(project, arguments, status, text):
    project.write("empty.json", "")
    project.write("a.json", {"a": 1})
    result = project.cli("schema", *arguments, status=status)
    assert text in result.stderr and not result.stdout


def test_the_first_lorawan_message_gives_a_schema_for_them_all(shared):
    messages = list(map(json.loads, (shared / "data/lorawan_chirpstack_uplinks.jsonl").read_text().splitlines()))
    loose, strict = (jsonschema_rs.validator_for(generate_schema(messages[:1], strict=on)) for on in (False, True))
    assert sum(map(loose.is_valid, messages)) == 2400
    assert sum(map(strict.is_valid, messages)) < 100
