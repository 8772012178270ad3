"""Drives Pointsmith as a user does: files in a folder, and the command line."""

import json
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

from typer.testing import CliRunner

ROOT = Path(__file__).parents[2]


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def records(self):
        """Standard output, read as JSON Lines."""
        return [json.loads(line) for line in self.stdout.split("\n") if line]


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.store = folder / "pointsmith.duckdb"
        self._processes = []

    def write(self, name, content):
        """Writes bytes, dedented text, or anything else as JSON (which a job file may be)."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, bytes):
            content = (textwrap.dedent(content) if isinstance(content, str) else json.dumps(content, indent=1)).encode()
        path.write_bytes(content)
        return path

    def write_lines(self, name, messages):
        return self.write(name, "".join(json.dumps(message) + "\n" for message in messages))

    def job(self, script="app.ProcessJson()", *, name="job", **settings):
        """Writes NAME/job.yaml and returns its folder. By default it runs `script` on inbox/*, beside that folder."""
        defaults = {"source": {"type": "file", "path": "../inbox/*"}, "process": {"script": "parser.py"}}
        self.write(f"{name}/parser.py", script)
        return self.write(f"{name}/job.yaml", defaults | settings).parent

    def cli(self, *arguments, status=0, stdin=None):
        """Runs a command in this process, and checks its exit status unless that is None."""
        from pointsmith.cli.main import build_app

        result = CliRunner().invoke(build_app(), list(map(str, arguments)), input=stdin, catch_exceptions=False)
        assert status is None or result.exit_code == status, f"exit status {result.exit_code}\n{result.stderr}"
        return Result(result.exit_code, result.stdout, result.stderr)

    def spawn(self, *arguments, **options):
        """Starts a command in a process of its own, for signals and listeners. It is killed when the test ends."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        command = [sys.executable, "-m", "pointsmith", *map(str, arguments)]
        self._processes.append(subprocess.Popen(command, cwd=self.folder, **options))
        return self._processes[-1]

    def query(self, sql):
        """The store's answer, as a list of tuples. It works beside a run."""
        from pointsmith.store.database import Store

        return Store(self.store).query(sql)[1]

    def stop_processes(self):
        for process in self._processes:
            with process:
                process.kill()
