"""What `plugins install` and `plugins new` make of their arguments. tests/test_installation.py runs the installers."""

import re
import sys

import pytest

from pointsmith import JobError
from pointsmith.kit.extras import require
from pointsmith.registry.installing.packages import Package, extra_packages, package


@pytest.mark.parametrize(
    ("text", "requirement", "name", "direct"),
    [
        ("Acme_Tools", "Acme_Tools", "acme-tools", False),
        ("acme[fast] >= 2", "acme[fast]>=2", "acme", False),
        ("git+https://example.org/acme.git@v2", "git+https://example.org/acme.git@v2", None, True),
        ("https://example.org/plant/acme", "git+https://example.org/plant/acme", None, True),
        ("git@example.org:plant/acme.git", "git+ssh://git@example.org/plant/acme.git", None, True),
        ("acme @ git+https://example.org/a.git", "acme @ git+https://example.org/a.git", "acme", True),
        ("https://example.org/a_b-1-py3-none-any.whl", "https://example.org/a_b-1-py3-none-any.whl", "a-b", True),
    ],
)
def test_names_and_addresses(project, text, requirement, name, direct):
    assert package(text) == Package(requirement, name, direct)


def test_a_git_url_replaces_what_came_from_another_reference_of_it(project):
    new = package("git+https://example.org/acme.git@v2")
    assert new.replaces("acme", "acme @ git+https://user@example.org/acme@v1")
    assert not new.replaces("other", "other @ git+https://example.org/other.git@v2")
    assert not new.replaces("inner", "inner @ git+https://example.org/acme.git@v2#subdirectory=inner")


def test_a_bare_word_is_a_folder_only_if_that_is_a_project(project):
    project.write("acme/notes.txt", "")
    assert package("acme") == Package("acme", "acme")
    project.write("acme/pyproject.toml", '[project]\nname = "Acme_Tools"')
    assert package("acme[fast]") == Package(f"{project.folder}/acme[fast]", "acme-tools", direct=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give a plugin's name"),
        (["./missing"], "There is no file or folder ./missing"),
        (["missing-1.0-py3-none-any.whl"], "There is no file or folder"),
        (["."], "it has no pyproject.toml"),
        (["--", "--no-deps"], "is not a package's name"),
        (["two words"], "is not a package's name"),
        (["-e", "acme"], "--editable needs a folder"),
        (["pointsmith[postgres]"], "plugins install --extra NAME"),
        (["Pointsmith>=2"], "never replaces"),
        (["--extra", "postgre"], "Did you mean 'postgres'?"),
    ],
)
def test_wrong_usage_starts_no_installer(project, monkeypatch, arguments, message):
    monkeypatch.delattr("subprocess.run")
    assert message in project.cli("plugins", "install", *arguments, status=2).stderr


def test_an_extra_stands_for_its_libraries_and_never_for_pointsmith():
    assert [each.name for each in extra_packages("postgres")] == ["psycopg"]
    assert {"psycopg", "deltalake", "paramiko"} <= {each.name for each in extra_packages("all")}


def test_a_missing_extras_command_names_this_python_where_pointsmith_is_not_on_path(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(JobError, match=re.escape(f"{sys.executable} -m pointsmith plugins install --extra delta")):
        require("no_such_library", "delta")


@pytest.mark.parametrize("name", ["my plugin", "1st", "acme-", "pointsmith", "rich", "kafka", "pointsmith-json", "for"])
def test_new_refuses_a_name_that_would_not_work(project, name):
    assert repr(name) in project.cli("plugins", "new", name, status=2).stderr
    assert not list(project.folder.iterdir())


def test_new_names_the_parts_after_the_plugin_and_never_overwrites(project):
    files = project.cli("plugins", "new", "sub/pointsmith-Acme-Line").stdout.split()
    hooks = project.folder / "sub/pointsmith-Acme-Line/src/pointsmith_acme_line/__init__.py"
    assert '{"acme_line": "pointsmith_acme_line.sink:AcmeLineSink"}' in hooks.read_text()
    assert str(hooks.relative_to(project.folder)) in files
    hooks.write_text("mine")
    assert "exists" in project.cli("plugins", "new", "sub/pointsmith-Acme-Line", status=2).stderr
    assert hooks.read_text() == "mine"
