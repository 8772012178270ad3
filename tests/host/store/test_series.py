import random
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime

from pointsmith import Point, Records
from pointsmith.store import records, series
from pointsmith.store.database import Store

TIME = datetime(2025, 1, 1, tzinfo=UTC)


def test_remembered_ids_never_give_a_point_to_another_series(tmp_path, monkeypatch):
    """Deletions, rollbacks and a second store all give an id to a different series."""
    searches, search = [], series._find_or_add
    monkeypatch.setattr(series, "_find_or_add", lambda *arguments: searches.append(1) or search(*arguments))
    chance, inserts = random.Random(1), 0
    stores = {Store(tmp_path / f"{name}.duckdb"): {"a": Counter(), "b": Counter()} for name in ("one", "other")}
    for store, expected in [*stores.items()] * 2:
        for _ in range(15):
            job, action = chance.choice("ab"), chance.choice(["insert"] * 4 + ["roll back", "expire"])
            written = [(chance.choice("xy"), chance.choice([1, 1, 1.5])) for _ in range(2)]
            with suppress(LookupError), store.transaction() as connection:
                if action == "expire":
                    records.expire(connection, job, 2 * 10**15)
                    expected[job].clear()
                    continue
                points = Records.of(Point(entity="e", name=name, time=TIME, value=value) for name, value in written)
                records.insert(connection, job, points, replace=False)
                inserts += 1
                if action == "roll back":
                    raise LookupError
                expected[job].update((name, "integer" if value == 1 else "float") for name, value in written)
        for job, counts in expected.items():
            assert Counter(store.query("SELECT name, type FROM points WHERE job = ?", [job])[1]) == counts
    assert 0 < len(searches) < inserts
