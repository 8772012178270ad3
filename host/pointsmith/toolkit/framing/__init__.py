"""Cuts files, downloads and standard input into messages.

bytes -> unpack.py (decompress, recode) -> text.py (a sliding buffer) -> lines.py or documents.py -> batches.py

A broker's messages need no cutting: payloads.py only decompresses and recodes them.
"""

from pointsmith.toolkit.framing.batches import frame, read_batches
from pointsmith.toolkit.framing.inputs import read_file, read_pipe
from pointsmith.toolkit.framing.marks import Changed, Mark, Span
from pointsmith.toolkit.framing.payloads import unpack_batch, was_left_packed
from pointsmith.toolkit.framing.settings import Framing, Packing

__all__ = [
    "Changed",
    "Framing",
    "Mark",
    "Packing",
    "Span",
    "frame",
    "read_batches",
    "read_file",
    "read_pipe",
    "unpack_batch",
    "was_left_packed",
]
