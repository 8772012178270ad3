import json
import random
from textwrap import indent

import pytest

from pointsmith import Batch, JobError
from pointsmith.reading.framing import Framing
from pointsmith.reading.settings_file import Document
from pointsmith.scripting.tokens.paths import compiled
from pointsmith_plugins.json_job.mapping.json_path import PathTemplate
from pointsmith_plugins.playground.model import snippets
from pointsmith_plugins.playground.model.messages import Messages
from pointsmith_plugins.playground.model.outline import indented, outline
from pointsmith_plugins.playground.model.tables import TableProposal

KEYS = ["a", "", "pm2.5", "a/b~c", "q\"uo'te", "back\\slash", "😀", "x y", "{", "]", ":", "0"]


def random_value(chance, depth=0):
    kind = chance.randrange(7 if depth < 4 else 5)
    if kind == 5:
        return [random_value(chance, depth + 1) for _ in range(chance.randrange(4))]
    if kind == 6:
        return {key: random_value(chance, depth + 1) for key in chance.sample(KEYS, chance.randrange(4))}
    return [None, True, -1.5e-7, 2**70, chance.choice(KEYS)][kind]


def test_indenting_keeps_the_value_and_the_outline_finds_each_part():
    chance = random.Random(1)
    for _ in range(300):
        data = [random_value(chance)]
        text = indented(json.dumps(data, ensure_ascii=chance.random() < 0.5))
        assert json.loads(text) == data
        root = outline(text)
        waiting = [(root, data)]
        for value, wanted in waiting:
            assert json.loads(text[value.start : value.end].removeprefix(f"{value.key}: ")) == wanted
            assert root.nearest(value.pointer) is value
            assert eval(snippets.access_expression(value.steps).replace("input.Json", "data")) == wanted
            waiting += [(child, wanted[child.steps[-1]]) for child in value.children]


def test_indenting_respells_nothing():
    assert indented('{"a":1.50,"a":[1E3,"\\u00e9"]}') == '{\n  "a": 1.50,\n  "a": [1E3, "\\u00e9"]\n}\n'
    assert indented('{"a":') == '{"a":'
    assert outline("[" * 900 + "]" * 900) is None


@pytest.mark.parametrize("key", KEYS)
def test_a_json_path_reaches_its_key_in_a_mapping_and_in_a_script(key, tmp_path):
    path = snippets.json_path(("top", key))
    in_job_file = Document.read(tmp_path / "job.yaml", f"path: {snippets.yaml_path(path)}").values["path"]
    assert PathTemplate(in_job_file, ()).path.fixed_keys() == ("top", key)
    assert [steps for steps, _ in compiled(path).find({"top": dict.fromkeys(KEYS, 1)}).matches] == [("top", key)]


def test_a_key_cannot_become_a_reference_to_the_environment():
    with pytest.raises(JobError, match="placeholder"):
        snippets.yaml_path(snippets.json_path(("${ENV.HOME}",)))


@pytest.mark.parametrize(
    ("script", "inherits", "result"),
    [
        ("x = 1\napp.ProcessJson()", False, 'x = 1\napp.ExcludePaths = ["/n"]\napp.ProcessJson()'),
        ("app.ProcessJson()", True, 'app.ExcludePaths = [*app.ExcludePaths, "/n"]\napp.ProcessJson()'),
        ("app.ExcludePaths = []  # none", False, 'app.ExcludePaths = ["/n"]  # none'),
        ('app.ExcludePaths = [\n  "/é",\n]', False, 'app.ExcludePaths = [\n  "/é", "/n",\n]'),
        ('app.ExcludePaths = ["/n"]', False, 'app.ExcludePaths = ["/n"]'),
        ("app.ExcludePaths = A\n", False, 'app.ExcludePaths = A\napp.ExcludePaths = [*app.ExcludePaths, "/n"]\n'),
        ("if x:\n  app.ProcessJson()", False, 'app.ExcludePaths = ["/n"]\nif x:\n  app.ProcessJson()'),
    ],
)
def test_an_exclusion_joins_the_others_before_the_walk(script, inherits, result):
    assert snippets.with_exclusion(script, "/n", inherits=inherits) == result


@pytest.mark.parametrize(
    "job",
    [
        "process:\n  type: tables  # kept\n  tables:\n    - table: a\n      infer: true\n\n# kept\nname: x\n",
        "name: x\nprocess:\n- tables:  # kept\n  - {table: a, infer: true}\n  type: tables",
        "name: x\nprocess:\n  type: tables  # kept\n  tables:\n    - {table: a, infer: true}",
        '{"name": "x", "process": {"type": "tables", "tables": [{"table": "a", "infer": true}]}}  # kept',
    ],
)
def test_a_schema_and_a_table_are_added_to_a_job_file_in_any_style(job, tmp_path):
    offer = TableProposal.of([{"lines": [{"n": 1}]}], ("lines",), "x")
    text = snippets.with_schema(offer.added_to(job), "schema.json")
    values = Document.read(tmp_path / "job.yaml", text).values
    block = values["process"][0] if isinstance(values["process"], list) else values["process"]
    assert (values["name"], block["schema"], block["type"]) == ("x", "schema.json", "tables")
    assert sorted(table["table"] for table in block["tables"]) == ["a", "x_lines"]
    assert text.count("# kept") == job.count("# kept")


@pytest.mark.parametrize(
    ("message", "steps", "choice"),
    [
        ({"id": 1, "a": [{"b": [{"c": 2}]}]}, ("a", 0, "b"), "a[].b[]"),
        ([{"id": 1, "a": [1.5]}], (0, "a"), "a[]"),
        ([{"id": 1}], (), "@"),
    ],
)
def test_the_offered_table_is_the_one_that_crawl_writes(project, message, steps, choice):
    project.cli("crawl", project.write("shop.json", message), "--table", choice, "--out", "job")
    offer = TableProposal.of([message], steps, "shop")
    assert indent(offer.entry, "    ") in (project.folder / "job/job.yaml").read_text()


def test_an_empty_array_offers_no_table():
    with pytest.raises(JobError, match="empty"):
        TableProposal.of([{"a": []}], ("a",), "x")


def test_an_opened_message_keeps_its_bytes_until_edited_and_its_arrival_after():
    arrived = Batch(payloads=[b'{"a":"\xe9"}{}'], origin="broker", topic="t", keys=[b"k"], times=[5])
    opened = Messages.of([arrived])
    assert [each.batch.payloads for each in opened.split(Framing())] == [arrived.payloads]
    [edited] = Messages('{"a": 2}', "u", opened.loaded).split(Framing())
    assert (edited.batch.payloads, edited.batch.topic, edited.batch.keys) == ([b'{"a": 2}'], "u", [b"k"])


def test_a_job_with_each_takes_a_whole_document_or_one_element():
    framing = Framing(each="/rows", keep=("/site",))
    whole = Messages('{"site": "n", "rows": [{"a": 1}, {"a": 2}]}').split(framing)
    assert [(each.text, json.loads(each.batch.envelope)) for each in whole] == [
        ('{"a": 1}', {"site": "n"}),
        ('{"a": 2}', {"site": "n"}),
    ]
    assert Messages('{"a": 1}').decoded(framing) == [{"a": 1}]
