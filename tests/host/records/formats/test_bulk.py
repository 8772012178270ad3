"""Many points are spelt in Arrow, and few in Python. The lines are the same."""

import math
import random
import struct
import subprocess
import sys
from functools import partial

import pytest

from pointsmith import Point, Records
from pointsmith.base.times import EARLIEST, LATEST, to_datetime
from pointsmith.records.formats import (
    csv_blocks,
    csv_lines,
    json_blocks,
    json_lines,
    one_ahead,
    protocol_lines,
    spelling,
)
from pointsmith_plugins.influxdb import lines as influxdb_lines
from pointsmith_plugins.influxdb.settings import InfluxSettings

TEXTS = ["pump", "", "a b,c=d", '"', "=1+1", "#x", "\\", "line\nbreak", "\u2028", "zähler ☃", "18", "time", "a_text"]
EDGES = [0.0, -0.0, 1e-4, 1e9, 1e10, 1e15, 1e16, 1e21, 1e-7, 5e-324, 0.1 + 0.2]
INFLUX_END = (2**63 - 2) // 1000
TIMES = [0, -1, 10**6, 1_700_000_000_020_000, EARLIEST, LATEST, INFLUX_END, INFLUX_END + 1, -INFLUX_END - 1]


def random_value(chance):
    sign, edge = chance.choice([1, -1]), chance.choice(EDGES)
    return chance.choice(
        [
            sign * chance.choice([edge, math.nextafter(edge, 0), math.nextafter(edge, math.inf)]),
            sign * 10 ** chance.uniform(-6, 12),
            round(chance.uniform(-100, 100), chance.randrange(4)),
            float(chance.randrange(10 ** chance.randrange(12))),
            struct.unpack("d", chance.randbytes(8))[0],
            sign * chance.choice([chance.randrange(3000), 2**53 + chance.randrange(-2, 3), 10 ** chance.randrange(30)]),
            chance.choice([True, False, None, math.nan]),
            chance.choice(TEXTS),
        ]
    )


def random_point(chance):
    return Point(
        entity=chance.choice(TEXTS),
        name=chance.choice(TEXTS),
        time=to_datetime(chance.choice([chance.choice(TIMES), chance.randrange(EARLIEST, LATEST), 10**15])),
        value=random_value(chance),
        quality=chance.choice([192, 192, 192, 0]),
        tags=chance.choice([{}, {chance.choice(TEXTS): chance.choice(TEXTS)}]),
    )


@pytest.fixture(scope="module")
def records():
    chance = random.Random(1)
    mixed = Records.of([random_point(chance) for _ in range(6000)])
    alike = [
        Records.of([Point(entity="e", name="n", time=to_datetime(0), value=value, quality=quality)] * 3)
        for value, quality in ((1.5, 192), ("on", 192), (None, 0))
    ]
    return Records.concat([mixed, Records(mixed.points[4321:4330], *mixed.tables[1:]), *alike])


@pytest.mark.parametrize("lines", [json_lines, csv_lines, protocol_lines, partial(protocol_lines, measurement="a b")])
def test_lines_in_bulk_are_the_plain_ones(lines, records, monkeypatch):
    monkeypatch.setattr(spelling, "_BULK", math.inf)
    plain = list(map(repr, lines(records)))
    monkeypatch.setattr(spelling, "_BULK", 1)
    assert list(map(repr, lines(records))) == plain


@pytest.mark.parametrize(("blocks", "lines"), [(json_blocks, json_lines), (csv_blocks, csv_lines)])
def test_blocks_are_the_plain_lines(blocks, lines, records, monkeypatch):
    monkeypatch.setattr(spelling, "_BULK", math.inf)
    plain = "".join(lines(records)).encode()
    assert b"".join(blocks(records)) == plain
    monkeypatch.setattr(spelling, "_BULK", 1)
    monkeypatch.setattr(spelling, "_CHUNK", 1000)
    assert b"".join(blocks(records)) == plain


@pytest.mark.parametrize("measurement", [None, "a b"])
@pytest.mark.parametrize("all_have_lines", [False, True])
def test_influxdb_gets_the_same_requests_by_column(records, measurement, all_have_lines, monkeypatch):
    if all_have_lines:
        records = Records(
            records.points.filter([type(line) is str for line in protocol_lines(records)]), *records.tables[1:]
        )
    settings = InfluxSettings(url="http://127.0.0.1:1", database="d", batch_size=300, measurement=measurement)
    monkeypatch.setattr(influxdb_lines, "_SPELT_AT_ONCE", 1000)

    def requests(bulk):
        monkeypatch.setattr(spelling, "_BULK", bulk)
        batches = list(influxdb_lines.batches(records, settings, reasons := {}))
        assert (type(batches[0]) is list) == (bulk > 1 or not all_have_lines)
        return [(list(batch), batch[-1:][0], influxdb_lines.body_of(batch[1:])) for batch in batches], reasons

    assert requests(1) == requests(math.inf)


def test_a_value_beside_a_text_is_spelt_as_in_the_plain_way(records, monkeypatch):
    """A plugin's transform may leave such points."""
    points = records.points
    points = points.set_column(points.schema.get_field_index("text"), "text", points["text"].fill_null("left over"))
    monkeypatch.setattr(spelling, "_BULK", math.inf)
    plain = list(json_lines(both := Records(points, *records.tables[1:])))
    monkeypatch.setattr(spelling, "_BULK", 1)
    assert list(json_lines(both)) == plain


def test_one_ahead_gives_each_item_and_then_the_error():
    found = []
    with pytest.raises(ZeroDivisionError):
        for item in one_ahead(12 // divisor for divisor in (4, 3, 2, 1, 0)):
            found.append(item)
    assert found == [3, 4, 6, 12]


def test_one_ahead_works_after_the_main_thread_has_ended():
    program = (
        "import threading; from pointsmith.records.formats import one_ahead; main = threading.main_thread(); "
        "threading.Thread(target=lambda: (main.join(), print(*one_ahead(iter(range(4)))))).start()"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "0 1 2 3\n"
