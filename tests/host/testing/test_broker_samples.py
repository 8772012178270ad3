"""Trials treat a sample as the job's MQTT source would treat the message."""

import pytest

from pointsmith.testing.fixture import Runner

MQTT = {"type": "mqtt", "host": "127.0.0.1", "topic": "plant"}


@pytest.mark.parametrize(("source", "values"), [(MQTT, [1, 3]), (MQTT | {"retained": "mark"}, [1, 2, 3])])
def test_a_retained_message_in_try_and_test(project, source, values):
    job = project.job(source=source, samples="cases")
    project.write_lines("job/cases/a.jsonl", [{"v": 1}, {"v": 2}, {"v": 3}])
    project.write("job/cases/a.meta.yaml", "messages: {2: {retained: true}}")
    tried = project.cli("try", job, "--format", "jsonl")
    assert [record["value"] for record in tried.records] == values
    assert ("retained messages" in tried.stderr) == (2 not in values)
    expected = [{"entity": "job", "name": "v", "time": "2025-01-01T00:00:00Z", "value": value} for value in values]
    project.write_lines("job/cases/a.expected.jsonl", expected)
    project.cli("test", job)


def test_retained_and_empty_messages_in_the_fixture(project):
    project.job(source=MQTT)
    run = Runner(project.folder).run
    retained, mixed = run("job", {"v": 1}, retained=True), run("job", {"v": 1}, b"", b"{")
    assert (retained.records, retained.skipped) == ([], {"retained messages": 1})
    assert (mixed.skipped, [reject.message for reject in mixed.rejects]) == ({"empty messages": 1}, [3])


def test_a_text_sample_is_whole_for_a_text_block_beside_a_json_one(project):
    process = [{"topic": "will", "decode": "text", "script": "will.py"}, {"script": "parser.py"}]
    project.write("job/will.py", "app.WritePoint('will', input.Text)")
    project.write("job/cases/will.txt", "Offline")
    project.write("job/cases/will.meta.yaml", "topic: will")
    tried = project.cli("try", project.job(source=MQTT, process=process, samples="cases"), "--format", "jsonl")
    assert [record["value"] for record in tried.records] == ["Offline"]
