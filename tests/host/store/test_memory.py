import random

from pointsmith.journal.memory import KINDS, apply_changes, empty
from pointsmith.store import memory
from pointsmith.store.database import Store

KEYS = ["", " ", "a", "a b", "state a", "A", "'", "?", "$1", "é", "\\", "\n", "\0", "\udcff", *map(str, range(10))]


def test_a_few_changes_are_saved_as_many_are(tmp_path):
    chance, expected = random.Random(1), {"one": empty(), "other": empty()}
    with Store(tmp_path / "store.duckdb").transaction() as connection:
        for number in range(60):
            job, size = chance.choice(list(expected)), chance.choice([0, 1, 3, 8, 20])
            changes = {
                kind: {key: chance.choice([None, f'"{number}"']) for key in chance.sample(KEYS, size)}
                for kind in chance.sample(KINDS[:3], 2)
            }
            memory.save(connection, job, changes)
            apply_changes(expected[job], changes)
            assert {job: memory.load(connection, job) for job in expected} == expected
