"""Prints records and query results. Each format is a module, imported when it is used."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from importlib import import_module
from typing import Any, TextIO

from pointsmith.records.formats.base import Printer

__all__ = ["Format", "Printer", "QueryFormat", "print_rows", "printer"]


class Format(StrEnum):
    table = "table"
    jsonl = "jsonl"
    csv = "csv"
    commands = "commands"
    lineprotocol = "lineprotocol"


class QueryFormat(StrEnum):
    table = "table"
    jsonl = "jsonl"
    csv = "csv"


def printer(format: str, out: TextIO) -> Printer:
    built: Printer = import_module(f"{__name__}.{Format(format)}").RecordPrinter(out)
    return built


def print_rows(format: str, out: TextIO, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Prints a query's result, whatever the types of its values."""
    import_module(f"{__name__}.{QueryFormat(format)}").print_rows(out, names, rows)
