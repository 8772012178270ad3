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


def test_an_indented_array_is_read_though_its_name_promises_lines(project):
    project.cli("new", "a", "--from", project.write("m.jsonl", json.dumps([MESSAGE], indent=2)))
    assert expected(project, "a") == [POINT | {"quality": 192, "tags": {}}]


def test_whole_keeps_an_array_one_message(project):
    project.cli("new", "a", "--from", project.write("m.json", [{"v": 1}, {"v": 2}]), "--whole")
    assert [line["name"] for line in expected(project, "a")] == ["[0].v", "[1].v"]


def test_each_guess_says_how_sure_it_is_and_what_was_not_taken(project):
    messages = [{"name": "a", "timestamp": 4000000000, "time": f"2023-11-14T22:1{n}:00Z", "v": n} for n in range(3)]
    said = project.cli("new", "a", "--from", project.write_lines("m.jsonl", messages)).stderr
    for text in said, (project.folder / "user_scripts/a/parser.py").read_text():
        assert 'the device is /name, such as "a". Unsure: ' in text
        assert 'the time is /time, such as "2023-11-14T22:10:00Z". Sure: ' in text
        assert "Not taken for the time: /timestamp, as it would be in the year 2096" in text


# For each file: its first entity by name, how many it has, its first and last time, and its rejects.
REAL_FILES = {
    "bart_departures": ("Powell St.", 1, "2021-07-03 01:06:01", "2021-07-03 01:06:01", 0),
    "couchbase_bucket_stats": ("couchbase_bucket_stats", 1, "2021-03-16 18:08:40", "2021-03-16 18:09:38", 0),
    "fronius_powerflow": ("fronius_powerflow", 1, "2019-01-10 22:33:12", "2019-01-10 22:33:12", 0),
    "gbfs_station_information": ("00db7813-543a", 23, "2019-07-04 13:33:03", "2019-07-04 13:33:03", 0),
    "gnmi_counters": ("gnmi_counters", 1, "2023-10-06 18:41:35", "2023-10-06 18:41:35", 0),
    "lorawan_chirpstack_uplinks": ("d1d1e80000000032", 1, "2023-06-23 09:10:28", "2023-07-17 14:26:04", 0),
    "openweathermap_forecast": ("openweathermap_forecast", 1, "2020-08-05 13:00:00", "2020-08-05 15:00:00", 0),
    "redfish_thermal": ("redfish_thermal", 1, "2025-01-02 03:04:05", "2025-01-02 03:04:05", 0),  # It has no time.
    "rtl433_mixed": ("184", 6, "2019-06-16 07:15:57", "2020-12-12 13:42:24", 2),
    "shelly_pro3em_status": ("AABBCCDDEEFF", 1, "2024-02-07 17:28:47", "2024-02-07 17:28:47", 0),
    "ttn_uplink": ("sensor-01", 1, "2024-07-06 09:19:21", "2024-07-06 09:19:21", 0),
    "usgs_earthquakes": ("ak18358677", 250, "2018-02-05 21:47:22", "2018-02-07 01:26:13", 0),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", REAL_FILES)
def test_a_real_file_is_stored_with_its_own_times_and_devices_and_no_collision(project, shared, name):
    entity, entities, first, last, rejects = REAL_FILES[name]
    [file] = (shared / "data").glob(f"{name}.*")
    project.cli("new", name, "--from", file)
    project.cli("test")
    project.cli("run", f"user_scripts/{name}", "--now", "2025-01-02T03:04:05Z", status=3 if rejects else 0)
    [found] = project.query("""
        select min(entity), count(distinct entity), left(min(time)::text, 19), left(max(time)::text, 19),
            (select count(*) from rejects), count(*) - count(distinct (entity, name, tags, time))
        from points
    """)
    assert found[0].startswith(entity) and found[1:] == (entities, first, last, rejects, 0)
