"""Lookup tables: their settings, and reading their CSV and JSON files in the host."""

import csv
import io
import json
import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, Literal

from pydantic import Field, model_validator

from pointsmith.api.settings import JobPath, Settings
from pointsmith.base.errors import JobError, did_you_mean, shorten
from pointsmith.base.exact_json import as_text
from pointsmith.base.unsaved import read_bytes
from pointsmith.scripting.values import number_or_text

_DELIMITERS = ",;\t|"

_Rows = Iterator[tuple[str, dict[str, Any]]]
"""Each row, after where users find it."""


class Lookup(Settings):
    """A table for `app.Lookup`. A bare path will do."""

    path: JobPath = Field(description="A CSV file with a header, or a .json file: an object, or an array of objects.")
    key: str | None = Field(None, description="The column to look in. Default: the first.")
    value: str | None = Field(None, description="The column to give. Default: the whole row, as a dict.")
    numbers: list[str] = Field([], description="The CSV columns that hold numbers. The others are text.")
    decimal: Literal[".", ","] = Field(".", description="The decimal mark in those columns.")
    delimiter: str | None = Field(
        None,
        min_length=1,
        max_length=1,
        description="Default: the comma, semicolon, tab or bar, whichever the most lines have.",
    )
    skip_lines: int = Field(0, ge=0, description="How many lines, such as a title, come before the CSV header.")
    encoding: str = Field("utf-8", description="The file's encoding, such as cp1252 or utf-16.")

    @model_validator(mode="before")
    @classmethod
    def _from_bare_path(cls, value: Any) -> Any:
        return value if isinstance(value, dict | cls) else {"path": value}

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> dict[str, Any]:
        return {"anyOf": [{"type": "string"}, handler(schema)]}


def lookup_key(key: Any) -> str | None:
    """Keys are text, so that 7, 7.0 and "7" find the same entry."""
    if isinstance(key, float) and key.is_integer():
        key = int(key)
    return None if key is None else as_text(key, "a lookup's key")


def read_lookup(name: str, lookup: Lookup) -> dict[str, Any]:
    """Its entries by key. Raises `JobError`."""
    try:
        text = io.TextIOWrapper(io.BytesIO(read_bytes(lookup.path)), lookup.encoding).read().removeprefix("\ufeff")
        if lookup.path.suffix.lower() != ".json":
            return _index(_csv_rows(text, lookup), lookup)
        data = json.loads(text)
        if isinstance(data, dict):
            return {key: _entry(f"the entry {key!r}", row, lookup.value) for key, row in data.items()}
        if not isinstance(data, list) or not all(isinstance(row, dict) and row for row in data):
            raise ValueError("it must hold an object, or an array of objects")
        return _index(((f"element {index}", row) for index, row in enumerate(data)), lookup)
    except OSError as error:
        problem = f"{error.strerror}"
    except UnicodeError:
        problem = f"it is not {lookup.encoding} text. Set the lookup's `encoding`, or save it as UTF-8"
    except (ValueError, TypeError, LookupError) as error:
        problem = str(error)
    raise JobError(f"The lookup {name!r} cannot be read from {lookup.path}: {problem}")


def _index(rows: _Rows, lookup: Lookup) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    column = lookup.key
    for where, row in rows:
        column = column or next(iter(row))
        key, entry = lookup_key(_entry(where, row, column)), _entry(where, row, lookup.value)
        if not key:
            raise ValueError(f"{where} has no key in the column {column!r}")
        if entries.setdefault(key, entry) != entry:
            raise ValueError(f"{where} has the key {shorten(key)!r} again, with other values. Keys are in {column!r}.")
    return entries


def _entry(where: str, row: Any, column: str | None) -> Any:
    if column is None:
        return row
    if not isinstance(row, dict) or column not in row:
        columns = list(row) if isinstance(row, dict) else []
        hint = did_you_mean(column, columns) or f" It has {shorten(', '.join(columns)) or 'none'}."
        raise ValueError(f"{where} has no column {column!r}.{hint}")
    return row[column]


def _csv_rows(text: str, lookup: Lookup) -> _Rows:
    if "\0" in text:
        raise UnicodeError
    lines = _csv_lines(text, lookup)
    header_line, header = next(lines, (0, []))
    named = [column for column in header if column]
    if not named:
        raise ValueError("it is empty")
    if repeated := [column for column in named if named.count(column) > 1]:
        raise ValueError(f"the header, on line {header_line}, has the column {repeated[0]!r} twice")
    for line, cells in lines:
        if any(cell and not column for column, cell in zip_longest(header, cells)):
            raise ValueError(
                f"line {line} has a cell with no name in the header, which is line {header_line}. Set `skip_lines` if "
                "that is a title, or `delimiter`, or put quotes round a cell that holds the delimiter."
            )
        row: dict[str, Any] = {column: cell or "" for column, cell in zip_longest(header, cells) if column}
        for column in lookup.numbers:
            row[column] = _number(f"line {line}", _entry(f"line {line}", row, column), lookup.decimal)
        if cells != header:
            yield f"line {line}", row


def _csv_lines(text: str, lookup: Lookup) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, with their line numbers."""
    lines = io.StringIO(text).readlines()
    start, delimiter = lookup.skip_lines, lookup.delimiter
    if stated := re.match(r"sep=(.)\n", text):  # Excel's own way to say it.
        start, delimiter = max(start, 1), delimiter or stated[1]
    delimiter = delimiter or _likely_delimiter(lines[start:])
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield start + reader.line_num, cells
    except csv.Error as error:
        raise ValueError(f"line {start + reader.line_num} is not valid CSV ({error}). Check its quotes.") from None


def _likely_delimiter(lines: list[str]) -> str:
    """The one that the most lines have. The header alone might be a title."""
    unquoted = [re.sub('"[^"]*"', "", line) for line in lines[:100]]
    return max(_DELIMITERS, key=lambda delimiter: sum(delimiter in line for line in unquoted))


def _number(where: str, cell: str, mark: str) -> int | float | None:
    number = number_or_text(cell.translate({ord(","): ".", ord("."): ","}) if mark == "," else cell)
    if not isinstance(number, str):
        return number
    if cell:
        raise ValueError(f"on {where}, {shorten(cell)!r} is not a plain number with {mark!r} as its `decimal` mark")
    return None
