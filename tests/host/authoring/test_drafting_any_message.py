"""Whatever is guessed, the drafted parser runs on its samples and keeps each of their readings, apart from the rest."""

import itertools
import random
from collections import Counter

import pytest

from pointsmith.authoring.drafts import draft_process
from pointsmith.authoring.guesses import leaves
from tests.support.scripts import Scripted

T = 1700000000
KEYS = ["a", "b", "data", "sensors", "a/b", "x.y", "it's", "temperature"]


def random_template(rng, readings, depth):
    """A function that makes objects of one shape. Each reading is a fraction that comes only once."""
    makers = {rng.choice(["value", "v", "amps"]): lambda: next(readings) + 0.5}
    for key, choices in {
        "ts": range(T, T + rng.choice([1, 3, 10**6])),
        rng.choice(["device", "id"]): ["d1", "d2", "d3"][: rng.randint(1, 3)],
        rng.choice(["name", "key", "phase"]): ["rain", "power", "L1"],
    }.items():
        if rng.random() < 0.5:
            makers[key] = lambda choices=choices: rng.choice(choices)
    for key in rng.sample(KEYS, rng.randint(0, 2) if depth else 0):
        inner, count = random_template(rng, readings, depth - 1), rng.randint(1, 3)
        makers[key] = rng.choice(
            [
                inner,
                lambda inner=inner: [inner() for _ in range(rng.randint(0, 3))],
                lambda inner=inner, count=count: [inner() for _ in range(count)],
                lambda inner=inner: {"one": inner(), "two": inner()},
                lambda: [[T + rng.randrange(99), next(readings) + 0.5] for _ in range(2)],
                lambda: {"time": rng.sample(range(T, T + 99), 2), "w": [next(readings) + 0.5 for _ in range(2)]},
            ]
        )
    return lambda: {key: make() for key, make in makers.items()}


@pytest.mark.parametrize("seed", range(4))
def test_no_reading_is_lost_or_overwritten(tmp_path, seed):
    rng = random.Random(seed)
    for _ in range(40):
        make = random_template(rng, itertools.count(), depth=2)
        messages = [make() for _ in range(rng.randint(1, 4))]
        parser = draft_process(messages).parser
        script = Scripted(tmp_path, parser)
        points = [point for time, each in enumerate(messages) for point in script.records(each, time=time)]
        points = [point for point in points if isinstance(point["value"], float)]
        sent = [value for _, value in leaves(messages) if isinstance(value, float)]
        assert sorted(point["value"] for point in points) == sorted(sent), (messages, parser)
        places = Counter((point["entity"], point["name"], str(point["tags"]), point["time"]) for point in points)
        assert max(places.values()) == 1, (messages, parser)
