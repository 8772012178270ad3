"""What editors and the manual say of the API is what runs."""

import re
import subprocess
import sys

import pytest

from pointsmith import script as declared
from pointsmith.scripting.app import App
from pointsmith.scripting.input import Input
from pointsmith.scripting.lookups import Lookup
from pointsmith.scripting.processor import ScriptSettings
from pointsmith.scripting.sandbox.rules import STANDARD_MODULES
from tests.support.project import ROOT

PAGES = "".join(page.read_text() for page in sorted((ROOT / "docs/reference").rglob("script*.md")))
CLASSES = [App, Input, declared.JObject, declared.JArray, declared.JProperty, declared.JValue]


def members(kind):
    return [name for name in dir(kind) if not name.startswith("_")]


def test_the_manual_has_every_name():
    prose = re.sub(r"```.*?```", "", PAGES, flags=re.DOTALL)
    documented = set(re.findall(r"`(?:\w+\.)?(\w+)[`(]", prose))
    names = {name for kind in CLASSES for name in members(kind)}
    names |= {*declared.__all__, *declared.Quality.__members__, *STANDARD_MODULES}
    assert (names | Lookup.model_fields.keys() | ScriptSettings.model_fields.keys()) - documented == set()


@pytest.mark.parametrize("example", re.findall(r"```python\n(.*?)```", PAGES, re.DOTALL))
def test_the_manuals_examples_give_points(script, example):
    message = {"device": "d", "ts": 1700000000, "temp_f": 50, "motor": {"temp": 1, "amps": [6]}, "flow": {"in": 1}}
    assert script(example).points(message)


def test_scripts_get_exactly_the_declared_objects(script):
    job = script(f"for value in {', '.join(declared.__all__)}: app.State[str(len(app.State))] = value").feed()
    for name, value in zip(declared.__all__, job.output.state.values(), strict=True):
        assert value is getattr(declared, name) or type(value) is type(getattr(declared, name)) in (App, Input)


@pytest.mark.slow
def test_a_type_checker_knows_every_member_and_catches_wrong_calls(tmp_path):
    wrong = [
        "app.WritePiont('a', 1)",
        "app.WritePoint('a')",
        "app.Entity = []",
        "DateFromEpoch(1, 'sec')",
        "input.Topic + 1",
    ]
    right = [f"{name}.{member}" for name, kind in (("app", App), ("input", Input)) for member in members(kind)]
    right += ["app.Time = 1700000000", "app.WritePoint('a', input.Json['a'] * 2, Quality.Bad, tags={'n': 1})"]
    (tmp_path / "mine.py").write_text("\n".join(["from pointsmith.script import *", *wrong, *right]))
    for source in "pumps", "meters":
        (tmp_path / f"{source}.py").write_text((ROOT / "user_scripts" / source / "parser.py").read_text())
    (tmp_path / "counters.py").write_text((ROOT / "user_scripts/lib/counters.py").read_text())
    report = subprocess.run([sys.executable, "-m", "mypy", "."], cwd=tmp_path, capture_output=True, text=True).stdout
    faulted = set(re.findall(r"^(\w+)\.py:(\d+): error", report, re.MULTILINE))
    assert faulted == {("mine", str(line)) for line in range(2, 2 + len(wrong))}, report
