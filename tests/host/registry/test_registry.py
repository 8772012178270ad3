"""Listing plugins, and what a broken one costs."""

import json
import subprocess
import sys

import pytest

from pointsmith.api import hooks
from pointsmith.registry.loading import KINDS, registry
from tests.host.registry.environments import decoder_plugin


def hook(kind, returns):
    return f"from pointsmith import *\n@hookimpl\ndef pointsmith_{kind}():\n    return {returns}\n"


def listed(project):
    registry.cache_clear()
    return {entry["name"]: entry for entry in json.loads(project.cli("plugins", "list", "--json").stdout)}


def load(project, decode):
    """`run` on a job with nothing to read is the quickest command that builds one."""
    (project.folder / "inbox").mkdir(exist_ok=True)
    job = project.job(process={"decode": decode}, source={"type": "file", "path": "../inbox"})
    return project.cli("run", job, "--dry-run", status=None)


def test_the_registry_calls_every_hook():
    assert {name for name in vars(hooks) if name.startswith("pointsmith_")} == {f"pointsmith_{kind}" for kind in KINDS}


def test_list_shows_each_distribution_with_its_version_and_what_it_adds(project, add_plugin):
    add_plugin("Acme-Tools", decoder_plugin("acme"), version="2.5")
    found = listed(project)
    assert list(found) == ["pointsmith", "Acme-Tools"]
    assert {"file", "http", "kafka", "mqtt"} <= set(found["pointsmith"]["adds"]["sources"])
    assert found["pointsmith"]["status"] == "ok"
    expected = {"name": "Acme-Tools", "version": "2.5", "status": "ok", "adds": {"decoders": ["acme"]}, "problems": []}
    assert found["Acme-Tools"] == expected
    assert project.cli("plugins", "list").stdout.endswith("\nAcme-Tools 2.5\n  decoders: acme\n")


@pytest.mark.parametrize(
    ("code", "problem"),
    [
        ("import no_such_library", "No module named 'no_such_library'"),
        ("def (", "SyntaxError"),
        ("raise SystemExit(0)", "SystemExit"),
        ("POINTSMITH_API = 2\n" + decoder_plugin("acme"), "needs plugin API version 2, and this host has 1"),
        (hook("decoders", "1 / 0"), "ZeroDivisionError"),
        (hook("decoders", "['acme']"), "must return a mapping"),
        (hook("decoder", "{}"), "unknown hook 'pointsmith_decoder'"),
        (decoder_plugin("acme").replace("@hookimpl\n", ""), "no hook that is marked with @hookimpl"),
    ],
)
def test_a_plugin_that_does_not_load_stops_only_the_jobs_that_need_it(project, add_plugin, code, problem):
    add_plugin("faulty", code)
    unaffected, affected = load(project, "json"), load(project, "acme")
    assert (unaffected.status, affected.status) == (0, 2)
    assert unaffected.stderr.startswith("Warning: The plugin faulty ")
    assert problem in unaffected.stderr
    assert "pointsmith plugins disable faulty" in unaffected.stderr
    assert "a plugin that did not load: faulty" in affected.stderr
    assert listed(project)["faulty"]["status"] == "broken"


@pytest.mark.parametrize(
    ("kind", "value", "problem"),
    [
        ("decoders", "'no_such_library:decode'", "No module named 'no_such_library'"),
        ("decoders", "5", "5 is not a function"),
        ("sources", "dict", "not a subclass of pointsmith.Source"),
        ("sinks", "type('Half', (Sink,), {})", "Half has no method write"),
        ("script_helpers", "'math'", "not a mapping"),
    ],
)
def test_list_finds_faults_behind_a_hooks_values(project, add_plugin, kind, value, problem):
    add_plugin("faulty", hook(kind, f"{{'acme': {value}}}"))
    [found] = listed(project)["faulty"]["problems"]
    assert problem in found


def test_a_broken_importer_leaves_the_others_working(project, add_plugin):
    add_plugin("faulty", hook("importers", "{'acme': 'no_such_library:Importer'}"))
    said = project.cli("import", project.write("other.txt", "text"), status=2).stderr
    assert "Warning: The importer 'acme' of the plugin faulty" in said
    assert "The importers are: axibase" in said


def test_two_plugins_with_one_name_stop_its_jobs_until_one_is_disabled(project, add_plugin):
    add_plugin("first", decoder_plugin("acme"))
    add_plugin("Second-One", decoder_plugin("acme"))
    clash = load(project, "acme")
    assert clash.status == 2
    assert "The plugins Second-One and first each add the decoder 'acme'" in clash.stderr
    assert load(project, "json").status == 0

    project.cli("plugins", "disable", "second_one")
    assert listed(project)["Second-One"]["status"] == "disabled"
    mended = load(project, "acme")
    assert (mended.status, "Warning" in mended.stderr) == (0, False)
    assert "a plugin that is disabled: Second-One" in load(project, "other").stderr

    project.cli("plugins", "enable", "Second-One")
    assert listed(project)["Second-One"]["adds"] == {"decoders": ["acme"]}


@pytest.mark.parametrize(("kind", "name"), [("decoders", "json"), ("commands", "run"), ("script_helpers", "math")])
def test_a_built_in_keeps_its_name(project, add_plugin, kind, name):
    add_plugin("usurper", hook(kind, f"{{{name!r}: 'no_such_library:anything'}}"))
    done = load(project, "json")
    assert done.status == 0
    assert f"{name!r}, as pointsmith does" in done.stderr


def test_what_a_plugin_prints_on_import_stays_out_of_the_data(project, add_plugin):
    add_plugin("chatty", "print('hello')\n" + hook("decoders", "{'one': lambda payload: {'v': 1}}"))
    project.write("inbox/a.bin", b"x")
    done = project.cli("run", project.job(process={"decode": "one"}), "--dry-run", "--format", "jsonl")
    assert [record["value"] for record in done.records] == [1]


def test_a_plugin_that_crashes_python_can_be_disabled(project, add_plugin):
    add_plugin("fatal", "import os; os._exit(70)")
    commands = ["plugins", "list"], ["plugins", "disable", "fatal"], ["plugins", "list"]
    assert [project.spawn(*command).wait() for command in commands] == [70, 0, 0]


@pytest.mark.parametrize("verb", ["disable", "enable", "uninstall"])
def test_only_a_plugin_can_be_named(project, add_plugin, verb):
    add_plugin("acme-tools", decoder_plugin("acme"))
    assert "Did you mean 'acme-tools'?" in project.cli("plugins", verb, "acme-tool", status=2).stderr
    assert "No plugin named 'pyarrow'" in project.cli("plugins", verb, "pyarrow", status=2).stderr
    assert "Pointsmith itself" in project.cli("plugins", verb, "Pointsmith", status=2).stderr


def test_finding_the_plugins_imports_nothing_heavy():
    code = "import sys, pointsmith.cli.plugins, pointsmith.registry.loading as r; r.registry(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "pointsmith_plugins.kafka_job" in modules
    assert not {"pydantic", "pyarrow", "duckdb", "packaging", "httpx", "rich"}.intersection(modules)
