import io
import json
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime

import duckdb
import pytest

from pointsmith import Event, Property, Row
from pointsmith.records.formats import Format, QueryFormat, print_rows
from pointsmith.store.database import python_rows
from tests.support.awkward import T0, point, printed

D = "d:2024-05-01T12:00:00.000Z"
NS = "1714564800000000000"


class Terminal(io.StringIO):
    def isatty(self):
        return True


def rows_as(format, names, rows, out=None):
    out = out or io.StringIO()
    print_rows(format, out, names, rows)
    return out.getvalue()


def test_importing_the_formats_loads_no_heavy_library():
    code = "import sys, pointsmith.records.formats.table; print({'pyarrow', 'rich', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("format", Format)
def test_every_integer_keeps_its_digits(format):
    numbers = [9007199254740993, 18446744073709551615, -(10**400) - 1]
    text, _ = printed(format, [point(f"n{index}", number) for index, number in enumerate(numbers)])
    assert all(str(number) in text for number in numbers)


@pytest.mark.parametrize("format", Format)
def test_no_records_print_nothing_but_a_csv_header(format):
    assert printed(format)[0] == printed(format, [], [])[0]
    assert printed(format)[0].count("\n") == (format == "csv")


@pytest.mark.parametrize("format", ["commands", "lineprotocol"])
def test_what_a_format_cannot_express_is_counted(format):
    records = [Row(table="t", values={}), point("", group=1), point(tags={"": "x"}, group=2), point(group=3)]
    text, left_out = printed(format, records, records)
    assert text.count("\n") == 2
    assert sorted(left_out.values()) == [2, 4]


@pytest.mark.parametrize("format", ["jsonl", "csv", "lineprotocol"])
def test_a_batch_longer_than_a_chunk_keeps_each_name_with_its_value(format):
    lines = printed(format, [point(f"n{index}_", index) for index in range(17_000)])[0].splitlines()[-17_000:]
    assert all(f"n{index}_" in line and line.count(str(index)) >= 2 for index, line in enumerate(lines))


def test_csv_keeps_numbers_bare_and_marks_text():
    lines = printed("csv", [point(value=value) for value in (-5, -1e-7, "-5", "18", "", True)])[0].splitlines()
    assert [line.split(",")[4] for line in lines[1:]] == ["-5", "-1e-07", '"\'-5"', '"18"', '""', "true"]


def test_points_written_together_make_one_series_command():
    values = {"a": 350.0, "b": 239.81, "on": True, "off": False, "mode": "eco mode", "big": 1e21}
    records = [point(name, value, tags={"site": ""}) for name, value in values.items()]
    assert printed("commands", records)[0] == (
        f'series e:pump {D} t:site="" m:a=350 m:b=239.81 m:on=1 m:off=0 x:mode="eco mode" m:big=1e+21\n'
    )


def test_a_series_command_ends_at_another_write_or_a_repeated_name():
    records = [point("a"), point("a", "note"), point("a", 2), point("b", group=1), point("c", group=1, message=1)]
    assert [line.removeprefix(f"series e:pump {D} ") for line in printed("commands", records)[0].splitlines()] == [
        "m:a=1 x:a=note",
        "m:a=2",
        "m:b=1",
        "m:c=1",
    ]


def test_a_series_command_is_split_at_the_size_limit():
    records = [point(f"n{index}", "é" * 500) for index in range(300)]
    text, left_out = printed("commands", [*records[:5], point("huge", "x" * 131_072), *records[5:]])
    assert [130_000 < len(line.encode()) < 131_072 for line in text.splitlines()] == [True, True, False]
    assert text.count(" x:") == 300
    assert left_out == {"records too long for a command of 131,072 bytes": 1}


def test_commands_cut_times_to_the_millisecond_and_put_no_blank_in_a_name():
    record = point("oil\ntemp", None, quality=0, entity="hall 2", time=T0.replace(microsecond=999_999))
    assert printed("commands", [record])[0] == "series e:hall_2 d:2024-05-01T12:00:00.999Z m:oil_temp=NaN\n"


def test_a_command_that_was_read_is_printed_once_as_it_came():
    read = [point("a", command="series  m:a=1.0 e:P m:b=NaN"), point("b", None, quality=0, group=1, command="")]
    orphan = replace(read[1], message=1)
    assert printed("commands", [*read, orphan])[0] == f"series  m:a=1.0 e:P m:b=NaN\nseries e:pump {D} m:b=NaN\n"


def test_line_protocol_has_a_field_for_each_type():
    records = [point(value=value) for value in (18, 18.5, True, "x", 2**53 + 1, 2**63)]
    records += [point(quality=64), point(value=None, quality=0)]
    fields = ["value=18", "value=18.5", "boolean=true", 'text="x"', "integer=9007199254740993i"]
    fields += ['digits="9223372036854775808"', "value=1,quality=64i", "quality=0i"]
    assert printed("lineprotocol", records)[0].splitlines() == [f"v,entity=pump {field} {NS}" for field in fields]


def test_line_protocol_writes_properties_and_events_as_points():
    records = [
        Property(entity="e", type="disk", time=T0, key={"id": "a"}, values={"size": 2, "fs": "ext4"}),
        Event(entity="e", time=T0, text="up", tags={"entity": "x", "entity_": "y", "empty": ""}, group=1),
        point(time=datetime(2263, 1, 1, tzinfo=UTC), group=2),
    ]
    text, left_out = printed("lineprotocol", records)
    assert text.splitlines() == [
        f"disk.size,entity=e,id=a value=2 {NS}",
        f'disk.fs,entity=e,id=a text="ext4" {NS}',
        f'events,entity=e,entity_=x,entity__=y text="up" {NS}',
    ]
    assert "outside InfluxDB's range" in next(iter(left_out))


def test_a_table_repeats_its_heading_only_when_the_columns_change():
    first, second = [point("temp", 21.5)], [point("amps", 3)]
    third = [point("mode", "18", quality=64), Row(table="t", values={"温": "\x1b[2J", "n": None}, group=1)]
    assert printed("table", first, second, third)[0].splitlines() == [
        "entity  name  time                  value",
        "──────  ────  ────────────────────  ─────",
        "pump    temp  2024-05-01T12:00:00Z   21.5",
        "pump    amps  2024-05-01T12:00:00Z      3",
        "",
        "entity  name  time                  value  quality",
        "──────  ────  ────────────────────  ─────  ───────",
        'pump    mode  2024-05-01T12:00:00Z  "18"        64',
        "",
        "rows of 't'",
        "温       n",
        "───────  ─",
        r"\x1b[2J",
    ]


def test_a_table_keeps_its_columns_in_order_when_only_a_later_record_has_one():
    records = [point(tags={"a": "b"}), point(quality=0)]
    assert printed("table", records)[0].split()[:6] == ["entity", "name", "time", "value", "quality", "tags"]


def test_a_long_value_is_whole_in_a_pipe_and_pads_no_other_row():
    lines = rows_as("table", ["a", "b"], [("x" * 5000, 1), ("y", 2)]).splitlines()
    assert "x" * 5000 in lines[2]
    assert len(lines[3]) < 120


def test_a_terminal_wraps_long_text_inside_its_column(monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setenv("NO_COLOR", "1")
    reason = "the value at /temp is not a number, as the schema asks it to be"
    lines = rows_as("table", ["id", "reason"], [(123456789012345678, reason)], Terminal()).splitlines()
    assert max(map(len, lines)) <= 40
    assert " ".join(lines[2:]).split() == ["123456789012345678", *reason.split()]


@pytest.mark.parametrize("format", QueryFormat)
def test_rows_are_printed_before_the_last_is_read(format):
    out = io.StringIO()

    def rows():
        yield from ((index,) for index in range(6000))
        assert out.getvalue().count("\n") >= 4000

    assert rows_as(format, ["n"], rows(), out).count("\n") >= 6000


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("170141183460469231731687303715884105727", "170141183460469231731687303715884105727"),
        ("12345678901234567890.123456789", "12345678901234567890.123456789"),
        ("['nan'::DOUBLE, '-inf'::DOUBLE, NULL]", '["NaN","-Infinity",null]'),
        ("TIMESTAMP '2024-05-01 12:00:00.5'", '"2024-05-01T12:00:00.500000"'),
        ("{'d': DATE '2024-05-01', 't': TIME '12:30'}", '{"d":"2024-05-01","t":"12:30:00"}'),
        ("INTERVAL 14 MONTH", '"P14MT0H0M0S"'),
        ("-INTERVAL '1 day 90 minutes 0.25 seconds'", '"-P1DT1H30M0.25S"'),
        ("'00000000-0000-0000-0000-000000000001'::UUID", '"00000000-0000-0000-0000-000000000001"'),
        (r"'ok\xFF'::BLOB", r'"ok\\xff"'),
        ("MAP {1: [1, 2]::INT[2]}", '{"1":[1,2]}'),
    ],
)
def test_whatever_a_query_gives_is_valid_json(sql, expected):
    with duckdb.connect() as connection:
        rows = list(python_rows(connection.sql(f"SELECT {sql}").to_arrow_table()))
    assert rows_as("jsonl", ["v"], rows) == f'{{"v":{expected}}}\n'
    assert rows_as("csv", ["v"], rows).count("\n") == 2
    assert rows_as("table", ["v"], rows).count("\n") == 3


def test_repeated_column_names_lose_no_value():
    row = json.loads(rows_as("jsonl", ["a", "a", "a_2", "a"], [(1, 2, 3, T0)]))
    assert row == {"a": 1, "a_3": 2, "a_2": 3, "a_4": "2024-05-01T12:00:00Z"}


def test_a_query_as_csv_holds_no_formula_and_keeps_a_row_of_one_null():
    assert rows_as("csv", ["=a"], [("@b",), (-1,), (None,), (float("-inf"),)]) == "'=a\n'@b\n-1\n\"\"\n'-Infinity\n"


def test_an_empty_result_still_has_its_heading():
    assert rows_as("table", ["a", "b"], []) == "a  b\n─  ─\n"
