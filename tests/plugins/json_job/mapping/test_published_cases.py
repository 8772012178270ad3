"""The worked examples of Axibase's documentation, through the command line."""

import json
import re
from pathlib import Path

import pytest

from tests.support.mapping import commands_of, fields, run_mapping

RUN_FACTS = ("now", "host", "item", "item_lists")


def json_cases(shared):
    folders = sorted((shared / "cases/mapping").iterdir())
    return [folder for folder in folders if not (folder / "input.txt").exists()]


def load(folder: Path):
    rules = json.loads((folder / "settings.json").read_text())
    facts = {name: rules.pop(name) for name in RUN_FACTS if name in rules}
    return rules, facts, next(folder.glob("input.*")), fields((folder / "expected.txt").read_text())


def test_every_json_case_gives_its_commands(shared):
    cases = json_cases(shared)
    assert len(cases) > 30
    for folder in cases:
        rules, facts, file, expected = load(folder)
        text = file.read_text()
        data = [json.loads(line) for line in text.splitlines()] if file.suffix == ".jsonl" else json.loads(text)
        origin = f"http://{facts.pop('host', 'localhost')}/status"
        assert fields(commands_of(run_mapping(data, rules, origin=origin, **facts))) == expected, folder.name


@pytest.mark.slow
def test_every_json_case_gives_its_commands_on_the_command_line(shared, project):
    for folder in json_cases(shared):
        rules, facts, file, expected = load(folder)
        # A file has no host; the test above gives one.
        rules = json.loads(re.sub(r"\$\{HOST\}", facts.get("host", ""), json.dumps(rules)))
        process = {"type": "mapping", "mappings": [rules], "item_lists": facts.get("item_lists", {})}
        options = ["--now", facts.get("now", "2020-01-01T00:00:00Z"), "--param", f"item={facts.get('item', '')}"]
        result = project.cli("try", project.job(process=process), file, "--format", "commands", *options)
        assert fields(result.stdout) == expected, folder.name
