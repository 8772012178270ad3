import textwrap

import pytest

from pointsmith import JobError
from pointsmith_plugins.tables.importer import ActionImporter

ACTION = """\
- do: json
  origin: {type: task, file: dépôt.json}
  cols:
  - {name: id, from: data, data: id, type: int}
"""


@pytest.fixture
def convert(tmp_path):
    def convert(content, **options):
        file = tmp_path / "actions.yaml"
        file.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return ActionImporter().convert(file, {"table": "depots"} | options)

    return convert


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_action_becomes_a_job_that_reads_the_tasks_folder(convert, tmp_path, encoding):
    (imported,) = convert(ACTION.replace("\n", "\r\n").encode(encoding))
    assert imported.name == "depots"
    assert imported.job["source"]["path"] == str(tmp_path / "dépôt.json")
    assert imported.job["source"]["delete"] == "always"
    assert imported.job["process"]["tables"] == [
        {"table": "depots", "cols": [{"name": "id", "from": "data", "data": "id", "type": "int"}]}
    ]


def test_each_json_action_is_a_job_and_the_rest_is_noted(convert):
    second = ACTION.replace("type: task", "type: fs, dir: /srv/in, file_is_index: true") + "  post_action: x\n"
    first, second = convert("- do: restapi\n" + ACTION + second)
    assert (first.name, second.name) == ("depots_2", "depots_3")
    assert (second.job["source"]["path"], second.job["source"]["file_is_index"]) == ("/srv/in/dépôt.json", True)
    assert "do: restapi" in first.notes[-1]
    assert "post_action" in second.notes[-1]


@pytest.mark.parametrize("content", [b"", b"<jobs><job a='1: ['/></jobs>", b"\xff\x00", b"a: [", b"- 1"])
def test_other_formats_are_left_to_other_importers(convert, content):
    assert convert(content) == []


def test_the_table_must_be_named(convert):
    with pytest.raises(JobError, match="--table"):
        convert(ACTION, table="")


@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [
        ("type: task", "type: fs", "action 1: an origin of type fs needs `dir`"),
        ("type: task", "type: ftp", "task or fs"),
        ("type: task", "type: task, is_index: true", "not 'is_index'"),
        ("origin", "source", "needs `origin`"),
        ("cols", "columns", "needs `cols`"),
        ("type: int", "type: sql", r"cols\[0\]: the types sql and raw need from: const"),
        ("type: int}", "type: int", "line 5, is not valid YAML"),
        ("do: json", "do: JSON", "no `do: json` action to convert, only 'JSON'"),
    ],
)
def test_a_wrong_action_is_refused_with_advice(convert, old, new, advice):
    with pytest.raises(JobError, match=advice):
        convert(ACTION.replace(old, new))
