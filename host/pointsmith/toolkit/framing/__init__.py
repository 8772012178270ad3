"""Cuts files, downloads and standard input into messages.

bytes -> unpack.py (decompress, recode) -> text.py (a sliding buffer) -> lines.py or documents.py -> batches.py
"""

from pointsmith.toolkit.framing.batches import frame, read_batches
from pointsmith.toolkit.framing.inputs import read_file, read_pipe
from pointsmith.toolkit.framing.marks import Changed, Mark, Span
from pointsmith.toolkit.framing.settings import Framing

__all__ = ["Changed", "Framing", "Mark", "Span", "frame", "read_batches", "read_file", "read_pipe"]
