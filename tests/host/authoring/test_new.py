import gzip
import json

import pytest

MESSAGE = {"device": "d1", "ts": 1700000000, "v": 1.5}
POINT = {"kind": "point", "entity": "d1", "name": "v", "time": "2023-11-14T22:13:20Z", "value": 1.5}


def expected(project, name):
    [file] = (project.folder / "samples" / name).glob("*.expected.jsonl")
    return [json.loads(line) for line in file.read_text().splitlines()]


def test_a_new_source_passes_its_test_and_runs_on_its_file(project):
    result = project.cli("new", "pumps", "--from", project.write("in [1]/${a}.json", MESSAGE))
    assert "the device is /device" in result.stderr and "the time is /ts" in result.stderr
    assert all((project.folder / line).is_file() for line in result.stdout.splitlines())
    assert expected(project, "pumps") == [POINT | {"quality": 192, "tags": {}}]
    assert json.loads((project.folder / "user_scripts/pumps/schema.json").read_text())["required"] == ["ts", "device"]
    project.cli("test")
    assert project.cli("run", "user_scripts/pumps", "--dry-run", "--format", "jsonl").records == expected(
        project, "pumps"
    )


@pytest.mark.parametrize("taken", ["user_scripts/a", "samples/a"])
def test_nothing_is_overwritten(project, taken):
    mine = project.write(f"{taken}/parser.py", "mine")
    assert "exists already" in project.cli("new", "a", "--from", project.write("m.json", MESSAGE), status=2).stderr
    assert mine.read_text() == "mine" and len(list(project.folder.glob("*/a/*"))) == 1


@pytest.mark.parametrize(
    ("name", "content", "status", "text"),
    [
        ("../a", b"{}", 2, "cannot be a source's name"),
        ("lib", b"{}", 2, "helper modules"),
        ("a", b"", 1, "is empty"),
        ("a", b"time,value\n", 1, "No message can be read"),
        ("a", '{"é": 1}'.encode("latin-1"), 1, "--encoding"),
        ("a", b"[" * 300 + b"]" * 300, 1, "nest"),
    ],
)
def test_a_failure_says_why_and_leaves_nothing(project, name, content, status, text):
    assert text in project.cli("new", name, "--from", project.write("m.json", content), status=status).stderr
    assert [path.name for path in project.folder.iterdir()] == ["m.json"]


def test_a_long_list_gives_a_short_sample_that_keeps_the_odd_one_and_the_envelope(project):
    readings = [{"ts": 1700000000 + n, "v": n} for n in range(200)] + [{"ts": 1700000999, "rare": 1}]
    document = {"head": {"device": "é"}, "data": {"readings": readings}}
    file = project.write("m.json.gz", gzip.compress(json.dumps(document, ensure_ascii=False).encode("latin-1")))
    project.cli("new", "a", "--from", file, "--encoding", "latin-1")
    assert [(line["entity"], line["name"]) for line in expected(project, "a")] == [("é", "v")] * 5 + [("é", "rare")]


def test_a_log_with_a_bad_line_is_read_by_lines_and_expects_the_reject(project):
    line = json.dumps(MESSAGE)
    project.cli("new", "a", "--from", project.write("device.log", f"{line}\n{{oops\n{line}\n{line}\n"))
    assert [line["kind"] for line in expected(project, "a")] == ["point", "reject", "point", "point"]


def test_whole_keeps_an_array_one_message(project):
    project.cli("new", "a", "--from", project.write("m.json", [{"v": 1}, {"v": 2}]), "--whole")
    assert [line["name"] for line in expected(project, "a")] == ["[0].v", "[1].v"]


@pytest.mark.slow
def test_real_files_work_at_once(project, shared):
    files = sorted((shared / "data").glob("*.*json*"))
    for file in files:
        project.cli("new", file.stem, "--from", file)
        assert any(line["kind"] == "point" for line in expected(project, file.stem))
    assert project.cli("test").stderr == f"{len(files)} passed\n" and len(files) > 10
    for name, entity, time in [
        ("lorawan_chirpstack_uplinks", "d1d1e80000000032", "2023-06-23T09:10:28.896000Z"),
        ("usgs_earthquakes", "ci37868143", "2018-02-07T01:26:13.840000Z"),
        ("ttn_uplink", "sensor-01", "2024-07-06T09:19:21.385361Z"),
        ("fronius_powerflow", "fronius_powerflow", "2019-01-10T22:33:12Z"),
    ]:
        assert {"entity": entity, "time": time}.items() <= expected(project, name)[0].items()
