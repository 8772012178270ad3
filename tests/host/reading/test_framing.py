import bz2
import gzip
import io
import json
import lzma
import zipfile

import pyarrow
import pytest
from pydantic import ValidationError

from pointsmith import Limits, PointsmithError
from pointsmith.reading.framing import Framing, read_batches, read_file

ONE, TWO, THREE = b'{"v":1}', b'{"v":2}', b'{"v":3}'


def batches(data, name="in.json", *, reads_json=True, message_size=2**25, **settings):
    stream = io.BytesIO(data) if isinstance(data, bytes) else data
    limits = Limits(message_size=message_size)
    return list(read_batches(stream, Framing(**settings), origin="in", name=name, limits=limits, reads_json=reads_json))


def read(*arguments, **settings):
    """Each message's bytes, or its fault's text."""
    return [
        batch.faults.get(index, payload)
        for batch in batches(*arguments, **settings)
        for index, payload in enumerate(batch.payloads)
    ]


def places(*arguments, **settings):
    return [f"{batch.unit} {place}" for batch in batches(*arguments, **settings) for place in batch.places]


class Endless(io.RawIOBase):
    def __init__(self, start, filler):
        self.next, self.filler, self.served = start, filler, 0

    def read(self, size):
        data, self.next = self.next, self.filler * (2**16 // len(self.filler))
        self.served += len(data)
        return data


@pytest.mark.parametrize("name", ["in.jsonl", "in.json"])
@pytest.mark.parametrize(
    "data",
    [
        b'\xef\xbb\xbf{"v":1}\r\n\r\n{"v":2}',
        b'\n{"v":1}\n \t\n{"v":2}\n\n  ',
        b'{"v":1}\r{"v":2}\r',
        b'\xef\xbb\xbf{"v":1}\n\xef\xbb\xbf{"v":2}\n',
        '{"v":1}\r\n{"v":2}\r\n'.encode("utf-16"),
        '\ufeff{"v":1}\n{"v":2}'.encode("utf-16-be"),
        '{"v":1}\n{"v":2}'.encode("utf-32"),
    ],
)
def test_any_way_of_saving_two_messages_gives_those_two(data, name):
    assert read(data, name) == [ONE, TWO]


@pytest.mark.parametrize("name", ["a.ndjson", "A.JSONL", "a.jsonl.1", "a.jsonl-20240101"])
def test_a_bad_line_is_passed_on_with_its_number(name):
    data = ONE + b"\n\noffline\n" + TWO + b"\n"
    assert read(data, name) == [ONE, b"offline", TWO]
    assert places(data, name) == ["line 1", "line 3", "line 4"]


def test_a_pretty_document_in_a_lines_file_names_the_setting():
    assert "`format: document`" in read(b"[\n" + ONE + b"\n]\n", "in.jsonl")[0]


def test_format_overrides_the_name():
    assert read(b"bad\n" + ONE, "in.json", format="lines") == [b"bad", ONE]
    assert read(b'{\n"v":1}', "in.jsonl", format="document") == [b'{\n"v":1}']
    assert read(ONE + TWO, "in.jsonl", format="whole") == [ONE + TWO]


def test_an_unfinished_last_line_is_a_fault():
    first, fault = read(ONE + b'\n{"v":', "in.jsonl")
    assert first == ONE and "cut off" in fault


def test_documents_may_be_joined_or_pretty_and_keep_every_byte():
    odd = b'{\n "n": 1' + b"0" * 5000 + b', "f": 1.10, "x": NaN, "s": "\\ud83d \xc3\xa9"\n}'
    data = ONE + TWO + b"\n\x1e" + odd + b' [] "text" null 12'
    assert read(data) == [ONE, TWO, odd, b"[]", b'"text"', b"null", b"12"]
    assert places(data)[:4] == ["line 1", "line 1", "line 2", "line 4"]


@pytest.mark.parametrize(
    ("broken", "said"),
    [
        ('{"é": -}', "line 2, column 7"),
        ('{"a":nan}\n{"v":3}', "line 2, column 6"),
        ('{"a":1,}\n{"v":3}', "line 2, column 8"),
        ('{"a": [1,', "cut off: it ends at line 2, column 10"),
        ('{"a": "tex', "cut off: it ends inside the string that starts at line 2, column 7"),
        ("<html>", "looks like HTML"),
        ("2024-01-01 started", "line 2, column 5"),
        ("[" * 100_000, "limits.depth"),
    ],
    ids=lambda value: value[:12],
)
def test_broken_syntax_ends_a_document_and_says_where(broken, said):
    first, fault = read(ONE + b"\n" + broken.encode())
    assert first == ONE and said in fault


@pytest.mark.parametrize("name", ["in.jsonl", "in.json"])
def test_latin_1_needs_its_setting_and_costs_only_its_message(name):
    data = '{"city":"Malmö"}\n{"v":1}\n'.encode("latin-1")
    fault, second = read(data, name)
    assert "`encoding:`" in fault and second == ONE
    assert read(data, name, encoding="latin-1") == ['{"city":"Malmö"}'.encode(), ONE]


def test_bytes_outside_the_given_encoding_are_a_fault():
    fault, second = read(b'{"a":"\x81"}\n' + ONE, "in.jsonl", encoding="cp1252")
    assert "not cp1252" in fault and second == ONE


def test_utf_16_without_a_mark_names_the_setting():
    data = ONE.decode().encode("utf-16-le")
    assert "utf-16-le" in read(data)[0]
    assert read(data, encoding="utf-16-le") == [ONE]


def zipped(members):
    with zipfile.ZipFile(output := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return output.getvalue()


COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pyarrow.compress(data, "zstd", asbytes=True),
    "lz4": lambda data: pyarrow.compress(data, "lz4", asbytes=True),
    "zip": lambda data: zipped({"in.jsonl": data, "__MACOSX/._in.jsonl": b"x"}),
}


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_files_open_by_extension_and_a_cut_is_a_fault(suffix):
    lines = [b"bad", *(b'{"v":%d}' % number for number in range(20_000))]
    data = COMPRESSORS[suffix](b"\n".join(lines))
    assert read(data, f"in.jsonl.{suffix}") == lines
    *before, fault = read(data[:-30], f"in.jsonl.{suffix}")
    assert before == lines[: len(before)] and "cut off or damaged" in fault


def test_a_zip_of_several_files_is_refused():
    assert "holds 2 files" in read(zipped({"a.json": ONE, "b.json": TWO}), "in.zip")[0]


def test_a_lost_connection_is_not_taken_for_damaged_data():
    class Dropped(io.RawIOBase):
        def read(self, size):
            raise ConnectionResetError

    with pytest.raises(ConnectionResetError):
        read(Dropped(), "in.json.gz")


def test_each_streams_the_array_that_its_pointer_names():
    data = b'{"skip":{"a/b":[0]},"d":[0,{"a/b":[ 1.50 ,"x",\n{"v":1},[2] ]}]} {"d":[0,{"a/b":[null]}]}'
    assert read(data, each="/d/1/a~1b") == [b"1.50", b'"x"', ONE, b"[2]", b"null"]
    assert read(b"[]", each="") == []


def test_elements_are_placed_by_line_unless_they_share_one():
    assert places(b"[\n1,\n\n2]", each="") == ["line 2", "line 4"]
    assert places(b"[1,2]", each="") == ["element 1", "element 2"]


@pytest.mark.parametrize(
    ("data", "said"),
    [(b'{"item":[1]}', "Did you mean 'item'?"), (b'{"items":null}', "That is null"), (b"[1]", 'each: ""')],
)
def test_a_document_without_the_array_is_a_fault(data, said):
    fault, following = read(data + b'{"items":[7]}', each="/items")
    assert "no array at /items" in fault and said in fault and following == b"7"


def test_a_number_at_the_end_of_a_cut_array_is_not_taken_for_whole():
    first, fault = read(b"[10,12", each="")
    assert first == b"10" and "cut off" in fault


def test_keep_passes_parts_from_before_and_after_the_array():
    data = b'{"site":{"id":7,"x":0},"items":[1,2],"list":[0,{"n":1.10}],"rest":3}'
    (batch,) = batches(data, each="/items", keep=["/site/id", "/list/1", "/absent"])
    assert batch.payloads == [b"1", b"2"]
    assert batch.envelope == b'{"site":{"id":7},"list":[null,{"n":1.10}]}'


def test_no_element_goes_out_without_the_envelope_that_a_break_lost():
    (fault,) = read(b'{"items":[1,2],"site":', each="/items", keep=["/site"])
    assert "cut off" in fault


def test_a_large_neighbour_of_the_array_is_passed_over():
    neighbour = json.dumps({"rows": [{"text": "x" * 1000}] * 3000}).encode()
    assert read(b'{"other":%b,"items":[1]}' % neighbour, each="/items", message_size=2000) == [b"1"]


def test_each_applies_to_every_line_and_a_bad_line_costs_itself():
    one, two, fault, three = read(b"[1,2]\nbad\n[3]\n", "in.jsonl", each="")
    assert (one, two, three) == (b"1", b"2", b"3") and "line 2, column 1" in fault


def test_as_array_wraps_the_good_lines():
    fault, array = read(ONE + b"\nbad\n" + TWO, as_array=True)
    assert "line 2" in fault and json.loads(array) == [{"v": 1}, {"v": 2}]
    assert read(ONE + b"\n" + TWO, as_array=True, each="") == [ONE, TWO]
    assert "limits.message_size" in read((ONE + b"\n") * 20, as_array=True, message_size=100)[0]


@pytest.mark.parametrize("padding", [200, 2**21])
def test_a_line_or_element_past_the_limit_costs_itself(padding):
    large = json.dumps(["x" * 50] * (padding // 50)).encode()
    for found in (
        batches(b"\n".join([ONE, large, TWO]), "in.jsonl", message_size=100),
        batches(b"[%b,%b,%b]" % (ONE, large, TWO), each="", message_size=100),
    ):
        first, fault, last = found
        assert (first.payloads, last.payloads) == ([ONE], [TWO])
        assert "limits.message_size" in fault.faults[0] and len(fault.payloads[0]) <= 4096


@pytest.mark.parametrize("settings", [{}, {"format": "whole"}])
def test_a_document_past_the_limit_is_refused_without_reading_it_all(settings):
    stream = Endless(b"[", b'"abcdefg",')
    (fault,) = read(stream, message_size=2**20, **settings)
    assert "limits.message_size" in fault and "`each:`" in fault and stream.served < 4 * 2**20


def test_other_decoders_get_the_bytes_untouched():
    binary = b"\xff\xfe\x00\n\x01"
    assert read(binary, "in.cbor", reads_json=False) == [binary]
    assert read(b"a\xe9\nb", "in.jsonl", reads_json=False) == [b"a\xe9", b"b"]
    assert read(b"a\xe9", "in.txt", reads_json=False, encoding="latin-1") == ["aé".encode()]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"%b\noffline\n%b\n" % (ONE, TWO), [ONE, b"offline", TWO]),
        (b"offline\n%b\n" % ONE, [b"offline", ONE]),
        (b"[INFO] started\n%b\n" % ONE, [b"[INFO] started", ONE]),
        (b'{"v":\n%b\n%b\n' % (TWO, THREE), [b'{"v":', TWO, THREE]),
        (b'{"v":"a\n%b\n' % TWO, [b'{"v":"a', TWO]),
        (b'{\n  "v": 1\n}\n{\n}', [b'{\n  "v": 1\n}', b"{\n}"]),
        (b"[\n%b\n]" % ONE, [b"[\n%b\n]" % ONE]),
        (ONE + TWO, [ONE, TWO]),
        (b"", []),
    ],
)
def test_standard_input_is_framed_as_its_content_suggests(data, expected):
    assert read(data, "-") == expected


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"each": "items"}, "not a JSON Pointer"),
        ({"keep": ["/a"]}, "needs `each`"),
        ({"each": "/a/b", "keep": ["/a"]}, "overlaps"),
        ({"each": "", "format": "whole"}, "cannot go with `each`"),
        ({"as_array": True, "format": "document"}, "format: lines"),
        ({"encoding": "latin-99"}, "no text encoding"),
        ({"encoding": "base64"}, "no text encoding"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, said):
    with pytest.raises(ValidationError, match=said):
        Framing(**settings)


def test_a_file_that_cannot_be_opened_is_named(tmp_path):
    with pytest.raises(PointsmithError, match=r"Cannot read .*absent\.json: No such file"):
        list(read_file(tmp_path / "absent.json", Framing(), limits=Limits()))
