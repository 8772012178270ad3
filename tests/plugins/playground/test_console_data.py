import csv
import json
import re
import shutil
from urllib.parse import parse_qs, urlsplit

import duckdb
import pytest

from tests.support.points import START, store_points
from tests.support.project import ROOT
from tests.support.servers import wait_for

EVERY_KIND = """
    app.Entity = input.Json["device"]
    app.Time = input.Json.GetDate("ts")
    app.Tags = {"site": input.Json["site"]}
    app.WritePoint("temp", input.Json["temp"])
    app.WritePoint("note", input.Json["note"])
    app.WriteEvent(f"Seen at {input.Json['site']}")
    app.WriteProperty("device", {"firmware": "2.10"})
    app.WriteRow("visits", {"note": input.Json["note"], "big": 2**60 + 1})
"""


def query_of(user):
    return parse_qs(urlsplit(user.page.url).query)


def test_a_link_opens_its_series_which_then_follows_the_store(project, visit):
    project.job(), project.job(name="another")
    store_points(project, [(entity, START + n, n) for entity in ("a&b", "c") for n in range(1463)])
    store_points(project, [("a&b", START, 5)], name="amps")
    user = visit(at="view=data&job=job&name=temp&entity=a%26b")
    user.sees(".extent", "1,463 points in 1 line")
    wait_for(lambda: user.drawn()["a&b"][-1] == ((START + 1462) * 1000, 1462), "the latest point")
    store_points(project, [("a&b", START + 1463, -1)])
    user.sees(".extent", "1,464 points in 1 line")
    wait_for(lambda: user.drawn()["a&b"][-1] == ((START + 1463) * 1000, -1), "the new point")


@pytest.mark.slow
def test_a_stray_time_does_not_flatten_the_chart_and_zooming_fetches_detail(project, visit):
    project.job()
    odd = {100: (-9999, 16), 200: (3, 64)}
    points = [("a", START + n, *odd.get(n, (n % 7, 192))) for n in range(30_100) if not 20_000 <= n < 20_100]
    store_points(project, [("a", 0, 1), *points])
    user = visit(at="view=data")
    user.sees(".extent", "30,000 points in 1 line · UTC · 1 point far outside")
    [whole] = wait_for(lambda: list(user.drawn().values()), "the line")
    assert whole[0][0] == START * 1000 and 500 < len(whole) < 5000
    assert ((START + 19_999) * 1000, None) in whole and min(value or 0 for _, value in whole) == 0
    marks = user.page.locator(".chart").evaluate("chart => getElement(chart).chart.getOption().series.slice(1)")
    assert [[point["quality"] for point in each["data"]] for each in marks] == [["Uncertain"], ["SensorFailure"]]

    area = user.page.locator(".chart").bounding_box()
    user.page.mouse.move(area["x"] + 300, area["y"] + 100)
    user.page.mouse.down()
    user.page.mouse.move(area["x"] + 312, area["y"] + 100, steps=3)
    user.page.mouse.up()
    user.sees(".extent", re.compile(r"^\d{3} points"))
    wait_for(lambda: len(user.drawn()["a"]) < 1000, "the zoomed line")
    times = [time for time, _ in user.drawn()["a"]]
    assert times == list(range(times[0], times[-1] + 1, 1000))
    user.page.reload()
    user.sees(".extent", f"{len(times)} points")
    user.page.get_by_label("To", exact=True).fill("2001-01-01")
    user.page.keyboard.press("Enter")
    user.sees(".toast.bad", "From has to be before To")
    user.page.go_back()
    user.sees(".extent", "30,000 points")
    user.press("Show all")
    user.sees(".extent", "30,001 points")
    user.choose("Range", "Last 1h")
    user.sees(".extent", re.compile("^0 points"))
    user.sees_row("Records", "ago")


@pytest.mark.slow
def test_every_device_can_be_reached_and_a_silent_one_stands_out(project, visit):
    project.job()
    points = [(f"dev-{device:02}", START + 60 * n, device) for device in range(45) for n in range(100)]
    store_points(project, [point for point in points if point[0] != "dev-19" or point[1] < START + 180])
    user = visit(at="view=data")
    user.sees_row("Records", re.compile("dev-19.*silent"))
    user.sees_no("tbody tr", re.compile("dev-18.*silent"))
    seen = set()
    for words in "1\N{EN DASH}20 of 45", "21\N{EN DASH}40 of 45", "41\N{EN DASH}45 of 45":
        if seen:
            user.press("Next page")
        user.sees(".pager", words)
        seen |= wait_for(lambda: set(user.drawn()) - seen, "the page's lines")  # noqa: B023
    assert len(seen) == 45
    user.row("Records", "dev-44").click()
    user.sees(".extent", "100 points in 1 line")
    user.page.get_by_label("Entity", exact=True).fill("v-19")
    user.page.get_by_role("option", name="dev-19").click()
    user.sees(".extent", "103 points in 2 lines")
    assert query_of(user)["entity"] == ["dev-44", "dev-19"]


@pytest.mark.slow
def test_every_kind_of_record_has_a_table_with_filters_csv_and_sql(project, visit):
    note = "=HYPERLINK(1)"
    north = {"device": "a", "site": "north", "ts": START, "temp": 1.5, "note": note}
    project.write_lines("inbox/a.jsonl", [north, north | {"device": "b", "site": "south", "temp": -2, "note": "12"}])
    project.cli("run", project.job(EVERY_KIND))
    user = visit(at="view=data")
    user.sees(".extent", "2 points in 2 lines")
    assert user.download(lambda: user.press("CSV"))[0] == "job-temp.csv"
    for tab, words in {
        "Latest": 'bnotesite=south"12"Good',
        "Points": "btemp-2Goodsite=south",
        "Events": "aSeen at north",
        "Properties": "firmware=2.10",
        "Rows": f'"12"{2**60 + 1}',
        "Text": f"anote{note}",
    }.items():
        user.tab(tab)
        user.sees_row("Records", words)
        assert user.download(lambda: user.press("CSV"))[1].count(b"\n") == (5 if tab in ("Latest", "Points") else 3)
    user.choose("Tags", "site=north")
    user.sees_no("tbody tr", "south")
    user.page.keyboard.press("Escape")
    user.page.wait_for_url(re.compile(r"tag\.site="))
    assert query_of(user)["tag.site"] == ["north"]
    assert user.download(lambda: user.press("CSV"))[1].decode().splitlines()[1:] == [
        f'2023-11-14T22:13:20Z,a,note,\'{note},192,"{{""site"":""north""}}"'
    ]

    user.tab("SQL")
    user.press("Run")
    user.sees_row("Result", '"a""temp"11.5')
    box = user.page.get_by_label("SQL", exact=True)
    for sql, answer in {
        "FROM range(5000)": "The first 1,000 rows",
        "FROM read_text('job/parser.py')": "no other file",
        "DELETE FROM events": "only reads",
        "SELECT MAP {[1]: 2}": "Cast its column to VARCHAR",
        "SELECT note FROM visits ORDER BY note": "2 rows",
    }.items():
        box.fill(sql)
        box.press("Control+Enter")
        user.sees(".sql", answer)
    assert user.download(lambda: user.press("CSV")) == ("query.csv", f"note\n12\n'{note}\n".encode())
    box.fill("SELECT 'infinity'::TIMESTAMP")
    user.press("CSV")
    user.sees(".sql", "Cast its column to VARCHAR")


@pytest.mark.slow
def test_the_chosen_job_stays_chosen_and_no_pane_shows_another_jobs_data(project, visit):
    project.write_lines("inbox/a.jsonl", [{"v": 1}, "no object"])
    for name in "aaa", "gone", "mmm":
        project.cli("run", project.job(f"app.WritePoint('of_{name}', input.Json['v'])", name=name), status=3)
    shutil.rmtree(project.folder / "gone")
    user = visit(at="view=jobs")
    user.row("Jobs", "gone").click()
    user.tab("Data")
    name = user.page.get_by_label("Name", exact=True)
    user.expect(name).to_have_value("of_gone")
    project.cli("run", project.job("1 / 0", name="bbb"), status=3)
    user.sees(".switch .count", "1")
    user.page.reload()
    user.sees(".pane-job", "gone")
    user.sees(".extent", "1 point")
    user.tab("Rejects")
    user.sees_row("Rejects", "gone/parser.py")
    user.tab("Data")

    def hold():
        try:
            return duckdb.connect(project.store)
        except duckdb.IOException:
            return None

    with wait_for(hold, "the store"):
        user.choose("Job", "mmm")
        user.sees(".notice.warn", "holding the store")
        user.sees(".pane-job", "mmm")
        user.sees_no(".chart"), user.sees_no("tbody tr"), user.expect(name).to_have_value("")
        user.tab("Rejects")
        user.sees(".rejects-pane .pane-job", "mmm")
        user.sees_no("tbody tr")
        user.tab("Jobs")
        user.sees_row("Runs", "Rejects")
        user.tab("Data")
    user.expect(name).to_have_value("of_mmm")
    user.sees_no(".notice")


@pytest.mark.slow
def test_the_lorawan_temperatures_chart_from_the_store(project, visit, shared):
    uplinks = shared / "data/lorawan_chirpstack_uplinks.jsonl"
    job = project.job((ROOT / "tests/benchmarks/scripts/lorawan.py").read_text(), name="lorawan")
    project.cli("run", job, "--input", uplinks)
    expected = {}
    for uplink in map(json.loads, uplinks.read_text().splitlines()):
        if (degrees := uplink.get("object", {}).get("temperature")) is not None:
            expected.setdefault(uplink["devEUI"], set()).add((uplink["_timestamp"], degrees))

    user = visit(at="view=data&range=all")
    user.sees(".extent", "points")
    user.page.get_by_label("Name", exact=True).fill("object.temperature")
    user.page.get_by_role("option", name="object.temperature", exact=True).click()
    total = project.query("SELECT count(*) FROM points WHERE name = 'object.temperature'")[0][0]
    user.sees(".extent", f"{total:,} points in {len(expected)} line")
    wait_for(lambda: set(user.drawn()) == set(expected), "the lines")
    for device, line in user.drawn().items():
        pairs, wanted = {point for point in line if point[1] is not None}, expected[device]
        assert pairs <= wanted and len(pairs) > min(len(wanted), 1200) / 4
        assert max(value for _, value in pairs) == max(value for _, value in wanted) and max(wanted) in pairs


@pytest.mark.slow
def test_the_csv_of_latest_values_has_every_digit_of_a_large_integer(project, visit):
    project.write_lines("inbox/a.jsonl", [{"big": 2**60 + 1, "small": 7}])
    project.cli("run", project.job())
    user = visit(at="view=data&tab=latest")
    user.sees_row("Records", str(2**60 + 1))
    rows = csv.DictReader(user.download(lambda: user.press("CSV"))[1].decode().splitlines())
    assert {row["name"]: row["digits"] for row in rows} == {"big": str(2**60 + 1), "small": ""}
