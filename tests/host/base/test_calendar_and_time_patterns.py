import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from pointsmith.base.times import TimeReader, TimeWriter, iso, to_datetime, to_micros
from pointsmith.kit.placeholders.calendar import CalendarExpression

BERLIN = ZoneInfo("Europe/Berlin")
SUNDAY = datetime(2024, 3, 31, 14, 5, 9, 123456, BERLIN)  # The clocks went forward that night.


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("NOW-1*DAY", "2024-03-30T14:05+01:00"),
        ("time - 24 * hours", "2024-03-30T13:05+01:00"),
        ("today + 1 * day - 30 * minute", "2024-03-31T23:30+02:00"),
        ("previous_hour", "2024-03-31T13:00+02:00"),
        ("next_minute", "2024-03-31T14:06+02:00"),
        ("current_week", "2024-03-25T00:00+01:00"),
        ("previous_month", "2024-02-01T00:00+01:00"),
        ("now - 1 * month", "2024-02-29T14:05+01:00"),
        ("next_quarter", "2024-04-01T00:00+02:00"),
        ("previous_year", "2023-01-01T00:00+01:00"),
        ("first_day", "2024-03-01T00:00+01:00"),
        ("sun", "2024-03-31T00:00+01:00"),
        ("tuesday", "2024-03-26T00:00+01:00"),
        ("current_working_day", "2024-03-29T00:00+01:00"),
        ("next_working_day", "2024-04-01T00:00+02:00"),
        ("previous_vacation_day", "2024-03-30T00:00+01:00"),
        ("first_vacation_day", "2024-03-02T00:00+01:00"),
        ("last_working_day", "2024-03-29T00:00+01:00"),
        ("2023-06-01 12:00 + 1 * week", "2023-06-08T12:00+02:00"),
        ("2023-06-01T12:00:00Z", "2023-06-01T14:00+02:00"),
    ],
)
def test_a_calendar_expression_gives_its_time(text, expected):
    assert CalendarExpression.parse(text).at(to_micros(SUNDAY), BERLIN).isoformat(timespec="minutes") == expected


@pytest.mark.parametrize(("text", "place"), [("", 1), ("now - day", 5), ("now - 1 * fortnight", 11), ("2024-13-01", 1)])
def test_a_wrong_calendar_expression_gives_the_position(text, place):
    with pytest.raises(ValueError, match=f"at character {place}:"):
        CalendarExpression.parse(text)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("G yy yyyy Q M MM MMM MMMM", "AD 24 2024 1 3 03 Mar March"),
        ("YYYY w W D d u e eee EEEE", "2024 13 5 91 31 7 1 Sun Sunday"),
        ("H k K h a m ss S SSSSSSS n", "14 14 2 2 PM 5 09 1 1234560 123456000"),
        ("z VV ZZZ X XX XXX Z ZZ", "CEST Europe/Berlin Europe/Berlin +02 +0200 +02:00 +0200 +02:00"),
        ("ddTHH 'o''clock' ''[mm]", "31T14 o'clock '05"),
        ("uuuu-MM-dd", "2024-03-31"),
        ("yyyy-MM-dd'T'HH:mm:ss'Z'", "2024-03-31T12:05:09Z"),
        ("EEE, dd MMM yyyy HH:mm 'GMT'", "Sun, 31 Mar 2024 12:05 GMT"),
        ("hh", "02"),
        ("ISO", "2024-03-31T12:05:09.123Z"),
        ("seconds", "1711886709"),
        ("milliseconds", "1711886709123"),
        ("tivoli", "1240331140509123"),
    ],
)
def test_a_time_is_written_in_its_pattern(pattern, expected):
    assert TimeWriter(pattern).write(SUNDAY) == expected


@pytest.mark.parametrize(
    ("pattern", "value", "expected"),
    [
        ("iso", "2023-11-15T03:43:20.1234567+0530", "2023-11-14T22:13:20.123456Z"),
        ("iso", "2024-10-27 02:30:00", "2024-10-27T00:30:00Z"),
        ("yyyy-MM-dd HH:mm z", "2024-10-27 02:30 CET", "2024-10-27T01:30:00Z"),
        ("yyyy-MM-dd HH:mm z", "2024-01-01 02:30 GMT-03:00", "2024-01-01T05:30:00Z"),
        ("yyyy-MM-dd HH:mm VV", "2024-01-01 09:00 Asia/Tokyo", "2024-01-01T00:00:00Z"),
        ("yyyyMMddHHmmss", 20240102030405, "2024-01-02T02:04:05Z"),
        ("EEE, d MMM yy h:mm a X", "mon, 1 JAN 24 12:15 am Z", "2024-01-01T00:15:00Z"),
        ("MMM d yyyy kk", "July  4 2024 24", "2024-07-03T22:00:00Z"),
        ("yyyy-MM-dd'T'HH:mm[:ss[.SSS]]Z", "2024-01-01T00:00:01.5-01:00", "2024-01-01T01:00:01.500000Z"),
        ("yyyy-MM-dd'T'HH:mm[:ss[.SSS]]Z", "2024-01-01T00:00Z", "2024-01-01T00:00:00Z"),
        ("yyyy-'Q'Q", "2024-Q2", "2024-03-31T22:00:00Z"),
        ("YYYY-'W'ww-u", "2025-W01-2", "2024-12-30T23:00:00Z"),
        ("MM/dd/yyyy HH:mm:ss a", "11/14/2023 10:13:20 PM", "2023-11-14T21:13:20Z"),
        ("MM/dd/yyyy HH:mm:ss a", "11/14/2023 22:13:20 PM", "2023-11-14T21:13:20Z"),
        ("MM/dd/yyyy kk:mm a", "11/14/2023 12:13 AM", "2023-11-13T23:13:00Z"),
        ("uuuu-MM-dd", "2024-03-05", "2024-03-04T23:00:00Z"),
        ("dd.MM.uu", "05.03.24", "2024-03-04T23:00:00Z"),
        ("iso", "/Date(1700000000123)/", "2023-11-14T22:13:20.123000Z"),
        ("yyyy.DDD", "2024.061", "2024-02-29T23:00:00Z"),
        ("tivoli", "1240331140509123", "2024-03-31T12:05:09.123000Z"),
        ("seconds", "1700000000.1", "2023-11-14T22:13:20.100000Z"),
        ("seconds", 1700000000.000001, "2023-11-14T22:13:20.000001Z"),
        ("milliseconds", 1700000000123, "2023-11-14T22:13:20.123000Z"),
        ("nanoseconds", "1700000000123456789", "2023-11-14T22:13:20.123456Z"),
    ],
)
def test_a_time_is_read_exactly(pattern, value, expected):
    assert iso(to_datetime(TimeReader(pattern).read(value, BERLIN))) == expected


@pytest.mark.parametrize(
    ("pattern", "value", "cause"),
    [
        ("yyyy-MM-dd", "2024-01-01 10:00", "layout differs"),
        ("yyyy-MM-dd", "24-01-01", "layout differs"),
        ("yyyy-MM-dd", "2023-02-29", "day is out of range"),
        ("yyyy-MM-dd HH:mm:ss", "2024-03-31 02:30:00", "does not exist in Europe/Berlin"),
        ("yyyy-MM-dd z", "2024-07-01 PDT", "Set the time zone"),
        ("yyyy-MM-dd z", "2024-07-01 EST", "Set the time zone"),
        ("yyyy-MM-dd HH a", "2024-07-01 22 AM", "is not AM"),
        ("[yyyy-]MM-dd", "07-01", "no year"),
        ("iso", "1701011200x12", "not an ISO 8601"),
        ("iso", 1700000000, "it is a number"),
        ("seconds", 1700000000123, "smaller unit"),
        ("seconds", True, "not a number"),
    ],
)
def test_a_time_that_misses_its_pattern_says_why(pattern, value, cause):
    with pytest.raises(ValueError, match=cause):
        TimeReader(pattern).read(value, BERLIN)


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("YYYY-MM-dd", "write yyyy"),
        ("yyyy-mm-dd", "write MM"),
        ("yyyy-MM-DD", "write dd"),
        ("yyyy-MM-dd hh:mm", "write HH"),
        ("yyyy-MM-dd HH:MM", "write mm"),
        ("yyyy-MM-dd HH:mm:SS", "write ss"),
        ("YYYY-MM-dd 'W'ww", "write yyyy"),
        ("u-MM-dd", "write yyyy"),
        ("mm/dd/yyyy HH:MM", "write MM"),
        ("yyyy-MM-dd HH:mm:ss.sss", "write SSS"),
        ("%Y-%m-%d", "strftime"),
        ("miliseconds", "Did you mean 'milliseconds'?"),
        ("yyyy 'at", "character 6"),
        ("yyyy[-MM", "character 5"),
    ],
)
@pytest.mark.parametrize("kind", [TimeReader, TimeWriter])
def test_a_pattern_that_would_give_wrong_times_is_refused(kind, pattern, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        kind(pattern)


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("MMM d HH:mm:ss", "no year"),
        ("yyyy-dd", "no month"),
        ("yyyy-MM HH", "no day"),
        ("yyyy-MM-dd HH:ss", "no minute"),
    ],
)
def test_a_pattern_with_a_gap_is_refused_for_reading_only(pattern, cause):
    assert TimeWriter(pattern).write(SUNDAY)
    with pytest.raises(ValueError, match=cause):
        TimeReader(pattern)


@pytest.mark.parametrize(("pattern", "expected"), [("yyyy-ww", "2025-01"), ("yyyy-MM-dd ww", "2024-12-31 01")])
def test_the_year_beside_a_week_alone_is_that_of_the_week(pattern, expected):
    assert TimeWriter(pattern).write(datetime(2024, 12, 31, tzinfo=BERLIN)) == expected
