"""Small helpers for any plugin: the wording of errors, secrets, times, JSON and optional libraries."""

from typing import TYPE_CHECKING

from pointsmith.base.lazy import on_first_use

if TYPE_CHECKING:
    from pointsmith.base.deadlines import Deadlines
    from pointsmith.base.disk import sync_folder
    from pointsmith.base.errors import counted, did_you_mean, encodable, shorten
    from pointsmith.base.headers import headers_by_name
    from pointsmith.base.json_path.path import JsonPath
    from pointsmith.base.numerals import Numeral, exact, plain, spelt
    from pointsmith.base.secrets import is_secret_name, keep_secret, redact
    from pointsmith.base.times import (
        Pick,
        TimeReader,
        TimeWriter,
        clock,
        iso,
        parse_iso,
        read_iso,
        to_datetime,
        to_micros,
    )
    from pointsmith.base.unsaved import read_bytes
    from pointsmith.base.yaml_text import yaml_reader
    from pointsmith.kit.extras import require
    from pointsmith.reading.decoding import parse_json
    from pointsmith.reading.settings_file import Document
    from pointsmith.records.batch import read_records
    from pointsmith.records.series import BySeries
    from pointsmith.records.shapes.flattener import ShapeCache
    from pointsmith.records.values import as_text, to_json
else:
    __getattr__ = on_first_use(__name__)

__all__ = [
    "BySeries",
    "Deadlines",
    "Document",
    "JsonPath",
    "Numeral",
    "Pick",
    "ShapeCache",
    "TimeReader",
    "TimeWriter",
    "as_text",
    "clock",
    "counted",
    "did_you_mean",
    "encodable",
    "exact",
    "headers_by_name",
    "is_secret_name",
    "iso",
    "keep_secret",
    "parse_iso",
    "parse_json",
    "plain",
    "read_bytes",
    "read_iso",
    "read_records",
    "redact",
    "require",
    "shorten",
    "spelt",
    "sync_folder",
    "to_datetime",
    "to_json",
    "to_micros",
    "yaml_reader",
]
