import os
import pty

from tests.support.servers import wait_for


def test_an_error_has_no_traceback_without_debug(project):
    assert project.cli("run", "nowhere", status=2).stderr == "Error: There is no job at nowhere.\n"
    assert "Traceback" in project.cli("run", "nowhere", "--debug", status=2).stderr


def test_a_misspelt_command_gets_the_nearest(project):
    assert "Did you mean 'query'" in project.cli("qury", status=2).stderr


def test_help_imports_no_heavy_library(project):
    output, imports = project.spawn("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).communicate()
    imported = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "rejects" in output and "typer" in imported and "Warning" not in imports
    assert not imported & {"pydantic", "pyarrow", "duckdb", "rich", "httpx", "fsspec", "pytest"}


def test_a_reader_that_leaves_early_ends_the_command_quietly(project):
    messages = project.write_lines("a.jsonl", [{"v": 1}] * 20_000)
    process = project.spawn("try", project.job(), messages, "--format", "jsonl")
    process.stdout.readline()
    process.stdout.close()
    assert process.stderr.read() == ""


def test_a_long_run_draws_a_progress_bar_on_a_terminal_only(project):
    script = "import re\nre.match('(a+)+$', 'a' * 19 + 'b')"
    for number in range(60):
        project.write_lines(f"inbox/{number:02}.jsonl", [{}])
    job = project.job(script, batch_size=1)
    screen, terminal = pty.openpty()
    piped = project.spawn("run", job, "--store", "piped.duckdb")
    project.spawn("run", job, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    wait_for(lambda: "━".encode() in os.read(screen, 65536), "the bar")
    assert piped.communicate()[1].splitlines()[1].startswith("job: 60 messages read")
    os.close(screen)
    os.close(terminal)
