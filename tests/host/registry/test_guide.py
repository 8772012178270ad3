"""docs/plugins.md covers the whole API, and works word for word."""

import dataclasses
import inspect
import re

import pytest

import pointsmith
from pointsmith.api import hooks
from pointsmith.testing import contracts
from tests.host.registry.environments import Installation, built_wheel
from tests.support.project import ROOT

GUIDE = (ROOT / "docs/plugins.md").read_text()
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.S | re.M)


def undocumented(names, text=GUIDE):
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", BLOCK.sub("", text)))))
    return sorted(set(names) - words)


def test_every_hook_and_public_name_is_documented():
    assert not undocumented(name for name in vars(hooks) if name.startswith("pointsmith_"))
    assert not undocumented([*pointsmith.__all__, *contracts.__all__])


@pytest.mark.parametrize(
    ("heading", "classes"),
    [
        ("Sources", ["Source", "Batch", "Run", "Progress"]),
        ("Processors", ["Processor", "Message"]),
        ("Transforms", ["Transform", "Step"]),
        ("Sinks", ["Sink", "Refusal"]),
        ("Importers", ["Importer", "Imported"]),
    ],
)
def test_every_member_of_an_interface_is_documented_in_its_section(heading, classes):
    section = GUIDE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    for each in (getattr(pointsmith, name) for name in classes):
        own = inspect.get_annotations(each) if dataclasses.is_dataclass(each) else vars(each)
        assert not undocumented({name for name in own if name[0] != "_"} - {"settings_model"}, section), each


@pytest.mark.slow
def test_the_guide_works_in_an_empty_folder_from_an_installed_wheel(tmp_path, tmp_path_factory):
    """A block that starts with a path is that file. A text block has lines of the output before it."""
    user = Installation(tmp_path).in_venv(built_wheel(tmp_path_factory.getbasetemp()))
    outputs = []
    for language, text in BLOCK.findall(GUIDE):
        if language == "sh":
            done = user.run("sh", "-ec", text)
            outputs.append(done.stdout + done.stderr)
        elif language == "text":
            for line in text.splitlines():
                assert line in outputs[-1]
        else:
            path, at_the_end = re.match(r"# ([^\s,]+)(, at the end)?\n", text).groups()
            (user.folder / path).parent.mkdir(exist_ok=True)
            with open(user.folder / path, "a" if at_the_end else "w") as file:
                file.write(text)
    assert re.search(r"\b[12]\d passed", outputs[0])
    assert user.plugins() == {}
