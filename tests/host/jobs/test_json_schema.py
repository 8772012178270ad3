import json

import jsonschema_rs
import pytest

from pointsmith.jobs.json_schema import job_schema
from pointsmith.registry.loading import registry

JOB = {"source": {"type": "file", "path": "a"}, "process": {"script": "parser.py"}}


@pytest.fixture(scope="module")
def editor():
    return jsonschema_rs.validator_for(job_schema(warn=pytest.fail))


@pytest.mark.parametrize(
    "more",
    [
        {"schedule": "5m", "lookups": {"sites": "sites.csv"}, "limits": {"memory": "1GiB", "seconds": 2}},
        {"source": {"type": "mqtt", "host": "h", "topic": "t", "port": "${ENV.PORT}"}},
        {"process": [{"type": "skip", "topic": "a"}, {"schema": "s.json", "decode": "text"}]},
    ],
)
def test_short_forms_and_variables_are_valid(editor, more):
    editor.validate(JOB | more)


@pytest.mark.parametrize(
    "more",
    [
        {"timezon": "UTC"},
        {"source": {"type": "file"}},
        {"source": {"type": "fiel", "path": "a"}},
        {"source": {"type": "file", "path": "a", "servers": "b"}},
        {"process": {"scirpt": "a.py"}},
        {"process": [{"type": "skip", "script": "a.py"}]},
        {"sinks": [{"type": "store", "path": "a"}]},
        {"limits": {"depth": "deep"}},
    ],
)
def test_mistakes_are_not(editor, more):
    assert not editor.is_valid(JOB | more)


def test_an_installed_plugins_settings_are_in_it(project, fakes):
    schema = json.loads(project.cli("check", "--print-schema").stdout)
    assert jsonschema_rs.meta.is_valid(schema)
    [name, *_] = registry().plugins[-1].adds["sinks"]
    [rule] = (
        each for each in schema["definitions"]["sinks"]["allOf"] if each["if"]["properties"]["type"]["const"] == name
    )
    assert registry().plugins[-1].distribution != "pointsmith"
    assert rule["then"]["properties"].keys() >= registry().get("sinks", name).settings_model.model_fields.keys()
