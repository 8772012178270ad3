"""`app.Publish`, and the kind `message` in each place that shows records."""

import csv
import json

import pytest

import pointsmith
from pointsmith import Publication

SCRIPT = """
app.Publish("a/text", "warm é", key=input.Json["id"], retain=True, headers={"site": input.Json["id"], "no": None})
app.WritePoint("v", 1)
app.Publish("a/json", {"of": input.Json, "at": app.Time})
app.Publish("a/bytes", b"\\xff\\x00", key="k")
"""
JSON = '{"of":{"id":7},"at":"2025-01-01T00:00:00Z"}'


def test_text_and_bytes_go_as_they_are_and_the_rest_as_json(project):
    result = pointsmith.process(project.job(SCRIPT), {"id": 7})
    assert [record.kind for record in result.records] == ["message", "point", "message", "message"]
    assert result.messages == [
        Publication(topic="a/text", payload="warm é".encode(), key=b"7", retain=True, headers={"site": "7"}),
        Publication(topic="a/json", payload=JSON.encode()),
        Publication(topic="a/bytes", payload=b"\xff\x00", key=b"k"),
    ]


def test_what_cannot_be_published_rejects_its_message_alone(project):
    job = project.job('app.WritePoint("v", 1)\napp.Publish(input.Json["to"], input.Json["say"])')
    topics = ["a/+/b", "a/#", "", None, "a\0", "a" * 70_000]
    messages = [{"to": topic, "say": 1} for topic in topics] + [{"to": "a", "say": "\ud800"}, {"to": "a", "say": None}]
    result = pointsmith.process(job, *messages)
    words = ["wildcard", "wildcard", "not empty", "not empty", "control character", "longer than", "surrogate"]
    assert [word for word, reject in zip(words, result.rejects, strict=True) if word in reject.reason] == words
    assert (len(result.points), result.messages) == (1, [Publication(topic="a", payload=b"null")])


@pytest.fixture
def job(project):
    project.write_lines("job/cases/a.jsonl", [{"id": 7}])
    return project.job(SCRIPT, samples="cases")


def test_each_format_prints_a_message_or_says_that_it_cannot(project, job):
    def tried(format):
        return project.cli("try", job, "--format", format)

    binary = {"kind": "message", "topic": "a/bytes", "payload": "/wA=", "key": "aw==", "retain": False, "headers": {}}
    assert tried("jsonl").records[-1] == binary | {"base64": True}
    first = next(csv.DictReader(tried("csv").stdout.splitlines()))
    assert [first[name] for name in ("name", "text", "key", "values")] == ["a/text", "warm é", "7", '{"retain":true}']
    assert "messages to publish" in tried("table").stdout
    for format in "lineprotocol", "commands":
        assert "3 records not printed: messages" in tried(format).stderr


def test_expectations_hold_messages(project, job):
    project.cli("test", job, "--update")
    project.cli("test", job)
    lines = list(map(json.loads, (job / "cases/a.expected.jsonl").read_text().splitlines()))
    lines[2] = {"kind": "message", "topic": "a/json", "payload": json.loads(JSON)}
    project.write_lines("job/cases/a.expected.jsonl", lines)
    project.cli("test", job)
    project.write_lines("job/cases/a.expected.jsonl", [lines[0] | {"payload": "cold"}, *lines[1:3]])
    failed = project.cli("test", job, status=1)
    assert '~ message to a/text: payload "cold" -> "warm é"' in failed.stdout + failed.stderr
    assert '+ message to a/bytes = "/wA="' in failed.stdout + failed.stderr
