import json

import pytest

TIMES = "app.WritePoint('v', {} * input.Json['v'])"


def values(project):
    return [value for (value,) in project.query("SELECT value FROM points ORDER BY value")]


def test_diff_and_reprocess_read_the_topic_again_and_leave_the_group_alone(project, kafka):
    topic = kafka.topic(partitions=2)
    topic.send_to_each({0: [{"v": 1}, None], 1: [{"v": 2}]}, timestamp=1_700_000_000_000)
    topic.send_to_each({0: [{"v": 3}], 1: [{"v": 4}]})
    project.cli("run", job := project.job(TIMES.format(1), source=topic.source(group=True)))
    topic.send({"v": 5})
    project.write("job/parser.py", TIMES.format(10))
    found = json.loads(project.cli("diff", job, "--format", "json", status=1).stdout)
    assert (found["messages"], found["changed"]) == (4, 4)
    project.cli("run", job, "--reprocess", "--since", "2024-01-01")
    assert (values(project), topic.committed()) == ([1, 2, 30, 40], 3)
    project.cli("run", job, "--reprocess")
    project.cli("run", job)
    assert values(project) == [10, 20, 30, 40, 50]


@pytest.mark.slow
def test_what_kafka_has_deleted_keeps_its_records(project, real_kafka):
    topic = real_kafka.topic()
    for number in 1, 2, 3:
        topic.send({"v": number}, timestamp=1_700_000_000_000 + 1000 * number)
    project.cli("run", job := project.job(TIMES.format(1), source=topic.source()))
    real_kafka.expire(topic.name, before=1)
    project.write("job/parser.py", TIMES.format(10))
    refusal = project.cli("run", job, "--reprocess", "--since", "2023-01-01", status=1).stderr
    assert "The oldest time that it has is 2023-11-14T22:13:22" in refusal
    assert values(project) == [1, 2, 3]
    assert "leaves out 1 message" in project.cli("run", job, "--reprocess").stderr
    assert values(project) == [1, 20, 30]
