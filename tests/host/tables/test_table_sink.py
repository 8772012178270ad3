"""A database sink written on `pointsmith.tables` alone. It is the plugin guide's example."""

import json
import sqlite3
from contextlib import closing

from pointsmith import JobContext, JobPath, Row, SinkRun
from pointsmith.tables import TableSink, TableSinkSettings, Target, key_text
from tests.support.targets import rows


class DocumentSettings(TableSinkSettings):
    path: JobPath


class DocumentSink(TableSink[DocumentSettings]):
    """Keeps each row as JSON in SQLite. In a merge, the later row replaces the one with the same key."""

    db = None

    def begin(self):
        self.close()
        self.db = sqlite3.connect(self.settings.path, check_same_thread=False)
        self.db.execute("CREATE TABLE IF NOT EXISTS documents (job, name, key, body, UNIQUE (job, name, key))")
        self.db.execute("CREATE TABLE IF NOT EXISTS marks (job, stream, sequence, PRIMARY KEY (job, stream))")
        if self.is_full_load:  # Readers see the old rows until `finish` commits.
            self.db.execute("DELETE FROM marks WHERE job = ?", [self.job.name])
            self.db.execute("DELETE FROM documents WHERE job = ?", [self.job.name])

    def write(self, records):
        job = self.job.name
        saved = dict(self.db.execute("SELECT stream, sequence FROM marks WHERE job = ?", [job]))
        fresh = records.after(saved)
        for row in (record for record in fresh if isinstance(record, Row)):
            key = [key_text(row.values.get(column)) for column in self.tables.spec(row.table).target.key]
            document = job, row.table, json.dumps(key) if key else None, json.dumps(row.values, default=str)
            self.db.execute("REPLACE INTO documents VALUES (?, ?, ?, ?)", document)
        self.db.executemany("REPLACE INTO marks VALUES (?, ?, ?)", [(job, *mark) for mark in fresh.marks().items()])

    def flush(self):
        if not self.is_full_load:
            self.db.commit()

    def finish(self):
        self.db.commit()

    def close(self):
        if self.db:
            self.db.close()


def load(folder, records, *, finish=True, refresh=False, **target):
    job = JobContext(name="job", folder=folder, targets={"t": Target(**target)})
    with closing(DocumentSink(DocumentSettings(path=folder / "db"), job)) as sink:
        sink.run = SinkRun(full_refresh=refresh)
        sink.begin()
        sink.write(records)
        sink.flush()
        if finish:
            sink.finish()
    with closing(sqlite3.connect(folder / "db")) as db:
        return [json.loads(body)["v"] for (body,) in db.execute("SELECT body FROM documents")]


def test_a_sink_sees_a_merge_key(tmp_path):
    values = [{"id": 1, "v": "old"}, {"id": 2, "v": "other"}, {"id": 1, "v": "new"}]
    assert load(tmp_path, rows(values), mode="merge", key="id") == ["other", "new"]


def test_a_sink_learns_that_a_run_is_a_full_load(tmp_path):
    batch = rows([{"v": 1}])
    assert load(tmp_path, batch) == load(tmp_path, batch) == [1]
    assert load(tmp_path, rows([{"v": 2}]), mode="replace", finish=False) == [1]
    assert load(tmp_path, rows([{"v": 2}]), mode="replace") == [2]
    assert load(tmp_path, rows([{"v": 3}]), refresh=True) == [3]
