"""The hour that occurs twice, and `datetime`'s own readers and writers in a script."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from pointsmith import JobError
from pointsmith.base.times import to_micros

BERLIN = ZoneInfo("Europe/Berlin")
TWICE = "2024-10-27 02:30:00"
EARLIER, LATER = "2024-10-27T00:30:00Z", "2024-10-27T01:30:00Z"
COUNTED = "local times that occurred twice, read as the earlier"


def at(text):
    return to_micros(datetime.fromisoformat(text))


@pytest.mark.parametrize(
    "line",
    [
        "app.WritePoint('v', 1, time=input.Json['t'])",
        "app.WritePoint('v', 1, time=input.Json.GetDate('t'))",
        "app.WritePoint('v', 1, time=ParseDate(input.Json['t'], '%Y-%m-%d %H:%M:%S'))",
        "app.WritePoint('v', 1, time=datetime(2024, 10, 27, 2, 30))",
        "app.WritePoint('v', 1, time=datetime(2024, 10, 27, 2, 30).timestamp())",
        "app.WriteRow('t', {'time': datetime(2024, 10, 27, 2, 30)})",
    ],
)
@pytest.mark.parametrize(
    ("arrival", "expected", "counted"),
    [
        ("2024-10-27T00:30:02Z", EARLIER, 0),
        ("2024-10-27T01:29:58Z", LATER, 0),
        ("2024-10-27T03:30:00Z", LATER, 0),
        ("2024-10-27T03:30:01Z", EARLIER, 1),
    ],
)
def test_a_repeated_local_time_is_the_one_nearer_its_arrival(script, line, arrival, expected, counted):
    scripted = script(f"from datetime import datetime\n{line}", timezone=BERLIN)
    [record] = scripted.records({"t": TWICE}, time=at(arrival))
    assert record.get("values", record)["time"] == expected
    assert scripted.output.skips == [(0, COUNTED, 1)] * counted


def test_text_that_says_which_hour_it_is_needs_no_arrival(script):
    scripted = script("app.WritePoint('v', 1, time=ParseDate(input.Json['t'], '%Y-%m-%d %X %Z'))", timezone=BERLIN)
    assert scripted.records({"t": f"{TWICE} CEST"}, time=at(LATER))[0]["time"] == EARLIER


@pytest.mark.parametrize("kind", ["script", "declared", "mapping", "tables"])
def test_every_processor_settles_or_counts_a_repeated_time(project, kind):
    column = {"name": "time", "from": "data", "data": "t", "type": "timestamp"}
    settings = {
        "script": {"script": "app.WritePoint('v', 1, time=input.Json['t'])"},
        "declared": {
            "script": "app.WriteRow('t', {'time': input.Json['t']})",
            "targets": {"t": {"columns": {"time": "timestamp"}}},
        },
        "mapping": {"process": {"type": "mapping", "mappings": [{"time_field": "t"}]}},
        "tables": {"process": {"type": "tables", "tables": [{"table": "t", "cols": [column]}]}},
    }[kind]
    job = project.job(timezone="Europe/Berlin", **settings)
    sample = project.write("inbox/a.json", {"t": TWICE, "v": 1})
    [record] = project.cli("try", job, sample, "--now", LATER, "--format", "jsonl").records
    assert record.get("values", record)["time"] == LATER
    assert f"counted 1: {COUNTED}" in project.cli("run", job).stderr


def test_strptime_does_not_drop_pm(script):
    text = "from datetime import datetime\nprint(datetime.strptime('10:13:20 PM', '%H:%M:%S %p').time())"
    assert script(text).printed() == ["22:13:20"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("datetime.strptime('12:31', '%I:%M')", "write %H"),
        ("datetime.fromisoformat('1701011200123')", "not an ISO 8601 time"),
        ("date.fromisoformat('1701011200')", "not an ISO 8601 date"),
        ("date(2024, 12, 31).strftime('%G-%m-%d')", "write %Y"),
        ("datetime.strftime(input.Time, '%Y-%V')", "write %G"),
        ("input.Time.time().strftime('%H:%m')", "write %M"),
        ("format(input.Time, '%G-%m-%d')", "write %Y"),
        ("'{:%Y-%M-%d}'.format(input.Time)", "write %m"),
        ("pattern = '%I:%M'; f'{input.Time:{pattern}}'", "write %H"),
    ],
)
def test_the_datetime_module_refuses_what_the_helpers_do(script, call, words):
    assert words in script(f"from datetime import date, datetime\n{call}").reject().reason


def test_a_pattern_in_an_f_string_is_checked_with_the_script(script):
    with pytest.raises(JobError, match="write %Y"):
        script("f'{input.Time:%G-%m-%d}'")
    text = "from datetime import date\nn = 1\nprint(f'{date(2024, 12, 31):%Y-%m-%d} {0.5:.{n}%} {7:%>3d} {7:}')"
    assert script(text).printed() == ["2024-12-31 50.0% %%7 7"]
