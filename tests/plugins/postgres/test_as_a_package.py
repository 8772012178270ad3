"""The sink stands on the public API alone, so a third party could have written it."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.project import ROOT

PROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "acme-warehouse"
version = "1.0"

[project.entry-points.pointsmith]
warehouse = "acme_warehouse"

[tool.pytest.ini_options]
markers = ["slow"]
"""
RENAMED = {
    "pointsmith_plugins.postgres": "acme_warehouse",
    '{"postgres": "': '{"warehouse": "',
    '"type": "postgres"': '"type": "warehouse"',
    "ROOT = ": f"ROOT = Path({str(ROOT)!r})  # ",
}
NO_BUILT_IN = '\nimport sys\n\nsys.modules["pointsmith_plugins.postgres.sink"] = None\n'


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_folder_installs_under_another_name_and_passes_its_tests(tmp_path):
    package, site = tmp_path / "package", tmp_path / "site"
    ignored = shutil.ignore_patterns("__pycache__", os.path.basename(__file__))
    shutil.copytree(ROOT / "plugins/pointsmith_plugins/postgres", package / "acme_warehouse", ignore=ignored)
    for folder in "tests/support", "tests/plugins/postgres":
        shutil.copytree(ROOT / folder, package / folder, ignore=ignored)
    (package / "tests/__init__.py").touch()
    (package / "tests/conftest.py").write_text((ROOT / "tests/conftest.py").read_text())
    (package / "pyproject.toml").write_text(PROJECT)
    for path in package.rglob("*.py"):
        text = path.read_text()
        for old, new in RENAMED.items():
            text = text.replace(old, new)
        path.write_text(text + NO_BUILT_IN * (path.name == "conftest.py"))

    def python(*arguments):
        options = {"cwd": package, "env": os.environ | {"PYTHONPATH": str(site)}, "capture_output": True, "text": True}
        done = subprocess.run([sys.executable, "-m", *arguments], **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    python("uv", "pip", "install", "--python", sys.executable, "--offline", "--no-build-isolation", "-t", site, ".")
    shutil.rmtree(package / "acme_warehouse")
    assert "acme-warehouse" in python("pointsmith", "plugins", "list")
    assert " passed" in python("pytest", "-q", "-m", "not slow", "tests/plugins/postgres")
