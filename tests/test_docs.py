"""The docs are true: their examples run, their links lead somewhere, and they leave nothing out.

host/scripting/test_reference.py does the same for `app` and the script pages, and host/registry/test_guide.py for the
hooks and the plugin guide.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import jsonschema_rs
import pytest
import typer
from ruamel.yaml import YAML

from pointsmith.cli.main import build_app
from pointsmith.jobs.json_schema import job_schema
from pointsmith.jobs.loader import load_job
from pointsmith.registry.loading import HOST, registry
from pointsmith.testing.expectations import read_expected
from tests.support.project import ROOT
from tools.settings_tables import TABLE, find, models, nested, rewritten

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md")), *sorted((ROOT / "plugins").rglob("*.md"))]
PAGES += [ROOT / "CHANGELOG.md"]
PAGES += sorted((ROOT / "samples").glob("*/*.md"))
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def label(value):
    return str(value.relative_to(ROOT)) if isinstance(value, Path) else ""


def blocks(page, language):
    return [text for kind, text in FENCE.findall(page.read_text()) if kind == language]


def prose(page):
    return FENCE.sub("", page.read_text())


def code_words(text):
    return {word for code in re.findall(r"`([^`]+)`", text) for word in re.findall(r"[\w-]+", code)}


def links(page):
    """Each relative link's file and anchor."""
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for target in re.findall(r"\]\(([^)\s]+)\)", text) + re.findall(r'(?:src|href)="([^"]+)"', text):
        if not re.match(r"[a-z]+:", target):
            file, _, anchor = unquote(target).partition("#")
            yield (page.parent / file).resolve() if file else page, anchor


# Examples


def follow(page, folder):
    """Does as a reader would: saves each block that starts with a file's name, and types each shell block.

    A command succeeds unless its comment gives an exit status. A text block has lines that the commands printed.
    """
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("POINTSMITH", "PYTEST"))}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    printed = []
    for kind, text in FENCE.findall(page.read_text()):
        if kind == "sh":
            script = re.sub(
                r"^(.*?) +# exit status (\d)$", r"status=0; \1 || status=$?; [ $status = \2 ]", text, flags=re.M
            )
            done = subprocess.run(
                ["sh", "-e", "-c", script],
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            assert done.returncode == 0, f"{text}\n{done.stdout}"
            printed = [line.rstrip() for line in done.stdout.splitlines()]
        elif kind == "text":
            remaining = iter(printed)
            assert all(line in remaining for line in text.splitlines()), "\n".join([text, *printed])
        elif named := re.match(r"# (\S+\.\w+)\n", text):
            (folder / named[1]).write_text(text)


@pytest.mark.slow
def test_the_tutorial_works_word_for_word_in_an_empty_folder(project):
    follow(DOCS / "tutorial.md", project.folder)
    assert project.cli("test").stderr == "3 passed\n"
    assert project.query("SELECT count(*) FROM rejects") == [(0,)]


@pytest.mark.slow
def test_the_testing_page_works_on_the_shipped_jobs(project):
    for folder in "user_scripts", "samples":
        shutil.copytree(ROOT / folder, project.folder / folder)
    follow(DOCS / "how-to/testing.md", project.folder)
    assert (project.folder / "report.xml").is_file()


@pytest.mark.slow
def test_the_page_on_time_works_word_for_word(project):
    follow(DOCS / "how-to/act-on-time.md", project.folder)
    assert project.query("SELECT count(*) FROM points") == [(2,)]


def test_the_expectation_in_the_manual_can_be_read(project):
    [text] = blocks(DOCS / "how-to/testing.md", "json")
    assert [line["kind"] for line in read_expected(project.write("a", text))] == ["point", "point", "reject"]


def as_job(text):
    """A job file, or some of its top-level settings with the rest added. None for any other YAML."""
    keys = set(YAML(typ="safe").load(text))
    if not keys <= {"source", "process", "transforms", "sinks", *models()["job"].model_fields}:
        return None
    required = {"source": "{type: file, path: inbox}", "process": "{script: parser.py}"}
    return text + "".join(f"{key}: {value}\n" for key, value in required.items() if key not in keys)


JOBS = [
    (page, job)
    for page in PAGES
    if page.name != "plugins.md" and "samples" not in page.parts[-3:-2]
    for text in blocks(page, "yaml")
    if (job := as_job(text))
]


@pytest.fixture(scope="module")
def editor():
    return jsonschema_rs.validator_for(job_schema(warn=pytest.fail))


@pytest.mark.parametrize(("page", "text"), JOBS, ids=label)
def test_each_job_in_the_docs_loads_and_pleases_an_editor(project, monkeypatch, editor, page, text):
    for name in re.findall(r"\$\{ENV\.(\w+)", text):
        monkeypatch.setenv(name, "dummy-value")
    for name in re.findall(r"(?:script|init): ([\w.]+)", text):
        project.write(f"job/{name}", "app.ProcessJson()")
    for name in re.findall(r"schema: (\w+\.json)", text):
        project.write(f"job/{name}", {})
    for name in re.findall(r"(\w+\.csv)", text):
        project.write(f"job/{name}", "serial,gain\nA1,1.5\n")
    text = text.replace("${FILE./run/secrets/mqtt}", "dummy-value")
    assert load_job(project.write("job/job.yaml", text)).blocks
    editor.validate(json.loads(json.dumps(YAML(typ="safe").load(text), default=str)))


def test_the_guides_database_sink_is_the_one_that_is_tested():
    [text] = [text for text in blocks(DOCS / "plugins.md", "python") if "class DocumentSink" in text]
    assert text[text.index("class ") :] in (ROOT / "tests/host/tables/test_table_sink.py").read_text()


def test_the_stores_sql_runs(project):
    message = project.write("inbox/a.json", {"motor": {"temp": 2}})
    project.cli("run", project.job('app.Tags = {"site": "north"}; app.ProcessJson()'), "--input", message)
    [sql] = blocks(DOCS / "reference/store.md", "sql")
    assert [row[1] for row in project.query(sql)] == [2]


# Commands


def commands(command=None, path=()):
    command = command or typer.main.get_command(build_app())
    yield path, command
    for name in command.list_commands(None) if hasattr(command, "list_commands") else ():
        yield from commands(command.get_command(None, name), (*path, name))


def options(command):
    return {
        name for param in command.params if not getattr(param, "hidden", False) for name in param.opts if name[0] == "-"
    }


def test_the_manual_has_every_command_and_option():
    shared, *rest = re.split(r"^## ", prose(DOCS / "reference/commands.md"), flags=re.MULTILINE)
    sections = dict(section.split("\n", 1) for section in rest)
    built_in = {
        name for plugin in registry().plugins if plugin.distribution == HOST for name in plugin.adds.get("commands", ())
    }
    assert set(sections) == built_in
    for path, command in commands():
        if not path or path[0] in built_in:
            text = shared + (sections[path[0]] if path else "")
            assert " ".join(("pointsmith", *path)) in text
            assert options(command) - code_words(text) == set(), path


def test_the_docs_name_no_command_or_option_that_does_not_exist():
    known = dict(commands())
    for page in set(PAGES) - {DOCS / "plugins.md"}:
        typed = [line for text in blocks(page, "sh") for line in text.splitlines()]
        for line in typed + re.findall(r"`([^`\n]+)`", prose(page)):
            if used := re.match(r"(?:\S*/)?pointsmith ([a-z][^|;&>]*)", line):
                words = shlex.split(re.sub(r'"[^"]*("|$)|[][\\]', "", used[1]), comments=True)
                path = tuple(words[:2]) if tuple(words[:2]) in known else (words[0],)
                assert path in known, f"{label(page)}: {line}"
                given = {word.partition("=")[0] for word in words if word.startswith("--")}
                assert given <= options(known[path]) | {"--help", "--debug"}, f"{label(page)}: {line}"


# Settings


@pytest.mark.parametrize("page", [page for page in PAGES if TABLE.search(page.read_text())], ids=label)
def test_the_tables_of_settings_are_up_to_date(page):
    assert page.read_text() == rewritten(page.read_text()), "Run: python tools/settings_tables.py"


def blocks_within(model):
    yield model
    for field in model.model_fields.values():
        for inner in nested(field):
            yield from blocks_within(inner)


def test_every_block_of_settings_has_a_table():
    shown = {find(name) for page in PAGES for name in TABLE.findall(page.read_text())}
    needed = {block for model in models().values() for block in blocks_within(model) if block.model_fields}
    assert {block for block in needed if not any(issubclass(model, block) for model in shown)} == set()


@pytest.mark.parametrize("name", [name for name in models() if "." in name])
def test_every_source_processor_and_sink_has_a_page_with_its_settings(name):
    page = DOCS / "reference" / f"{name.replace('.', '/')}.md"
    assert (name in TABLE.findall(page.read_text())) == bool(find(name).model_fields)
    assert page in {file for file, _ in links(DOCS / "reference/job-file.md")}


# Links


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=label)
def test_links_lead_somewhere(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and file.suffix == ".md" and anchor not in anchors(file))
    ]
    assert broken == []
