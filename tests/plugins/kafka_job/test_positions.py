import pytest

from pointsmith_plugins.kafka_job.positions import Log, Partition, Position, Resumed, from_group, resume

LOG = Log("id", start=10, end=50)


@pytest.mark.parametrize(
    ("saved", "expected"),
    [
        ([], Resumed(Position("id", 0, 10))),
        ([Position("id", 0, 30), Position("id", 0, 20)], Resumed(Position("id", 0, 30))),
        ([Position("id", 0, 50)], Resumed(Position("id", 0, 50))),
        ([Position("id", 0, 4)], Resumed(Position("id", 0, 10), expired=6)),
        ([Position("old", 0, 30)], Resumed(Position("id", 0, 10), replaced=True)),
        ([Position("old", 0, 30), Position("id", 0, 20)], Resumed(Position("id", 0, 20))),
        ([Position("id", 0, 51)], Resumed(Position("id", 1, 10), replaced=True)),
        ([Position("id", 0, 51), Position("id", 1, 20)], Resumed(Position("id", 1, 20))),
        ([Position("", 0, 30)], Resumed(Position("", 0, 30))),
    ],
)
def test_reading_resumes_at_the_latest_position_in_the_current_log(saved, expected):
    assert resume(saved, LOG) == expected


def test_another_host_derives_the_same_stream_from_the_group():
    position, partition = Position("id", 2, 30), Partition("pumps", 0)
    assert from_group(30, position.metadata(), None, LOG) == position
    assert position.stream(partition) != position._replace(generation=3).stream(partition)
