import os

from pointsmith.store import memory, writer
from pointsmith.store.database import Store

ROW_GROUPS = "SELECT count(DISTINCT row_group_id) FROM pragma_storage_info('_pointsmith.memory')"


def test_a_large_memory_is_written_again_only_at_some_checkpoints(tmp_path, monkeypatch):
    """A checkpoint that leaves the old rows alone adds a row group."""
    monkeypatch.setattr(writer, "_LOG_BYTES", 100_000)
    store, expected, counts = Store(tmp_path / "s.duckdb"), {}, []
    for number in range(9):
        changes = {f"page.{number}": os.urandom(5 if number else 160_000).hex()}
        expected |= changes
        with store.transaction() as connection:
            memory.save(connection, "job", {"state": changes})
        store.checkpoint()
        counts += store.query(ROW_GROUPS)[1][0]
    assert counts == [1, 2, 3, 4, 1, 2, 3, 4, 1]
    with store.reading() as connection:
        assert memory.load(connection, "job")["state"] == expected
