"""Seeded records whose text is as awkward as it can be."""

import io
import random
import struct
from datetime import UTC, datetime, timedelta

from pointsmith import Event, Point, Property, Records, Row
from pointsmith.records.formats import printer

T0 = datetime(2024, 5, 1, 12, tzinfo=UTC)
MARKS = [
    '"',
    '""',
    "'",
    ",",
    ";",
    "=",
    "+",
    "-",
    "@",
    "#",
    "\\",
    "\\\\",
    "\\n",
    "\\x5c",
    ":",
    "a",
    "B",
    "7",
    "é",
    "温",
    "😀",
]
BLANKS = [" ", "\n", "\r", "\r\n", "\t", "\x00", "\x1b[2J", "\u2028", "\x85"]
INTEGERS = [0, -1, 18, 2**53, 2**53 + 1, -(2**63), 2**63, 2**64 - 1, 10**40 + 1]


def point(name="v", value=1, *, second=0, **fields):
    return Point(**{"entity": "pump", "name": name, "value": value, "time": T0 + timedelta(seconds=second)} | fields)


def printed(format, *batches):
    """The text, and what was left out."""
    out = io.StringIO()
    writer = printer(format, out)
    for batch in batches:
        writer.write(Records.of(batch))
    writer.close()
    return out.getvalue(), dict(writer.left_out)


def awkward_records(seed, count=300, *, kinds=(Point, Property, Event, Row), blank_names=True):
    """Each is from a message of its own, and has a time of its own, in whole milliseconds."""
    rng = random.Random(seed)

    def text(pieces=MARKS + BLANKS):
        return "".join(rng.choices(pieces, k=rng.randint(1, 5)))

    def name():
        return text() if blank_names else text(MARKS)

    def value():
        any_float = struct.unpack("d", struct.pack("Q", rng.randrange(0x7FF << 52)))[0]
        return rng.choice([text(), text(), rng.choice(INTEGERS), rng.random() < 0.5, any_float, -18.0, 0.1])

    def some(make):
        return {name(): make() for _ in range(rng.randint(0, 2))}

    def record(index):
        common = {"entity": name(), "time": T0 + timedelta(milliseconds=index), "message": index}
        kind = rng.choice([kinds[0], *kinds])
        if kind is Point:
            return Point(name=name(), value=value(), tags=some(text), **common)
        if kind is Property:
            return Property(type=name(), key=some(text), values=some(value) | {"v": value()}, **common)
        if kind is Event:
            return Event(text=text(), tags=some(text), **common)
        return Row(table=name(), values=some(lambda: [value(), None]), message=index)

    return [record(index) for index in range(count)]
