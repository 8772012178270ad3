"""Pointsmith as users install it, outside the checkout, and small plugins to install beside it."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from functools import cache
from pathlib import Path

from tests.support.project import ROOT, Result
from tests.support.servers import program, unavailable

PYTHON = str(Path(sys.executable).resolve())


def tool(name):
    path = Path(sys.executable).with_name(name)
    return path if path.exists() else unavailable(f"{name} is not installed: it comes with the dev extra")


@cache
def built_wheel(base, source=ROOT):
    """Built once for all tests, under pytest's base folder."""
    folder = base / f"dist-{source.name}"
    subprocess.run([tool("uv"), "build", "--quiet", "--wheel", "--python", PYTHON, "-o", folder, source], check=True)
    return next(folder.glob("*.whl"))


def commit(folder):
    """Commits all that is in the folder, and returns its git URL."""
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    for arguments in ["init", "-q", "-b", "next"], ["add", "."], [*identity, "commit", "-qm", "Change"]:
        subprocess.run([program("git"), *arguments], cwd=folder, check=True)
    return f"git+{folder.as_uri()}"


def repository(folder):
    """A git URL of the checkout as it is now, committed or not."""
    for name in "host", "plugins":
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md":
        shutil.copy(ROOT / name, folder)
    return commit(folder)


def decoder_plugin(decoder):
    return (
        "from pointsmith import hookimpl\n"
        f"@hookimpl\ndef pointsmith_decoders():\n    return {{{decoder!r}: 'json:loads'}}\n"
    )


def distribution_files(name, code, version="1.0", requires=(), plugin=True):
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    files = {
        f"{module}.py": code,
        f"{info}/METADATA": "\n".join(metadata + [f"Requires-Dist: {each}" for each in requires]) + "\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[pointsmith]\n{module} = {module}\n" if plugin else "",
    }
    return files | {f"{info}/RECORD": "".join(f"{file},,\n" for file in [*files, f"{info}/RECORD"])}


def small_wheel(folder, name, code, version="1.0", **options):
    folder.mkdir(exist_ok=True)
    path = folder / f"{name.replace('-', '_')}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for file, text in distribution_files(name, code, version, **options).items():
            wheel.writestr(file, text)
    return path


class Installation:
    """A user's shell, in an empty folder. Of the checkout's environment it has only uv and pipx."""

    def __init__(self, base):
        self.folder, self.tools, self.bin = base / "work", base / "tools", base / "bin"
        for folder in self.folder, self.tools:
            folder.mkdir()
        for name in "uv", "pipx":
            (self.tools / name).symlink_to(tool(name))
        (self.tools / "git").symlink_to(program("git"))
        ours = ("PYTHON", "PYTEST_", "POINTSMITH_", "VIRTUAL_ENV")
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        self.environment |= {"XDG_CONFIG_HOME": str(base / "config"), "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        # Only for the test's own calls of uv and pipx: Pointsmith has to find these folders by itself.
        self.homes = {
            "UV_TOOL_DIR": base / "uv",
            "UV_TOOL_BIN_DIR": self.bin,
            "PIPX_HOME": base / "pipx",
            "PIPX_BIN_DIR": self.bin,
            "PIPX_MAN_DIR": base / "man",
        }

    def in_venv(self, source):
        """A venv with no pip."""
        self.prefix = self.folder.with_name("venv")
        self.bin = self.prefix / "bin"
        self.run(PYTHON, "-m", "venv", "--without-pip", self.prefix)
        self.run("uv", "pip", "install", "--python", self.prefix, "-c", ROOT / "requirements.lock", source)
        return self

    def in_uv_tool(self, source):
        self.prefix = self.homes["UV_TOOL_DIR"] / "pointsmith"
        self.run("uv", "tool", "install", "--python", PYTHON, "-c", ROOT / "requirements.lock", source, **self.homes)
        return self

    def in_pipx(self, source):
        self.prefix = self.homes["PIPX_HOME"] / "venvs/pointsmith"
        self.run("pipx", "install", "--python", PYTHON, source, **self.homes)
        return self

    def run(self, *command, status=0, **variables):
        path = {"PATH": os.pathsep.join([str(self.bin), str(self.tools), os.defpath])}
        environment = self.environment | path | {name: str(value) for name, value in variables.items()}
        done = subprocess.run(list(map(str, command)), cwd=self.folder, env=environment, capture_output=True, text=True)
        assert done.returncode == status, f"{command}: exit status {done.returncode}\n{done.stdout}{done.stderr}"
        return Result(done.returncode, done.stdout, done.stderr)

    def cli(self, *arguments, **options):
        return self.run("pointsmith", *arguments, **options)

    def plugins(self):
        """The decoders of each plugin that is not built in."""
        listed = json.loads(self.cli("plugins", "list", "--json").stdout)
        assert listed[0]["name"] == "pointsmith"
        return {entry["name"]: entry["adds"].get("decoders") for entry in listed[1:]}
