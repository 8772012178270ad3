"""Pointsmith installed outside the checkout, in each way that users install it, with plugins coming and going."""

import re
import shlex
import shutil
import tempfile
import tomllib
from functools import cache
from pathlib import Path

import pytest

from tests.host.registry.environments import Installation, built_wheel, commit, decoder_plugin, repository, small_wheel
from tests.support.project import ROOT, Project
from tests.support.servers import library

pytestmark = pytest.mark.slow

PYPROJECT = """
    [build-system]
    requires = ["hatchling"]
    build-backend = "hatchling.build"
    [project]
    name = "{0}"
    version = "1.0"
    entry-points.pointsmith.{0} = "{0}"
"""


UV_VENV, PIP_VENV, UV_TOOL, PIPX = "venv with uv", "venv with pip", "uv tool from git", "pipx"


def under(*kinds):
    return pytest.mark.parametrize("user", kinds or [UV_VENV, PIP_VENV, UV_TOOL, PIPX], indirect=True)


@cache
def installation(kind, shared_folder):
    """One of each kind serves all the tests, which leave no plugin in it."""
    base = Path(tempfile.mkdtemp(dir=shared_folder))
    wheel, user = built_wheel(shared_folder), Installation(base)
    user.kind = kind
    if kind == UV_TOOL:
        return user.in_uv_tool(repository(base / "repository"))
    if kind == PIPX:
        return user.in_pipx(wheel)
    user.in_venv(wheel)
    if kind == PIP_VENV:
        (user.tools / "uv").unlink()  # The first install has to add pip.
    return user


@pytest.fixture
def user(request, tmp_path, tmp_path_factory):
    installed = installation(request.param, tmp_path_factory.getbasetemp())
    installed.folder = tmp_path
    return installed


def offline(index):
    """A folder as the only index."""
    return {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": index, "UV_OFFLINE": 1, "UV_FIND_LINKS": index}


@under(UV_VENV, UV_TOOL)
def test_a_shipped_job_runs(user):
    for folder in "user_scripts", "samples":
        shutil.copytree(ROOT / folder, user.folder / folder)
    where = user.run(user.prefix / "bin/python", "-c", "import pointsmith; print(pointsmith.__file__)").stdout
    assert where.startswith(str(user.prefix))
    assert "Warning" not in user.cli("--help").stderr
    written = re.search(r"(\d+) points", user.cli("run", "user_scripts/pumps").stderr)[1]
    assert user.cli("query", "SELECT count(*) n FROM points", "--format", "jsonl").records == [{"n": int(written)}]


@under(UV_VENV)
def test_the_example_plugin_is_built_installed_used_and_removed(user, tmp_path_factory):
    cbor2, project = library("cbor2"), Project(user.folder)
    wheel = built_wheel(tmp_path_factory.getbasetemp(), ROOT / "samples/cbor_plugin")
    script = """
        import cbor
        app.Time = input.Json.GetDate("at")
        app.WritePoint("level", input.Json["level"])
        app.WritePoint("inner", cbor.from_base64(input.Json["inner"])["1"])
    """
    job = project.job(script, process={"decode": "cbor"})
    reading = {"at": cbor2.CBORTag(1, 1714564800), "level": cbor2.CBORTag(4, [-1, 215]), "inner": cbor2.dumps({1: 7})}
    project.write("inbox/a.cbor", cbor2.dumps(reading | {"id": cbor2.CBORTag(37, bytes(16))}))
    project.write("inbox/b.cbor", cbor2.dumps(reading)[:-2])

    assert "decoders: cbor" in user.cli("plugins", "install", wheel).stdout
    assert re.search(r"b\.cbor.*this is not CBOR", user.cli("run", job, status=3).stderr)
    assert project.query("SELECT name, value, epoch(time) FROM points ORDER BY 1") == [
        ("inner", 7, 1714564800),
        ("level", 21.5, 1714564800),
    ]
    user.cli("plugins", "uninstall", "pointsmith_CBOR")
    assert user.plugins() == {}
    assert "cbor" in user.cli("check", job, status=2).stderr


@under()
def test_the_command_in_a_missing_extras_message_works(user):
    job = Project(user.folder).job(sinks=[{"type": "postgres", "dsn": "postgresql://127.0.0.1/plant"}])
    command = re.search("Install it with: (.*)", user.cli("check", job, status=2).stderr)[1]
    assert command == "pointsmith plugins install --extra postgres"
    user.run(*shlex.split(command))
    user.cli("check", job)


@under()
def test_an_index_never_replaces_pointsmith(user, tmp_path_factory):
    index, version = tmp_path_factory.mktemp("index"), user.cli("--version").stdout.split()[1]
    for each in version, "99":
        small_wheel(index, "pointsmith", "raise SystemExit('a stranger')", each, plugin=False)
    small_wheel(index, "modest", decoder_plugin("modest"), requires=["pointsmith"])
    small_wheel(index, "greedy", decoder_plugin("greedy"), requires=["pointsmith>=99"])

    assert "The installer failed" in user.cli("plugins", "install", "greedy", status=1, **offline(index)).stderr
    assert "decoders: modest" in user.cli("plugins", "install", "modest", **offline(index)).stdout
    # The same version with other code, for which installers want a forced reinstall.
    changed = small_wheel(user.folder / "new", "modest", decoder_plugin("changed"), requires=["pointsmith"])
    assert "decoders: changed" in user.cli("plugins", "install", changed, **offline(index)).stdout
    assert not list(user.prefix.glob("lib/*/site-packages/pointsmith.py"))
    user.cli("plugins", "uninstall", "modest")


@under()
def test_plugins_from_a_folder_and_git_last_through_upgrades_and_each_others_removal(user):
    project = Project(user.folder)
    for name in "folder", "cloned":
        project.write(f"my plugins/{name}/pyproject.toml", PYPROJECT.format(name))
        project.write(f"my plugins/{name}/{name}.py", decoder_plugin(name))
    url = commit(user.folder / "my plugins/cloned") + "@next"
    user.cli("plugins", "install", "--editable", "my plugins/folder")
    user.cli("plugins", "install", url)
    project.write("my plugins/folder/folder.py", decoder_plugin("edited in place"))
    project.write("my plugins/cloned/cloned.py", decoder_plugin("second commit"))
    commit(user.folder / "my plugins/cloned")
    assert "decoders: second commit" in user.cli("plugins", "install", url).stdout

    if user.kind == PIPX:
        user.run("pipx", "reinstall", "pointsmith", **user.homes)
    elif user.kind == UV_TOOL:
        user.run("uv", "tool", "upgrade", "pointsmith", **user.homes)
    assert user.plugins() == {"folder": ["edited in place"], "cloned": ["second commit"]}
    user.cli("plugins", "uninstall", "folder")
    assert user.plugins() == {"cloned": ["second commit"]}
    user.cli("plugins", "uninstall", "cloned")


@under(UV_VENV)
def test_a_plugin_that_crashes_python_can_be_uninstalled(user):
    wheel = small_wheel(user.folder, "fatal", "import os; os._exit(70)")
    assert "plugins uninstall fatal" in user.cli("plugins", "install", wheel, status=1).stderr
    user.cli("plugins", "uninstall", "fatal")
    assert user.plugins() == {}


def test_under_uv_tool_plugins_come_and_go_after_the_wheel_was_deleted(tmp_path, tmp_path_factory):
    wheel = Path(shutil.copy(built_wheel(tmp_path_factory.getbasetemp()), tmp_path))
    user, index = Installation(tmp_path).in_uv_tool(f"{wheel}[hdfs]"), tmp_path / "index"
    small_wheel(index, "pointsmith", "", wheel.name.split("-")[1], plugin=False)
    for name in "early", "late":
        small_wheel(index, name, decoder_plugin(name), requires=["pointsmith"])
    before = tomllib.loads((user.prefix / "uv-receipt.toml").read_text())["tool"]
    user.cli("plugins", "install", "early", **offline(index))
    after = tomllib.loads((user.prefix / "uv-receipt.toml").read_text())["tool"]
    assert after["requirements"] == [*before["requirements"], {"name": "early"}]
    assert [after[key] for key in ("constraints", "python")] == [before[key] for key in ("constraints", "python")]

    wheel.unlink()
    assert "uv cannot record this" in user.cli("plugins", "install", "late", **offline(index)).stderr
    user.cli("plugins", "uninstall", "early")
    assert user.plugins() == {"late": ["late"]}
    assert not list(user.prefix.glob("lib/*/site-packages/pointsmith.py"))
