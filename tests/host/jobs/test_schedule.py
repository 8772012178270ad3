from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from pydantic import ValidationError

from pointsmith.jobs.schedule import Schedule


def starts(schedule, after="2025-01-01T00:00:00Z", count=2, zone="UTC", job="job"):
    """The next starts, in UTC. 2025 began on a Wednesday."""
    schedule, moment, found = Schedule.model_validate(schedule), datetime.fromisoformat(after), []
    while len(found) < count and (moment := schedule.next_after(moment, ZoneInfo(zone), job)):
        found.append(f"{moment:%Y-%m-%d %H:%M:%S}".removeprefix("2025-"))
    return found


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("30s", ["01-01 00:00:30", "01-01 00:01:00"]),
        (90, ["01-01 00:01:30", "01-01 00:03:00"]),
        ({"every": "2 h"}, ["01-01 02:00:00", "01-01 04:00:00"]),
        ("*/15 * * * *", ["01-01 00:15:00", "01-01 00:30:00"]),
        ("0 6 * * 1", ["01-06 06:00:00", "01-13 06:00:00"]),
        ("0 0 6 ? * 1", ["01-05 06:00:00", "01-12 06:00:00"]),
        ("0 0 6 ? * 7", ["01-04 06:00:00", "01-11 06:00:00"]),
        ("10/40 * * * * ?", ["01-01 00:00:10", "01-01 00:00:50"]),
        ("0 0/15 * * * ?", ["01-01 00:15:00", "01-01 00:30:00"]),
        ("0 0 0 ? * sat-mon", ["01-04 00:00:00", "01-05 00:00:00"]),
        ("0 0 22-2 * * ?", ["01-01 01:00:00", "01-01 02:00:00"]),
        ("0 0 21-4/3 * * ?", ["01-01 03:00:00", "01-01 21:00:00"]),
        ("0 0 0 1 NOV-FEB ?", ["02-01 00:00:00", "11-01 00:00:00"]),
        ("0 0 0 31-1 * ?", ["01-31 00:00:00", "02-01 00:00:00"]),
        ("0 0 0 ? * FRI-TUE/2", ["01-03 00:00:00", "01-05 00:00:00"]),
        ("0 0 * * sat-sun", ["01-04 00:00:00", "01-05 00:00:00"]),
        ("0 /15 * * * ?", ["01-01 00:15:00", "01-01 00:30:00"]),
        ("59-1 0 0 * * ?", ["01-01 00:00:01", "01-01 00:00:59"]),
        ("0 0 0 ? * 6/2", ["01-03 00:00:00", "01-10 00:00:00"]),
        ("0 0 0 ? * 6#3", ["01-17 00:00:00", "02-21 00:00:00"]),
        ("0 0 0 ? * FRIL", ["01-31 00:00:00", "02-28 00:00:00"]),
        ("0 0 0 L FEB,APR ?", ["02-28 00:00:00", "04-30 00:00:00"]),
        ("0 0 0 LW 5,8 ?", ["05-30 00:00:00", "08-29 00:00:00"]),
        ("0 0 0 1 1 ? 2027/3", ["2027-01-01 00:00:00", "2030-01-01 00:00:00"]),
        ("0 0 0 2 1 ? 2024-2025", ["01-02 00:00:00"]),
        ({"cron": "0 9 * * *", "timezone": "Asia/Kolkata"}, ["01-01 03:30:00", "01-02 03:30:00"]),
    ],
)
def test_a_schedule_gives_its_starts(schedule, expected):
    assert starts(schedule) == expected


def test_r_differs_between_jobs_and_stays_the_same_for_one():
    seconds = [{start[-2:] for start in starts("R 5 * * * ?", count=4, job=f"job{n}")} for n in range(8)]
    assert all(len(chosen) == 1 for chosen in seconds)
    assert len(set.union(*seconds)) > 4


@pytest.mark.parametrize("daily", ["30 2 * * *", "0 30 2 * * ?"])
def test_a_daily_job_runs_once_on_the_days_when_clocks_change(daily):
    assert starts(daily, "2025-03-29T12:00:00Z", zone="Europe/Berlin") == ["03-30 01:00:00", "03-31 00:30:00"]
    assert starts(daily, "2025-10-25T12:00:00Z", zone="Europe/Berlin") == ["10-26 00:30:00", "10-27 01:30:00"]


def test_a_frequent_job_keeps_running_through_the_hour_that_repeats():
    found = starts("0 0/30 * * * ?", "2025-10-26T00:10:00Z", count=4, zone="Europe/Berlin")
    assert [start[6:11] for start in found] == ["00:30", "01:00", "01:30", "02:00"]


@pytest.mark.parametrize(
    ("schedule", "said"),
    [
        ("* * * *", "has 4 fields"),
        ("61 * * * *", "bad minute"),
        ("0 0 0 ? * 0", r"1 \(sunday\) to 7"),
        ("0 0 0 1 * MON", r"has to be \?"),
        ("0 0 0 30 2 ?", "bad day-of-month"),
        ("0 0 0 15W * ?", "bad day-of-month"),
        ("0 0 0 L-3 * ?", "bad day-of-month"),
        ("0 0 0 1 1 ? 25", "bad year"),
        ("soon", "not a length of time"),
        ("0s", "longer than 0"),
        ({"cron": "* * * * *", "every": 5}, "not both"),
        ({"timezone": "UTC"}, "give `cron` or `every`"),
    ],
)
def test_a_wrong_schedule_says_why(schedule, said):
    with pytest.raises(ValidationError, match=said):
        Schedule.model_validate(schedule)
