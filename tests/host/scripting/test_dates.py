import random
from datetime import date, datetime
from zoneinfo import ZoneInfo

import pytest

from pointsmith import Reject
from pointsmith.base.times import iso, to_datetime
from pointsmith.script import (
    DateFromEpoch,
    DateFromIsoString,
    DateFromJsonTime,
    DateFromOADate,
    DateFromUnixTime,
    DoubleToDateTime,
    GetDate,
    JToken,
    JValue,
    ParseDate,
)
from pointsmith.scripting import dates

STAMP = "%Y-%m-%d %H:%M %Z"


@pytest.fixture(autouse=True)
def berlin(monkeypatch):
    monkeypatch.setattr(dates, "calendar", dates.Calendar(ZoneInfo("Europe/Berlin")))


@pytest.mark.parametrize(
    ("helper", "arguments", "expected"),
    [
        (DoubleToDateTime, [-1.25], "1970-01-01T00:00:00Z"),
        (DoubleToDateTime, [0], "1970-01-01T00:00:00Z"),
        (DoubleToDateTime, [0.25], "1899-12-30T06:00:00Z"),
        (DoubleToDateTime, [20000], "1954-10-03T00:00:00Z"),
        (DoubleToDateTime, [20000.5], "1970-01-01T05:33:20.500000Z"),
        (GetDate, [21474836470], "2650-07-06T08:21:10Z"),
        (GetDate, [21474836471], "1970-09-06T13:13:56.471000Z"),
        (GetDate, [253402300799999], "9999-12-31T23:59:59.999000Z"),
        (GetDate, [JValue(1700000000123)], "2023-11-14T22:13:20.123000Z"),
        (GetDate, [datetime(2024, 7, 1, 12)], "2024-07-01T10:00:00Z"),
        (GetDate, [date(2024, 7, 1)], "2024-06-30T22:00:00Z"),
        (GetDate, ["2023-11-15T03:43:20.1234567+0530"], "2023-11-14T22:13:20.123456Z"),
        (JToken.Parse("[1700000000]").GetDate, [0], "2023-11-14T22:13:20Z"),
        (DateFromIsoString, ["2024-10-27 02:30:00"], "2024-10-27T00:30:00Z"),
        (DateFromIsoString, ["20240101t101500z"], "2024-01-01T10:15:00Z"),
        (DateFromIsoString, ["2024-01-01 10:15:00,5 -02:00"], "2024-01-01T12:15:00.500000Z"),
        (DateFromIsoString, ["2024-01-01"], "2023-12-31T23:00:00Z"),
        (DateFromOADate, [-657434], "0100-01-01T00:00:00Z"),
        (DateFromOADate, [-1.25], "1899-12-29T06:00:00Z"),
        (DateFromOADate, [-0.5], "1899-12-30T12:00:00Z"),
        (DateFromOADate, [46000 + 1.6 / 86_400_000], "2025-12-09T00:00:00.002000Z"),
        (DateFromUnixTime, [1700000000.1], "2023-11-14T22:13:20.100000Z"),
        (DateFromUnixTime, [-1], "1969-12-31T23:59:59Z"),
        (DateFromJsonTime, [5], "1970-01-01T00:00:00.005000Z"),
        (DateFromEpoch, ["1700000000.1", "s"], "2023-11-14T22:13:20.100000Z"),
        (DateFromEpoch, [1700000000123456, "us"], "2023-11-14T22:13:20.123456Z"),
        (DateFromEpoch, ["1700000000123456999", "ns"], "2023-11-14T22:13:20.123456Z"),
        (GetDate, ["/Date(1700000000123)/"], "2023-11-14T22:13:20.123000Z"),
        (GetDate, [r"\/Date(1700000000123+0100)\/"], "2023-11-14T22:13:20.123000Z"),
        (GetDate, ["/Date(-1000-0500)/"], "1969-12-31T23:59:59Z"),
        (DateFromEpoch, [19675, "d"], "2023-11-14T00:00:00Z"),
        (DateFromEpoch, ["19675.1", "d"], "2023-11-14T02:24:00Z"),
        (ParseDate, ["11/14/2023 10:13:20 PM", "%m/%d/%Y %H:%M:%S %p", "UTC"], "2023-11-14T22:13:20Z"),
        (ParseDate, ["11/14/2023 22:13:20 pm", "%m/%d/%Y %X %p", "UTC"], "2023-11-14T22:13:20Z"),
        (ParseDate, ["11/14/23 12:13:20 AM UTC", "%x %X %p %Z"], "2023-11-14T00:13:20Z"),
        (ParseDate, ["2024-07-01T12:00:00Z", "%Y-%m-%dT%H:%M:%SZ"], "2024-07-01T12:00:00Z"),
        (ParseDate, ["2024-07-01T12:00:00Z", "%Y-%m-%dT%H:%M:%SZ", "Asia/Tokyo"], "2024-07-01T03:00:00Z"),
        (ParseDate, [20240701013000, "%Y%m%d%H%M%S", "UTC"], "2024-07-01T01:30:00Z"),
        (ParseDate, ["2025-01-2", "%G-%V-%u", "UTC"], "2024-12-31T00:00:00Z"),
        (ParseDate, ["01/07/2024 12:00", "%d/%m/%Y %H:%M"], "2024-07-01T10:00:00Z"),
        (ParseDate, ["2024-07-01 12:00 +0100", "%Y-%m-%d %H:%M %z"], "2024-07-01T11:00:00Z"),
        (ParseDate, ["2024 00:00:01.123456789", "%Y %H:%M:%S.%f", "UTC"], "2024-01-01T00:00:01.123456Z"),
        (ParseDate, ["2024-10-27 02:30 CEST", STAMP], "2024-10-27T00:30:00Z"),
        (ParseDate, ["2024-10-27 02:30 CET", STAMP], "2024-10-27T01:30:00Z"),
        (ParseDate, ["2024-10-27 02:30 UTC", STAMP], "2024-10-27T02:30:00Z"),
        (ParseDate, ["2024-07-01 12:00 -03", STAMP, "America/Sao_Paulo"], "2024-07-01T15:00:00Z"),
        (ParseDate, ["1 Jul 24 1 PM PDT", "%d %b %y %I %p %Z", "America/Los_Angeles"], "2024-07-01T20:00:00Z"),
    ],
)
def test_dates_are_exact_and_in_utc(helper, arguments, expected):
    assert iso(helper(*arguments)) == expected


@pytest.mark.parametrize(
    ("helper", "arguments", "words"),
    [
        (GetDate, ["2024-03-31 02:30:00"], "does not exist in Europe/Berlin"),
        (GetDate, [1700000000123456], 'DateFromEpoch(value, "us")'),
        (GetDate, [1700000000123456789], 'DateFromEpoch(value, "ns")'),
        (GetDate, ["1700000000.1"], 'DateFromEpoch(value, "s")'),
        (GetDate, ["1701011200123"], 'DateFromEpoch(value, "ms")'),
        (GetDate, ["14/11/2023"], "ParseDate"),
        (GetDate, ["2024-01-01T10.5"], "ParseDate"),
        (GetDate, ["2023-02-30T00:00:00Z"], "day"),
        (GetDate, ["0001-01-01T00:00:00+01:00"], "outside the years"),
        (GetDate, [None], "null is not a time"),
        (GetDate, [True], "not a time"),
        (GetDate, [float("nan")], "not a time"),
        (DateFromOADate, [-657435], "not an OADate"),
        (DateFromOADate, [2958465.9999999995], "not an OADate"),
        (DateFromEpoch, ["1e999999999", "s"], "outside the years"),
        (DateFromEpoch, [1, "sec"], "the unit must be"),
        (DateFromUnixTime, ["2024-01-01"], "DateFromIsoString"),
        (ParseDate, ["2024-07-01 12:00 PDT", STAMP], "is called CEST, not 'PDT'"),
        (ParseDate, ["2024-03-31 02:30 CET", STAMP], "does not exist"),
        (GetDate, ["2024-01-01T10:00:00+05:75"], "not an ISO 8601 time"),
        (ParseDate, ["2024-07-01 12:31", "%Y-%m-%d %I:%M"], "write %H"),
        (ParseDate, ["2024-07-01 22:31 AM", "%Y-%m-%d %H:%M %p"], "does not match format"),
        (ParseDate, ["2024-07-01", "%Y-%M-%d"], "write %m"),
        (ParseDate, ["2024-07-01 10:11", "%Y-%M-%d %H:%m"], "write %m"),
        (ParseDate, ["2024-07-01 10:11:12", "%Y-%m-%d %H:%M:%f"], "write %S"),
        (ParseDate, ["2024-07-01", "%Y-%m-%j"], "write %d"),
        (ParseDate, ["2024-27", "%Y-%W"], "day of the week"),
        (ParseDate, ["2024-07-01 10:11", "%Y-%m-%d %H:%H"], "twice"),
        (ParseDate, ["1701011200123", "%Y%m%d%H%M%S"], "all their digits"),
        (ParseDate, ["noon CET", STAMP], "does not match format"),
        (ParseDate, ["2024", "%Y", "Europe/Berlim"], "no time zone"),
    ],
)
def test_an_unreadable_date_is_an_error_that_says_what_to_do(helper, arguments, words):
    with pytest.raises(ValueError) as caught:
        helper(*arguments)
    assert words in str(caught.value)


def test_a_time_with_no_year_is_no_instant_until_it_has_one():
    moment = ParseDate("Nov 14 22:13:20", "%b %d %H:%M:%S", "UTC")
    with pytest.raises(ValueError, match="no year"):
        dates.micros(moment)
    assert iso(GetDate(moment.replace(year=2023))) == "2023-11-14T22:13:20Z"


def test_the_quick_path_for_milliseconds_is_exact():
    rng = random.Random(5)
    for _ in range(5000):
        count = rng.choice([rng.randrange(21474836471, 2**44), 2**32 * 1000 - rng.randrange(10**6)])
        earlier, moment = GetDate(count - 1), GetDate(count)
        assert moment == DoubleToDateTime(count) == to_datetime(count * 1000)
        assert dates.micros(moment) == count * 1000 == dates.micros(earlier) + 1000


@pytest.mark.parametrize("token", ["input.Json", "input.Json['inner']", "input.Json['list']", "input.Json['v']"])
def test_setting_the_time_from_a_field_in_one_line_is_the_same_as_in_two(script, token):
    around = "app.WritePoint('a', 1)\n{}\napp.WritePoint('b', 1)\nprint(app.Time)"
    forms = f"app.Time = {token}.GetDate('ts')", f"time = {token}.GetDate('ts'); app.Time = time"
    scripts = [script(around.format(form)) for form in forms]
    edges = [0, 20_000, 10 * (2**31 - 1), 2**32 * 1000, 10**15]
    counts = [edge + step for edge in edges for step in (-1, 0, 1)] + random.Random(1).sample(range(2**42), 50)

    def outcome(scripted, data):
        try:
            return scripted.records(data), scripted.output.logs
        except Reject as reject:
            return reject.reason.splitlines()[0], reject.line, reject.pointer

    for fields in {}, *({"ts": each} for each in (*counts, 1.7e9, True, None, "2024-01-01", "x", [1])):
        one, two = (outcome(each, {**fields, "inner": fields, "list": [], "v": 1}) for each in scripts)
        assert one == two
