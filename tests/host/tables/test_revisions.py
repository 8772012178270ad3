"""A point with `replaces` takes the place of its first result, though the sink keeps other duplicates."""

from datetime import UTC, datetime

import pytest

from pointsmith import Point, Records
from tests.support.targets import place_of


def points(first, *written):
    time = datetime(2025, 1, 1, tzinfo=UTC)
    return Records.of(
        Point(entity="a", name=name, time=time, value=value, replaces=replaces, stream="s", sequence=at, message=at)
        for at, (name, value, replaces) in enumerate(written, first)
    )


@pytest.mark.parametrize("kind", ["postgres", "delta"])
@pytest.mark.parametrize("refresh", [False, True])
def test_a_revision_replaces_within_a_commit_and_across_commits(kind, refresh, request, tmp_path):
    place = place_of(kind, request, tmp_path)
    place.load(
        points(0, ("raw", 1.0, None), ("mean", 1.0, False), ("max", 1.0, False), ("max", 2.0, True)),
        points(4, ("raw", 2.0, None), ("mean", 2.0, True), ("mean", 3.0, True)),
        refresh=refresh,
    )
    stored = sorted((row["name"], row["value"]) for row in place.read("points"))
    assert stored == [("max", 2), ("mean", 3), ("raw", 1), ("raw", 2)]
