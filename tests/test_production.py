"""What docs/how-to/production.md tells people to install works. No test here starts systemd, Prometheus or Grafana."""

import os
import re
import shlex
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from ruamel.yaml import YAML

from pointsmith.store.database import Store
from tests.support.project import ROOT
from tests.support.servers import library, program, unavailable, wait_for
from tests.support.serving import Served

DEPLOY = ROOT / "samples/deploy"
PAGE = (ROOT / "docs/how-to/production.md").read_text()

UNDER_FILTER = """
import errno, os, sys, pyseccomp
rules = pyseccomp.SyscallFilter(pyseccomp.ERRNO(errno.EPERM))
for name in sys.argv[1].split():
    if pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, name) >= 0:
        rules.add_rule(pyseccomp.ALLOW, name)
rules.load()
os.execv(sys.executable, [sys.executable, "-m", "pointsmith", *sys.argv[2:]])
"""


def unit(name):
    """With this environment's Pointsmith in place of the installed one."""
    return (DEPLOY / name).read_text().replace("/opt/pointsmith", sys.prefix)


def setting(text, name):
    return re.findall(rf"^{name}=(.*)$", text, re.MULTILINE)


def analyze(*arguments):
    return subprocess.run([program("systemd-analyze"), *arguments], capture_output=True, text=True)


def system_calls(names):
    for name in names:
        if name.startswith("@"):
            lines = analyze("syscall-filter", name).stdout.splitlines()[1:]
            yield from system_calls(line.strip() for line in lines if line.strip() and "#" not in line)
        else:
            yield name


def test_systemd_finds_nothing_wrong_with_the_units(project):
    units = [project.write(path.name, unit(path.name)) for path in DEPLOY.glob("pointsmith*")]
    done = analyze("verify", *units)
    # It only warns of an unknown setting, and it also speaks of the machine's own units.
    assert (len(units), done.returncode) == (3, 0) and "pointsmith" not in done.stdout + done.stderr


def test_a_job_runs_in_its_whole_sandbox_under_the_units_filter_of_system_calls(project):
    library("pyseccomp")
    project.write_lines("inbox/a.jsonl", [{"v": 1}])
    job = project.job()
    unfiltered = project.cli("check", job).stdout
    if "NOT active" in unfiltered:
        unavailable("this system lacks a layer of the sandbox")
    allowed = " ".join(system_calls(" ".join(setting(unit("pointsmith.service"), "SystemCallFilter")).split()))

    def filtered(*arguments):
        return subprocess.check_output([sys.executable, "-c", UNDER_FILTER, allowed, *arguments], text=True)

    assert filtered("check", job) == unfiltered
    filtered("run", job)
    assert project.query("SELECT value FROM points") == [(1,)]


@pytest.mark.slow
def test_the_nightly_backup_removes_only_its_own_old_ones(project):
    project.write_lines("inbox/a.jsonl", [{"v": 1}])
    project.cli("run", project.job())
    backups = project.folder / "backups"
    for name in "20200101T033000", ".20200102T033000.x.incomplete", "before-upgrade":
        os.utime(project.write(f"backups/{name}/file", "").parent, (0, 0))
    text = unit("pointsmith-backup.service").replace("/var/backups/pointsmith", str(backups))
    for command in setting(text.replace("$$", "$").replace("%%", "%"), "ExecStart"):
        subprocess.run(shlex.split(command), check=True)
    new, kept = sorted(backups.iterdir())
    assert kept.name == "before-upgrade"
    assert Store(new / "pointsmith.duckdb").query("SELECT value FROM points")[1] == [(1,)]


def test_the_alerts_are_those_of_the_page_and_read_metrics_that_a_listener_has(project, fakes):
    [group] = YAML(typ="safe").load(DEPLOY / "alerts.yml")["groups"]
    assert [rule["alert"] for rule in group["rules"]] == re.findall(r"^\| `(Pointsmith\w+)`", PAGE, re.MULTILINE)
    project.write("job/pushed/a.json", {"v": 1})
    served = Served(project, project.job(source={"type": "push"}))
    wait_for(lambda: served.metric("pointsmith_messages_total", name="job"), "a message")
    names = {name for rule in group["rules"] for name in re.findall(r"pointsmith_\w+", rule["expr"])}
    assert names and {name for name in names if served.metric(name, name="job") is None} == set()


def as_grafana_sends(sql):
    """For 12:00 to 13:00, an interval of a minute, and two chosen entities."""
    sql = re.sub(r"\$__timeFilter\((\w+)\)", r"\1 BETWEEN '2025-03-14T12:00:00Z' AND '2025-03-14T13:00:00Z'", sql)
    sql = re.sub(r"\$__timeGroupAlias\((\w+), \$__interval\)", r'floor(extract(epoch from \1)/60)*60 AS "time"', sql)
    return sql.replace("${entity:sqlstring}", "'a','b'")


def test_grafanas_queries_on_what_the_sink_wrote(project, postgres):
    readings = [
        ("a", "11:59:00", 99, 192),
        ("a", "12:00:10", 10, 192),
        ("a", "12:00:20", 20, 192),
        ("a", "12:00:30", 99, 0),
        ("a", "12:01:00", 30, 192),
        ("b", "12:00:00", 5, 216),
        ("c", "12:00:00", 99, 192),
    ]
    script = """
        app.Entity, app.Time = input.Json["entity"], input.Json.GetDate("time")
        app.Tags = {"site": "north"}
        app.WritePoint("motor.temp", input.Json["value"], quality=int(input.Json["quality"]))
        if input.Json["quality"] == 0:
            app.WriteEvent("sensor fault")
    """
    messages = [{"entity": e, "time": f"2025-03-14T{t}Z", "value": v, "quality": q} for e, t, v, q in readings]
    project.write_lines("inbox/a.jsonl", messages)
    project.cli("run", project.job(script, sinks=[{"type": "postgres", "dsn": postgres.dsn}]))

    grant, *queries = re.findall(r"^```sql\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
    postgres.query(f"DROP ROLE IF EXISTS grafana; {grant}")
    with library("psycopg").connect(postgres.dsn, user="grafana") as grafana:
        entities, lines, latest, events = (grafana.execute(as_grafana_sends(sql)).fetchall() for sql in queries)

    def at(minute, second=0):
        return datetime(2025, 3, 14, 12, minute, second, tzinfo=UTC)

    assert entities == [("a",), ("b",), ("c",)]
    assert lines == [(at(0).timestamp(), "a", 15), (at(0).timestamp(), "b", 5), (at(1).timestamp(), "a", 30)]
    assert latest == [("a", "motor.temp", "north", at(1), 30, None), ("b", "motor.temp", "north", at(0), 5, None)]
    assert events == [(at(0, 30), "sensor fault", "a")]
