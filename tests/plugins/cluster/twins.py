"""Runs a job twice, on this machine and on a cluster, each with a store and a lake of its own."""

import json
import re

import pyarrow as pa

from pointsmith.store.database import Store
from tests.support.servers import library

NOW = "2026-01-01T00:00:00Z"
STORE = [{"type": "store"}]
DELTA = [{"type": "delta", "path": "lake"}]


def tables(*names, **entry):
    return {"type": "tables", "tables": [{"table": name, **entry} for name in names]}


def delta_tables(lake):
    """Each table's columns and its rows, in an order that does not depend on its files."""
    found = {}
    for log in sorted(lake.glob("*/_delta_log")):
        table = library("deltalake").DeltaTable(log.parent)
        rows = pa.table(table.scan()).to_pylist()
        found[log.parent.name] = json.loads(table.schema().to_json()), sorted(rows, key=repr)
    return found


def store_tables(path):
    """Everything in its order, with the positions."""
    store = Store(path)
    names = store.query("SELECT table_name FROM information_schema.tables WHERE table_schema = 'main'")[1]
    found = {name: store.query(f'FROM "{name}"') for (name,) in names}
    found["rejects"] = store.query("SELECT * EXCLUDE (id) FROM rejects ORDER BY origin, sink")
    found["positions"] = store.query("SELECT key, value FROM _pointsmith.memory WHERE kind = 'position' ORDER BY key")
    return found


class Twins:
    def __init__(self, project, address):
        self.project = project
        self._options = {"local": [], "cluster": ["--cluster", address]}

    def job(self, script="", **settings):
        settings = {"name": "job", "source": {"type": "file", "path": "../inbox/*"}} | settings
        self.project.write("parser.py", script)
        for side in self._options:
            self.project.write(
                f"{side}/job.yaml", {"process": {"script": str(self.project.folder / "parser.py")}} | settings
            )

    def arguments(self, side):
        return ["run", side, "--store", f"{side}/store.duckdb", "--now", NOW, *self._options[side]]

    def stored(self, side):
        folder = self.project.folder / side
        return store_tables(folder / "store.duckdb"), delta_tables(folder / "lake")

    def run(self, *options, status=0):
        """Checks that both say and store the same. Returns the cluster's store, lake and standard error."""
        local, remote = (self.project.cli(*self.arguments(side), *options, status=status) for side in self._options)
        assert _said(remote) == _said(local)
        return *self.compare(), remote.stderr

    def compare(self):
        stored = self.stored("cluster")
        assert stored == self.stored("local")
        return stored


def _said(result):
    """A commit may end elsewhere, which changes the order of the lines and which rejects are among those shown."""
    lines = re.sub(r" in [\d.]+ s|local|cluster", "", result.stderr).splitlines()
    return sorted(line for line in lines if not line.startswith("Rejected"))
