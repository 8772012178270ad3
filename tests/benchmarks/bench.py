"""What the benchmarks share: a scratch folder with inputs, ways to load them, and the rows of the table."""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import duckdb

from tests.benchmarks.measure import POINTSMITH, measure, paired, seconds, times_as_fast

HERE = Path(__file__).parent
SCRIPTS = HERE / "scripts"


@dataclass
class Figure:
    what: str
    measured: str
    target: str
    met: bool


def script(name, schema="schema.json"):
    return {"script": str(SCRIPTS / name)} | ({"schema": str(SCRIPTS / schema)} if schema else {})


def fingerprint(store, table="points"):
    """Equal for two stores that hold the same points, in any order."""
    point = "entity, name, epoch_us(time), value::DOUBLE, text"
    with duckdb.connect(store, read_only=True) as database:
        return database.execute(f"SELECT count(*), sum(hash({point})) FROM {table}").fetchone()


@dataclass
class Bench:
    folder: Path
    count: int
    """Messages in the main workload."""
    rounds: int

    def workload(self, count=None):
        file = self.folder / f"{count or self.count}.jsonl"
        if not file.exists():
            subprocess.run([sys.executable, HERE / "workload.py", str(count or self.count), file], check=True)
        return file

    def fresh(self, name):
        for old in self.folder.glob(f"{name}.duckdb*"):
            shutil.rmtree(old) if old.is_dir() else old.unlink()
        return self.folder / f"{name}.duckdb"

    @property
    def ours(self):
        return self.folder / "ours.duckdb"

    @property
    def theirs(self):
        return self.folder / "theirs.duckdb"

    def job(self, path, process, **settings):
        job = {"source": {"type": "file", "path": str(path)}, "process": process} | settings
        (self.folder / "job.yaml").write_text(json.dumps(job))
        return self.folder / "job.yaml"

    def pointsmith(self, path, process, *options, fresh=True, memory=False, **settings):
        store = self.fresh("ours") if fresh else self.ours
        command = [*POINTSMITH, "run", self.job(path, process, **settings), "--store", store, *options]
        return measure(command, memory=memory)

    def plain(self, module, file, *arguments):
        environment = {"RUNTIME__DLTHUB_TELEMETRY": "false", "DLT_DATA_DIR": str(self.folder / "dlt")}
        command = [sys.executable, "-m", f"tests.benchmarks.{module}", file, self.fresh("theirs"), *arguments]
        return measure(command, **environment)

    def race(self, what, target, ours, theirs, same, rounds=None):
        """`same` checks afterwards that both sides did the same work."""
        own, other = paired(rounds or self.rounds, ours, theirs)
        assert same(), f"{what}: the two sides stored different data"
        ratio = times_as_fast(own, other)
        measured = f"{ratio:.2f} times ({seconds(own):.1f} s against {seconds(other):.1f} s)"
        return Figure(what, measured, f"{target} times", ratio >= target)
