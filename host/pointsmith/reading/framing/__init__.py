"""Cuts files, downloads and standard input into messages.

bytes -> unpack.py (decompress, recode) -> text.py (a sliding buffer) -> lines.py or documents.py -> batches.py

A broker's messages need no cutting: payloads.py only decompresses and recodes them.
"""

from pointsmith.reading.framing.batches import frame, read_batches
from pointsmith.reading.framing.compression import Damaged, codec_of, decompressed
from pointsmith.reading.framing.inputs import read_file, read_pipe
from pointsmith.reading.framing.marks import Changed, Extent, Mark
from pointsmith.reading.framing.payloads import unpack_batch
from pointsmith.reading.framing.payloads import was_left_packed as was_left_packed
from pointsmith.reading.framing.settings import Framing, Packing, Pointer, steps

__all__ = [
    "Changed",
    "Damaged",
    "Extent",
    "Framing",
    "Mark",
    "Packing",
    "Pointer",
    "codec_of",
    "decompressed",
    "frame",
    "read_batches",
    "read_file",
    "read_pipe",
    "steps",
    "unpack_batch",
]
