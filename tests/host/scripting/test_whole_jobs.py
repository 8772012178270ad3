"""Scripts in real workers, from a file to the store."""

import pytest

from tests.support.project import ROOT


def try_shipped(project, name, sample):
    return project.cli(
        "try", ROOT / "user_scripts" / name, ROOT / "samples" / name / sample, "--format", "jsonl"
    ).records


def test_the_pumps_source_walks_every_value(project):
    project.cli("run", ROOT / "user_scripts/pumps", "--store", project.store)  # Not the one of `make run`.
    assert project.query("select entity, count(*) from points group by 1 order by 1") == [
        ("pump-1", 16),
        ("pump-2", 16),
    ]


def test_the_weather_source_converts_units_under_one_stamp(project):
    records = try_shipped(project, "weather", "station.jsonl")
    second = [record for record in records if record["time"] == "2025-03-14T12:05:00Z"]
    assert [
        (record.get("name") or record["text"], record.get("value"), record.get("quality")) for record in second
    ] == [
        ("outdoor.temp_c", -1.72, 192),
        ("outdoor.humidity", None, 16),
        ("wind is offline", None, None),
        ("rain.today_mm", 1.27, 192),
    ]


def test_the_meters_source_counts_across_a_wrap_and_a_repeat(project):
    records = try_shipped(project, "meters", "uplinks.jsonl")
    litres = [(record["entity"], record["value"]) for record in records if record.get("name") == "litres"]
    assert litres == [("water-main", 340), ("water-kitchen", 13.5)]


def run_through_a_reject_and_a_restart(project, job):
    project.write_lines("inbox/a.jsonl", [{"n": 1}, {"n": -5}, {"n": 2}])
    project.cli("run", job, status=3)
    project.write_lines("inbox/b.jsonl", [{"n": 4}])
    project.cli("run", job)


def test_state_and_last_points_survive_a_restart_but_not_a_reject(project):
    job = project.job("""
        app.Tags = {"site": "x"}
        last = app.ReadPoint("total")
        app.State.setdefault("seen", []).append(input.Json)
        app.WritePoint("total", (last.Value if last else 0) + input.Json["n"])
        assert input.Json["n"] > 0
        app.WritePoint("seen", len(app.State["seen"]))
    """)
    run_through_a_reject_and_a_restart(project, job)
    totals = project.query("select name, list(value order by value) from points group by 1 order by 1")
    assert totals == [("seen", [1, 2, 3]), ("total", [1, 3, 7])]


def test_state_changed_through_the_methods_of_dict_and_list_is_saved_and_undone(project):
    job = project.job("""
        dict.update(app.State, last=input.Json["n"])
        list.append(dict.setdefault(app.State, "seen", []), input.Json["n"])
        assert input.Json["n"] > 0
        app.WritePoint("sum", sum(app.State["seen"]))
    """)
    run_through_a_reject_and_a_restart(project, job)
    assert project.query("select value from points order by 1") == [(1,), (3,), (7,)]


def test_lazy_imports_and_time_zones_work_in_a_locked_down_worker(project):
    job = project.job("""
        import re
        app.Time = ParseDate(input.Json.SelectToken("$..at"), "%d %b %Y %H:%M %Z", "Asia/Tokyo")
        app.WritePoint(re.sub(r"(\\d+)", r"n\\1", app.Time.strftime("%Y")), "é".encode("cp1252")[0])
    """)
    (point,) = project.cli(
        "try", job, project.write("m.json", {"at": "1 May 2024 09:00 JST"}), "--format", "jsonl"
    ).records
    assert (point["name"], point["time"], point["value"]) == ("n2024", "2024-05-01T00:00:00Z", 233)


def test_bad_syntax_is_a_usage_error_before_anything_is_read(project):
    assert "parser.py, line 2" in project.cli("run", project.job("pass\nimport os"), status=2).stderr


def test_a_default_walk_stores_the_real_lorawan_file_once(project, shared):
    job = project.job(source={"type": "file", "path": str(shared / "data/lorawan_chirpstack_uplinks.jsonl")})
    for _ in range(2):
        project.cli("run", job)
        assert project.query("select count(*) from points") == [(72_860,)]
    temperatures = project.query("select count(*), round(sum(value), 2) from points where name = 'object.temperature'")
    assert temperatures == [(1463, 26_838.95)]


REAL_FILES = {
    "bart_departures.json": """
        root = input.Json["root"]
        app.Time = ParseDate(f"{root['date']} {root['time']}", "%m/%d/%Y %I:%M:%S %p %Z", "America/Los_Angeles")
        app.NumericStrings = True
        for line in root.SelectTokens("station[*].etd[*]"):
            app.ProcessJson(line["estimate"], line["abbreviation"])
    """,
    "couchbase_bucket_stats.json": """
        samples = input.Json.At("/op/samples")
        for name in samples.ArrayNames():
            for stamp, value in zip(samples["timestamp"], samples[name]):
                app.WritePoint(name, value, time=stamp)
    """,
    "fronius_powerflow.json": """
        app.Time = input.Json["Head"].GetDate("Timestamp")
        app.ProcessJson(input.Json["Body"]["Data"])
    """,
    "gbfs_station_information.json": """
        app.Time = input.Json.GetDate("last_updated")
        for station in input.Json["data"]["stations"]:
            app.Entity = station["station_id"]
            app.ProcessJson(station)
    """,
    "gnmi_counters.json": """
        for update in input.Json.SelectTokens("[?(@.update)].update"):
            app.Time, app.NumericStrings = DateFromEpoch(update["timestamp"], "ns"), True
            for counter in update["update"]:
                app.WritePoint(counter.At("/path/elem/0/name"), counter["val"].First.Value)
    """,
    "openweathermap_forecast.json": """
        for hour in input.Json["list"]:
            app.Time = hour.GetDate("dt")
            app.ProcessJson(hour["main"])
    """,
    "redfish_thermal.json": """
        for sensor in input.Json["Temperatures"]:
            app.WritePoint("celsius", sensor["ReadingCelsius"], tags={"sensor": sensor["Name"]})
    """,
    "rtl433_mixed.jsonl": """
        app.Entity = input.Json.get("model", "unknown")
        app.ExcludePaths = ["/model"]
        app.ProcessJson()
    """,
    "shelly_pro3em_status.json": 'app.ProcessJson(input.Json.SelectToken("em:0", True))',
    "ttn_uplink.json": """
        app.Time = input.Json.GetDate("time")
        app.ProcessJson(input.Json["data"])
    """,
    "usgs_earthquakes.geojson": """
        for quake in input.Json.SelectTokens("features[*].properties"):
            app.WritePoint("magnitude", quake["mag"], time=quake["time"], entity=quake["net"])
    """,
}


@pytest.mark.slow
@pytest.mark.parametrize("file", REAL_FILES)
def test_each_real_file_gives_points_through_a_short_script(project, shared, file):
    rejects = int(file == "rtl433_mixed.jsonl")  # It has one line that is not JSON.
    job = project.job(REAL_FILES[file], source={"type": "file", "path": str(shared / "data" / file)})
    project.cli("run", job, status=3 if rejects else 0)
    assert project.query("select count(*) from rejects") == [(rejects,)]
    assert project.query("select count(value) > 0 from points") == [(True,)]


def test_in_a_worker_each_message_starts_from_inits_decimal_precision(project):
    script = "import decimal\napp.WritePoint('digits', decimal.getcontext().prec)\ndecimal.getcontext().prec = 3"
    tried = project.cli("try", project.job(script), "-", "--format", "jsonl", stdin="{}\n{}\n")
    assert [record["value"] for record in tried.records] == [28, 28]
