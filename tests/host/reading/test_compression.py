import bz2
import gzip
import io
import lzma

import pyarrow as pa
import pytest

from pointsmith import Batch, Limits
from pointsmith.reading.framing import Framing, Packing, read_batches, unpack_batch, was_left_packed

PACKERS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
}
LINES = [b'{"n": %d}' % number for number in range(3)]


def read(data, name="data", reads_bytes=False, **settings):
    """The good messages, and the faults' reasons."""
    batches = list(
        read_batches(
            io.BytesIO(data),
            Framing(**settings),
            origin=name,
            name=name,
            limits=Limits(),
            reads_json=not reads_bytes,
            reads_bytes=reads_bytes,
        )
    )
    good = [payload for each in batches for at, payload in enumerate(each.payloads) if at not in each.faults]
    return good, [reason for each in batches for reason in each.faults.values()]


def unpack(payloads, limits=None, reads_bytes=False, **settings):
    batch = Batch(payloads=payloads, origin="plant", times=range(len(payloads)), receipt="whole")
    packing = Packing(**settings)
    return list(unpack_batch(batch, packing, limits or Limits(), reads_bytes=reads_bytes, receipt_of=range))


@pytest.mark.parametrize("name", ["data", "-", "data.jsonl", "data.gz"])
@pytest.mark.parametrize("codec", PACKERS)
def test_every_member_is_read_whatever_the_name(codec, name):
    assert read(b"".join(PACKERS[codec](line + b"\n") for line in LINES), name) == (LINES, [])


@pytest.mark.parametrize("codec", PACKERS)
def test_data_that_is_cut_anywhere_is_a_fault(codec):
    first, second = (PACKERS[codec](line + b"\n") for line in LINES[:2])
    for size in range(1, len(second)):
        assert f"the {codec} data is cut off or damaged" in read(first + second[:size])[1][-1]


@pytest.mark.parametrize(("codec", "name"), [("gzip", "a.gz"), ("bzip2", "a.bz2"), ("xz", "a.xz"), ("zstd", "a.zst")])
def test_a_damaged_second_member_is_not_taken_for_the_end(codec, name):
    first, second = (PACKERS[codec](line + b"\n") for line in LINES[:2])
    assert "damaged" in read(first + b"?" + second[1:], name)[1][-1]


@pytest.mark.parametrize("size", [2**20 - 1, 2**20, 2**21, 2**21 + 1])
@pytest.mark.parametrize("codec", PACKERS)
def test_members_of_any_size_come_out_whole(codec, size):
    [batch] = unpack([PACKERS[codec](b"a" * size) * 2])
    assert (batch.payloads[0] == b"a" * size * 2, batch.faults) == (True, {})


def test_padding_and_a_name_that_outlived_its_compression_do_no_harm():
    assert read(gzip.compress(LINES[0]) + bytes(512)) == (LINES[:1], [])
    assert read(LINES[0], "a.json.gz") == (LINES[:1], [])


def test_a_job_that_decodes_bytes_gets_them_packed_unless_the_name_or_the_setting_says_otherwise():
    packed = gzip.compress(b"abc")
    assert read(packed, reads_bytes=True)[0] == [packed]
    assert read(packed, "a.gz", reads_bytes=True)[0] == [b"abc"]
    assert read(packed, "a.gz", reads_bytes=True, compression="none")[0] == [packed]
    assert read(packed, reads_bytes=True, compression="gzip")[0] == [b"abc"]
    assert unpack([packed], reads_bytes=True)[0].payloads == [packed]
    assert unpack([packed], compression="none")[0].payloads == [packed]
    assert unpack([packed], reads_bytes=True, compression="gzip")[0].payloads == [b"abc"]


def test_a_bad_payload_costs_only_itself_and_keeps_its_bytes():
    cut, huge = gzip.compress(LINES[0])[:-4], PACKERS["zstd"](b" " * 5000)
    [batch] = unpack([cut, gzip.compress(LINES[1]), huge, LINES[2]], Limits(message_size=1000))
    assert batch.payloads == [cut, LINES[1], huge, LINES[2]]
    assert list(batch.faults) == [0, 2]
    assert "cut off" in batch.faults[0]
    assert "limits.message_size" in batch.faults[2]
    assert batch.receipt == "whole"


def test_payloads_are_recoded_after_they_are_decompressed():
    sent = ["°C".encode("cp1252"), gzip.compress("°C".encode("cp1252")), "°C".encode("utf-16"), b"\x81"]
    [batch] = unpack(sent, encoding="cp1252")
    assert batch.payloads == ["°C".encode()] * 3 + [b"\x81"]
    assert list(batch.faults) == [3]


def test_a_batch_that_unpacks_to_much_comes_in_parts():
    parts = unpack([gzip.compress(b" " * 2**22)] * 4 + [b"\x1f\x8b\x08"])
    assert [part.receipt for part in parts] == [range(2), range(2, 4), range(4, 5)]
    assert [list(part.sequences) for part in parts] == [list(part.times) for part in parts] == [[0, 1], [2, 3], [4]]
    assert [list(part.faults) for part in parts] == [[], [], [0]]


def test_a_replay_unpacks_only_what_is_still_as_it_came():
    assert was_left_packed("read", b"{}")
    assert was_left_packed("decode", '"°C"'.encode("latin-1"))
    assert not was_left_packed("decode", '"°C'.encode())


def test_a_binary_value_with_only_gzips_first_two_bytes_is_left_alone():
    double = b"\x1f\x8b\xcc\xcc\xcc\x4c\x35\x40"
    [batch] = unpack([double])
    assert (list(batch.payloads), dict(batch.faults)) == ([double], {})
