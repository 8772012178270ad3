"""Records as text: JSON lines, CSV, InfluxDB's line protocol and ATSD's network commands."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from importlib import import_module
from typing import TYPE_CHECKING, Any, TextIO

from pointsmith.base.lazy import on_first_use
from pointsmith.records.formats.base import Inexpressible, Printer, blocks, one_ahead

if TYPE_CHECKING:
    from pointsmith.records.formats.cells import cell_text
    from pointsmith.records.formats.csv import CSV_COLUMNS, CSV_HEADER, csv_blocks, csv_lines
    from pointsmith.records.formats.jsonl import json_blocks, json_lines
    from pointsmith.records.formats.lineprotocol import protocol_column, protocol_lines
    from pointsmith.records.formats.network_commands import MAX_COMMAND_BYTES, Command, command_name, commands
    from pointsmith.records.formats.spelling import joined_bytes
else:
    __getattr__ = on_first_use(__name__)

__all__ = [
    "CSV_COLUMNS",
    "CSV_HEADER",
    "MAX_COMMAND_BYTES",
    "Command",
    "Inexpressible",
    "blocks",
    "cell_text",
    "command_name",
    "commands",
    "csv_blocks",
    "csv_lines",
    "joined_bytes",
    "json_blocks",
    "json_lines",
    "one_ahead",
    "protocol_column",
    "protocol_lines",
]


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
    module = "network_commands" if format == Format.commands else Format(format)
    built: Printer = import_module(f"{__name__}.{module}").RecordPrinter(out)
    return built


def print_rows(format: str, out: TextIO, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Prints a query's result, whatever the types of its values."""
    import_module(f"{__name__}.{QueryFormat(format)}").print_rows(out, names, rows)
