import random

import pytest

from pointsmith_plugins.kafka_job.cuts import search
from pointsmith_plugins.kafka_job.positions import Log, Partition, Position, Resumed, from_host, resume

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


def test_the_search_finds_the_first_message_of_a_later_epoch_among_gaps():
    chance = random.Random(1)
    for _ in range(2000):
        start, end, reached = chance.randrange(10), chance.randrange(10, 60), chance.randrange(70)
        offsets = sorted(chance.sample(range(start, end), chance.randrange(end - start + 1)))
        messages = list(zip(offsets, sorted(chance.choices(range(4), k=len(offsets))), strict=True))
        steps, found = search(Position("id", 0, reached, 1), Log("id", start, end, 4)), None
        with pytest.raises(StopIteration) as stop:
            for _ in range(20):
                offset = steps.send(found)
                found = next((message for message in messages if message[0] >= offset), None)
        assert stop.value.value == min(reached, end, *(offset for offset, epoch in messages if epoch > 1))


def test_another_host_derives_the_same_stream_from_the_group():
    position, partition = Position("id", 2, 30, 7), Partition("pumps", 0)
    assert from_host(30, 7, position.metadata("a")) == from_host(30, 7, "pointsmith:id:2") == position
    assert position.stream(partition) != position._replace(generation=3).stream(partition)
