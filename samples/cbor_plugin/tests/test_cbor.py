import pytest
from pointsmith_cbor.decoder import decode
from pointsmith_cbor.helpers import from_base64, from_hex

from pointsmith import Reject


@pytest.mark.parametrize(
    ("encoded", "expected"),
    [
        ("a2617601616c82f5f6", {"v": 1, "l": [True, None]}),
        ("bf6176f93e00ff", {"v": 1.5}),
        ("c249010000000000000000", 2**64),
        ("a201022103", {"1": 2, "-2": 3}),
        ("43010203", "AQID"),
        ("c11a66322ec0", "2024-05-01T12:00:00+00:00"),
        ("c48221190866", 21.5),
        ("d9d9f7a1617601", {"v": 1}),
        ("d9ffee05", 5),
        ("d9010283030102", [1, 2, 3]),
        ("d82550" + "00" * 15 + "01", "00000000-0000-0000-0000-000000000001"),
        ("82f7f0", [None, None]),
    ],
)
def test_items_become_json_values(encoded, expected):
    assert decode(bytes.fromhex(encoded)) == expected


@pytest.mark.parametrize(
    ("encoded", "reason"),
    [
        ("", "not CBOR"),
        ("a26176", "not CBOR"),
        ("a2617601617602", "not CBOR"),
        ("0102", "ends at byte 1 of 2"),
        ("a20101613102", "same as text"),
        ("d8236161", "no counterpart"),
        (b'{"v": 1}'.hex(), "not CBOR"),
    ],
)
def test_what_would_be_misread_is_rejected(encoded, reason):
    with pytest.raises(Reject, match=reason):
        decode(bytes.fromhex(encoded))


def test_helpers_read_text():
    assert from_base64("oWF2AQ==") == from_hex("a1617601") == {"v": 1}
