import pickle

import pytest

from pointsmith import JobError
from pointsmith.reading.schemas import Schema, failure
from tests.support.http import web_server

DRAFTS = [f"http://json-schema.org/draft-0{number}/schema#" for number in (4, 6, 7)]
DRAFTS += [f"https://json-schema.org/draft/{name}/schema" for name in ("2019-09", "2020-12")]


def reason(project, schema, data):
    validator = pickle.loads(pickle.dumps(Schema.read(project.write("schema.json", schema)))).validator()
    assert not validator.is_valid(data)
    return failure(validator, data, "schema.json").reason


@pytest.mark.parametrize("draft", DRAFTS)
@pytest.mark.parametrize("own_id", [{}, {"$id": "https://plant.example/schemas/pump.json"}])
def test_a_failure_names_path_rule_and_value_through_a_local_reference(project, draft, own_id):
    project.write("parts/motor.json", {"properties": {"rpm": {"$ref": "units.json#/definitions/speed"}}})
    project.write("parts/units.json", {"definitions": {"speed": {"minimum": 0}}})
    schema = {"$schema": draft, "properties": {"motors": {"items": {"$ref": "parts/motor.json"}}}} | own_id
    text = reason(project, schema, {"motors": [{"rpm": 1}, {"rpm": -5}]})
    assert "/motors/1/rpm" in text and "'minimum'" in text and "-5" in text


@pytest.mark.parametrize("draft", DRAFTS)
def test_formats_are_checked_in_every_draft(project, draft):
    assert "'format'" in reason(project, {"$schema": draft, "format": "date-time"}, "yesterday")


def test_a_choice_points_at_the_branch_that_got_furthest(project):
    schema = {"oneOf": [{"type": "string"}, {"properties": {"t": {"type": "number"}}}]}
    assert "/t breaks the rule 'type'" in reason(project, schema, {"t": "warm"})


def test_a_long_value_is_cut_and_nan_is_called_nan(project):
    assert len(reason(project, {"type": "object"}, ["x" * 100] * 1000)) < 400
    assert "NaN is not of type" in reason(project, {"type": "number"}, float("nan"))


@pytest.mark.parametrize("keyword", ["$ref", "$schema"])
def test_nothing_is_fetched(project, keyword):
    with web_server({}) as server, pytest.raises(JobError, match="nothing is fetched"):
        try:
            Schema.read(project.write("schema.json", {keyword: f"{server.url}/other.json"}))
        finally:
            assert server.asked == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"type": "obect"}', "not a valid JSON Schema at /type"),
        ('{\n"a": }', "schema.json:2:6"),
        ('{"$ref": "gone.json"}', "gone.json"),
    ],
)
def test_a_broken_schema_is_a_job_error(project, text, cause):
    with pytest.raises(JobError, match=cause):
        Schema.read(project.write("schema.json", text))


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ('"type": "float"', ":4:13: .* at /items/properties/0/type: .* Did you mean 'number'. The types are string, "),
        ('"type": ["null", "strng"]', ":4:(13|22): .* Did you mean 'string'"),
        ('"pattern": "("', ":4:16: .*regex"),
        ('"$ref": "#/definitions/gone"', ":4:13: .*does not exist"),
    ],
)
@pytest.mark.parametrize("file", ["schema.json", "part.json"])
def test_a_fault_in_a_schema_names_its_file_and_line(project, file, rule, cause):
    draft = '"$schema": "http://json-schema.org/draft-07/schema#"'
    project.write("schema.json", f'{{{draft}, "$ref": "part.json"}}')
    project.write(file, f'{{{draft}, "title": "type: ]",\n "items": {{"properties": {{\n  "0": {{\n    {rule}}}}}}}}}')
    with pytest.raises(JobError, match=file + cause):
        Schema.read(project.folder / "schema.json")
