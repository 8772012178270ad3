"""The record formats, for the sinks that write text."""

from pointsmith.records.formats.base import Inexpressible, blocks
from pointsmith.records.formats.network_commands import MAX_COMMAND_BYTES, Command, command_name, commands
from pointsmith.records.formats.csv import CSV_COLUMNS, CSV_HEADER, csv_lines
from pointsmith.records.formats.jsonl import json_lines
from pointsmith.records.formats.lineprotocol import protocol_lines

__all__ = [
    "CSV_COLUMNS",
    "CSV_HEADER",
    "MAX_COMMAND_BYTES",
    "Command",
    "Inexpressible",
    "blocks",
    "command_name",
    "commands",
    "csv_lines",
    "json_lines",
    "protocol_lines",
]
