"""The standard modules that scripts may import."""

import zlib

import pytest

from pointsmith.base.errors import JobError


@pytest.mark.parametrize(
    ("module", "expression", "expected"),
    [
        ("decimal", "decimal.Decimal('1.005').quantize(decimal.Decimal('0.01'), decimal.ROUND_HALF_UP)", "1.01"),
        ("zlib", "zlib.decompress(zlib.compress(b'abc')), zlib.crc32(b'123456789')", "b'abc' 3421780262"),
        (
            "hashlib",
            "hashlib.new('sha256', b'abc').hexdigest()[:8], hashlib.md5().hexdigest()[:8]",
            "ba7816bf d41d8cd9",
        ),
        ("collections", "collections.Counter('abb').most_common(1)", "[('b', 2)]"),
        ("collections", "collections.namedtuple('P', 'x y')(1, 2).y, collections.deque('abc', 2)[0]", "2 b"),
        ("itertools", "list(itertools.chain.from_iterable(itertools.pairwise('abc')))", "['a', 'b', 'b', 'c']"),
    ],
)
def test_the_pure_parts_work_in_a_locked_down_worker(project, module, expression, expected):
    project.write_lines("inbox/a.jsonl", [{}])
    project.cli("run", project.job(f"import {module}\napp.WritePoint('v', ' '.join(map(str, [{expression}])))"))
    assert project.query("SELECT text FROM points") == [(expected,)]


@pytest.mark.parametrize(
    "line",
    [
        "from hashlib import file_digest",
        "from collections import UserString",
        "from collections import abc",
        "from decimal import DefaultContext",
        "import collections.abc",
    ],
)
def test_the_other_parts_are_refused(script, line):
    with pytest.raises(JobError):
        script(line)


def test_each_message_starts_from_the_decimal_context_of_init(script):
    parser = "print(Decimal(1) / 3)\ngetcontext().prec = 2\nprint(Decimal(1) / 3)"
    job = script(parser, init="from decimal import Decimal, getcontext\ngetcontext().prec = 4")
    assert job.printed() == job.printed() == ["0.3333", "0.33"]


def test_a_scripts_precision_does_not_round_times(script):
    parser = """
        import decimal
        decimal.getcontext().prec = 2
        print(DateFromUnixTime(1700000000.125), DateFromEpoch(input.Json["ms"], "ms"), input.Json.GetDate("iso"))
    """
    printed = script(parser).printed({"ms": "1700000000125", "iso": "2023-11-14T22:13:20.125Z"})
    assert printed == [" ".join(["2023-11-14 22:13:20.125000+00:00"] * 3)]


def test_unpacking_past_the_memory_limit_costs_that_message(project):
    packer = zlib.compressobj(1)
    large = b"".join(packer.compress(bytes(2**20)) for _ in range(200)) + packer.flush()
    project.write_lines("inbox/a.jsonl", [{"z": each.hex()} for each in (large, zlib.compress(b"abc"))])
    script = "import zlib\napp.WritePoint('n', len(zlib.decompress(bytes.fromhex(input.Json['z']))))"
    assert "limits.memory" in project.cli("run", project.job(script, limits={"memory": "200MiB"}), status=3).stderr
    assert project.query("SELECT value FROM points") == [(3,)]
