import json
import pickle
from decimal import Decimal
from typing import Any

from pydantic import SecretStr

from pointsmith import Settings
from pointsmith.base.numerals import as_numerals, exact, plain, spelt
from pointsmith.base.yaml_text import to_yaml, yaml_reader
from pointsmith.reading.settings_file import Document


class Mixed(Settings):
    text: str
    secret: SecretStr
    whole: int
    fraction: float
    either: str | int
    anything: Any


def test_each_setting_gets_an_oddly_spelt_number_in_its_own_type(tmp_path):
    text = "{text: 1.10, secret: 007, whole: 007, fraction: 1.10, either: 007, anything: [007, 1.10]}"
    document = Document.read(tmp_path / "job.yaml", text)
    read = pickle.loads(pickle.dumps(document.validate(Mixed, document.values, ())))
    assert (read.text, read.secret.get_secret_value()) == ("1.10", "007")
    assert repr((read.whole, read.fraction, read.either)) == "(7, 1.1, 7)"
    assert (read.anything, json.dumps(read.anything)) == ([7, 1.1], "[7, 1.1]")
    assert repr((plain(read.anything), exact(read.anything))) == "([7, 1.1], [7, Decimal('1.10')])"
    assert spelt(read.anything) == ["007", "1.10"]


def test_keys_that_are_equal_as_numbers_stay_apart():
    assert yaml_reader().load("{1.1: a, 1.10: b, 1: c, <<: {01: d}}") == {1.1: "a", "1.10": "b", 1: "c", "01": "d"}


def test_yaml_is_written_as_it_was_read():
    text = 'a: 007\nb: 1.10\nc: 1.5\nd: "\\N"\n'
    assert to_yaml(yaml_reader().load(text)) == text


def test_a_decimal_goes_through_a_float_with_every_digit():
    number = Decimal("0.12345678901234567890120")
    (passed,) = as_numerals([number])
    assert isinstance(passed, float)
    assert str(exact(passed)) == str(number)
