from datetime import timedelta
from pathlib import Path

import pytest

from pointsmith import Event, JobContext, Message, Output, Point, Property, Reject, Settings
from pointsmith.base.times import to_micros
from pointsmith.records.batch import read_records
from pointsmith.records.columns import build_tables
from pointsmith_plugins.atsd.processor import CommandsProcessor
from tests.support.awkward import T0, awkward_records, point, printed

ARRIVAL = T0 + timedelta(days=1)


def read(text):
    output = Output()
    processor = CommandsProcessor(Settings(), JobContext(name="job", folder=Path()))
    processor.process(Message(data=text, time=to_micros(ARRIVAL)), output)
    tables = zip(("point", "property", "event", "row", "message"), build_tables(output), strict=True)
    return sorted((record for kind, table in tables for record in read_records(kind, table)), key=lambda it: it.group)


def test_a_message_may_hold_several_commands_with_values_that_span_lines():
    commands = [
        'series s:1714564800  m:Temp=21.50 t:"a=b"="say ""hi""" x:Temp="one\r\n\nseries two" e:pump',
        'property e:pump t:disk k:id=a\\ v:fs=ext4 v:old="" ms:1714564800000 p:true',
        'message e:pump t:severity=major m:"it = broken"',
    ]
    records = read("\n" + " \r\n\r\n".join(commands))
    assert records == [
        point("Temp", 21.5, tags={"a=b": 'say "hi"'}),
        point("Temp", "one\r\n\nseries two", tags={"a=b": 'say "hi"'}),
        Property(entity="pump", type="disk", time=T0, key={"id": "a\\"}, values={"fs": "ext4", "old": ""}),
        Event(entity="pump", time=ARRIVAL, text="it = broken", tags={"severity": "major"}),
    ]
    assert printed("commands", records)[0] == "".join(command + "\n" for command in commands)


@pytest.mark.parametrize(
    ("time", "micros"),
    [
        ("d:2024-05-01T12:00:00Z", 0),
        ("d:2024-05-01T12:00:00.1Z", 100_000),
        ("d:2024-05-01T17:30:00.123456789+05:30", 123_456),
        ("d:2024-05-01T04:00:00-0800", 0),
        ("ms:1714564800007", 7000),
        ("s:1714564801", 1_000_000),
    ],
)
def test_every_form_of_time_is_read(time, micros):
    assert read(f"series e:p m:v=1 {time}")[0].time == T0 + timedelta(microseconds=micros)


def test_numbers_keep_their_type_and_digits():
    values = [record.value for record in read("series e:p m:a=18446744073709551615 m:b=-1.5E3 m:c=.5 m:d=+7 x:e=7")]
    assert list(map(repr, values)) == ["18446744073709551615", "-1500.0", "0.5", "7", "'7'"]


def test_nan_is_a_point_of_bad_quality_and_its_command_goes_on_whole():
    text = "series e:p m:a=NaN m:b=1 m:c=NaN"
    records = read(text)
    assert [(record.value, record.quality) for record in records] == [(None, 0), (1, 192), (None, 0)]
    assert printed("commands", records)[0] == text + "\n"


def test_a_blank_message_gives_nothing():
    assert read(" \r\n") == []


@pytest.mark.parametrize("seed", range(3))
def test_what_the_formatter_writes_is_read_back(seed):
    records = awkward_records(seed, kinds=(Point, Event), blank_names=False)
    assert read(printed("commands", records)[0]) == records


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("^seires e:p m:v=1", "Did you mean 'series'"),
        ('^{"v": 1}', "is not series, property or message"),
        ("^series m:v=1", "needs an entity"),
        ("^series e:p t:a=b", "needs a number"),
        ('^property e:p t:disk v:a=""', "a value that is not empty"),
        ("^property e:p v:a=1", "needs a type"),
        ('^message e:p m:""', "needs text"),
        ("series e:p ^m:v=1,5", "'1,5' is not a number"),
        ("series e:p ^m:v=Infinity", "not a number"),
        ("series e:p ^m:v=1e999", "too large"),
        ("series e:p ^m:v", "needs a name and a value"),
        ("series ^e:a=b m:v=1", "takes one value"),
        ("series e:p m:v=1 ^k:a=b", "has no field k:"),
        ("series e:p m:v=1 ^a:yes", "true or false"),
        ("series e:p ^e:q m:v=1", "a second e:"),
        ('series e:p ^m:"a b"=1', "hold a space"),
        ("series e:p m:v=1 s:1 ^ms:1000", "a second time"),
        ("series e:p m:v=1 ^d:2024-05-01T12:00:00", "with a zone"),
        ("series e:p m:v=1 ^d:2024-02-30T12:00:00Z", "there is no time"),
        ("series e:p m:v=1 ^s:1714564800000", "outside ATSD's range"),
        ("series e:p m:v=1 ^ms:-1", "outside ATSD's range"),
        ("series e:p x:v=two ^words", "'words' is not a field"),
        ('series e:p x:v=^"open ""still\nseries e:p m:v=1', "not closed"),
        ("series e:p x:v=^ m:v=1", "if it is empty"),
        ("series e:p x:v=a^=b", "'=' cannot stand here"),
        ('series e:p x:v=5^"', "cannot stand here"),
        ("message e:p ^t:severity=loud", "the severity 'loud'"),
        pytest.param("^series e:p m:v=1" + "".join(f" t:t{n}=1" for n in range(1025)), "1,025 tags", id="tags"),
        pytest.param("^series e:p x:v=" + "é" * 70_000, "longer than 131,072", id="size"),
        pytest.param("^series e:p x:v=" + "a" * 200_000, "longer than 131,072", id="bare"),
        pytest.param('series e:p x:v=^"' + "a" * 200_000 + '"', "within the 131,072", id="quoted"),
    ],
)
def test_an_invalid_command_is_a_reject_with_its_place_and_cause(text, words):
    """The ^ marks the place."""
    with pytest.raises(Reject) as caught:
        read('message e:p m:"two\nlines"\n' + text.replace("^", ""))
    assert words in caught.value.reason
    assert (caught.value.line, caught.value.column) == (3, text.index("^") + 1)


@pytest.mark.parametrize("shift", range(1, 7))
def test_a_long_command_is_called_long_wherever_the_limit_falls(shift):
    with pytest.raises(Reject, match="longer than 131,072"):
        read(f"series e:{'p' * shift}" + " m:a=1" * 30_000)


def test_the_documented_commands_pass_through_unmodified(shared):
    case = shared / "cases/mapping/docs-13-kafka-network"
    assert printed("commands", read((case / "input.txt").read_text()))[0] == (case / "expected.txt").read_text()
    for expected in shared.glob("cases/mapping/*/expected.txt"):
        assert printed("commands", read(expected.read_text()))[0].split() == expected.read_text().split()
