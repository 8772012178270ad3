import random
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal

from pointsmith import Batch, Event, Point, Records, Row
from pointsmith.journal.commits import Commit, Expiry, Session, pack_commit, unpack_commit
from pointsmith.journal.messages import pack_messages, unpack_messages
from pointsmith.journal.rejects import Rejected

FIELDS = "payloads origin stream unit topic retained envelope params sequences places times keys headers faults".split()  # noqa: SIM905


def random_batch(chance):
    count = chance.randrange(1, 5)

    def each(make):
        return chance.choice([(), [make() for _ in range(count)]])

    return Batch(
        payloads=[chance.randbytes(chance.randrange(9)) for _ in range(count)],
        origin=chance.choice(["a.jsonl", "zähler/☃"]),
        stream=chance.choice(["", "s"]),
        sequences=chance.choice([range(7, 7 + count), sorted(chance.sample(range(2**62), count))]),
        topic=chance.choice(["", "half \udc80 a pair"]),
        retained=chance.random() < 0.5,
        envelope=chance.choice([None, b"", b'{"a": 1}']),
        params=chance.choice([{}, {"price": Decimal("0.10000000000000000001"), "list": [1, None]}]),
        times=each(lambda: chance.randrange(-(2**50), 2**50)),
        keys=each(lambda: chance.choice([None, chance.randbytes(3)])),
        headers=each(lambda: chance.choice([None, {"ü": "v"}])),
        faults=chance.choice([{}, {count - 1: "cut off"}]),
    )


def fields(batch):
    values = (getattr(batch, name) for name in FIELDS)
    return [list(value) if isinstance(value, range | tuple) else value for value in values]


def test_messages_come_back_as_they_were():
    chance = random.Random(1)
    for _ in range(200):
        batches = [random_batch(chance) for _ in range(chance.randrange(4))]
        assert list(map(fields, unpack_messages(pack_messages(batches)))) == list(map(fields, batches))


def test_many_messages_come_back_too():
    chance = random.Random(1)
    for count in 1024, 1025, 5000:
        for most in 1, 300:
            batch = Batch(payloads=[chance.randbytes(chance.randrange(most)) for _ in range(count)], origin="a")
            assert unpack_messages(pack_messages([batch]))[0].payloads == batch.payloads


def test_a_commit_comes_back_as_it_was():
    time, origin = datetime(2024, 1, 1, tzinfo=UTC), {"stream": "s", "sequence": 3}
    records = [
        Point(entity="e", name="n", time=time, value=2**63 + 1, tags={"a": "b"}, **origin),
        Event(entity="e", time=time, text="started", message=1, **origin),
        Row(table="t", values={"price": Decimal("1.10000000000000000001")}, message=2, **origin),
    ]
    commit = Commit(
        number=5,
        session=Session(replace_duplicates=True),
        memory={"state": {"gone": None, "\udc80": "1"}},
        records=Records.of(records),
        for_store=True,
        rejects=[Rejected.of(random_batch(random.Random(2)), 0, 17, stage="decode", reason="no")],
        expiry=Expiry(records_before=1, rejects_before=None, reject_bytes=2),
    )
    back = unpack_commit(pack_commit(commit), 5, by_store=True)
    assert list(back.records) == list(commit.records)
    assert replace(back, records=None) == replace(commit, records=None)
