"""Imports Pointsmith once, and forks a `pointsmith serve` for each line of its input, so that a restart is cheap.

Each host is the real command, with probes round a few functions. A probe reports progress in the log, and kills the
host if the campaign has made a file with its name.
"""

import functools
import gc
import importlib
import json
import os
import pkgutil
import signal
import sys
from pathlib import Path

_JOURNAL, _INBOX = "pointsmith.journal.journal:Journal", "pointsmith.journal.inbox:Inbox"
_BODIES = "pointsmith.journal.bodies:Bodies"
PROBES = {
    "the inbox's write": (_INBOX, "add"),
    "the journal's commit": (_JOURNAL, "commit"),
    "the saving of a commit's bytes": (_BODIES, "save"),
    "the store's write": ("pointsmith.store.sink:StoreSink", "write"),
    "PostgreSQL's flush": ("pointsmith_plugins.postgres.sink:PostgresSink", "flush"),
    "a Delta table's commit": ("pointsmith_plugins.delta.log:Log", "commit"),
    "the note of a delivery": (_JOURNAL, "delivered"),
    "the removal of a commit's file": (_BODIES, "remove"),
}
MOMENTS = [f"{side} {name}" for name in PROBES for side in ("before", "after")]

BREAKAGES = {
    "repeats": ("pointsmith.records.batch:Records", "after", lambda after: lambda records, marks: records),
    "state": (_JOURNAL, "memory", lambda memory: lambda *arguments: memory(*arguments) | {"state": {}}),
}
"""Deliberate faults, to show that the check can fail: sinks keep repeats, or state is forgotten."""

_PACKAGES = ["pointsmith.engine", "pointsmith.service", "pointsmith.store", "pointsmith.cli"]
_PACKAGES += [f"pointsmith_plugins.{name}" for name in ("file_job", "kafka_job", "mqtt_job", "postgres", "delta")]
_PACKAGES += ["pointsmith_plugins.webhook"]


def _replace(owner, name, wrap):
    owner = pkgutil.resolve_name(owner)
    setattr(owner, name, wrap(getattr(owner, name)))


def _report(event, **fields):
    from pointsmith.service.log import log

    log("info", event, "", **fields)


def _probed(name, aims, function):
    def die_if_aimed_at(moment):
        if os.path.exists(aims / moment):
            os.kill(os.getpid(), signal.SIGKILL)

    def probe(*arguments, **options):
        die_if_aimed_at(f"before {name}")
        result = function(*arguments, **options)
        die_if_aimed_at(f"after {name}")
        return result

    return probe


def _reporting_commits(commit):
    def report(journal, new, *arguments, **options):
        commit(journal, new, *arguments, **options)
        if len(new.records):
            _report("probe_commit", job=journal.fact("job"))

    return report


def _every_other_in_a_file(save):
    """The campaign's commits are small. The journals of all jobs share the limit, so a few go the other way."""

    def save_either_way(bodies, number, pieces):
        sys.modules[save.__module__].LARGE = number % 2 * 2**18
        return save(bodies, number, pieces)

    return save_either_way


def _reporting_inbox(add):
    def report(inbox, batches, *also):
        _report("probe_inbox", ids=[json.loads(payload)["id"] for batch in batches for payload in batch.payloads])
        add(inbox, batches, *also)

    return report


def main(aims, breakage):
    for package in _PACKAGES:
        for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
            importlib.import_module(module.name)
    for name in "duckdb", "watchfiles", "pyarrow.compute", "pyarrow.dataset", "pyarrow.parquet":
        importlib.import_module(name)
    importlib.import_module("pyarrow").array([0])  # It imports pandas, if that is installed.
    _replace(_JOURNAL, "commit", _reporting_commits)
    _replace(_INBOX, "add", _reporting_inbox)
    _replace(_BODIES, "save", _every_other_in_a_file)
    for name, place in PROBES.items():
        _replace(*place, functools.partial(_probed, name, aims))
    if breakage:
        _replace(*BREAKAGES[breakage])
    gc.freeze()

    for line in sys.stdin:
        if not (pid := os.fork()):
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(2, 1)
            sys.argv[1:] = json.loads(line)
            return importlib.import_module("pointsmith.__main__").main()
        print(pid, flush=True)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        print(f"\n{json.dumps({'event': 'probe_exit', 'status': status})}", file=sys.stderr, flush=True)
        print(status, flush=True)
    return None


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
