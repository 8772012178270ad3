"""The settings that say how an input is unpacked and cut into messages."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from pointsmith.api.settings import Settings

Compression = Literal["auto", "none", "gzip", "zstd"]
Format = Literal["lines", "document", "whole"]

_POINTER = re.compile(r"(/([^~/]|~[01])*)*")
_LINES_NAME = re.compile(r"\.(jsonl|ndjson)([._-][\d_-]+)?(\.(gz|bz2|xz|zst|lz4|zip))?$", re.I)  # Rotated logs too.


def _check_pointer(pointer: str) -> str:
    if not _POINTER.fullmatch(pointer):
        raise ValueError(f'{pointer!r} is not a JSON Pointer. Write one like /data/items, or "" for the root')
    return pointer


Pointer = Annotated[str, AfterValidator(_check_pointer)]
"""The type of a setting that holds a JSON Pointer."""


def steps(pointer: str) -> tuple[str, ...]:
    """The keys in a JSON Pointer, unescaped."""
    return tuple(step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:])


class Packing(Settings):
    """How a file or payload is compressed and encoded. A source's settings inherit it, and its samples follow them."""

    compression: Compression = Field(
        default="auto", description="auto goes by the first bytes, unless the job decodes `bytes`."
    )
    encoding: str | None = Field(default=None, description="The text's encoding, unless it has a byte order mark.")

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")
        except LookupError:
            raise ValueError(f"there is no text encoding {name!r}. Examples: utf-8, latin-1, cp1252") from None
        return name


class Framing(Packing):
    """`Packing`, and the settings that cut an input into messages: `format`, `each`, `keep` and `as_array`.

    If a source's settings inherit it, the job's samples are cut as its input is.
    """

    format: Format | None = Field(
        default=None,
        description="lines: a message a line. document: a sequence of JSON values. whole: one message for the file. "
        "The default goes by the file's name.",
    )
    each: Pointer | None = Field(default=None, description='The array whose elements are the messages; "" is the root.')
    keep: tuple[Pointer, ...] = Field(default=(), description="With `each`: other parts, for input.Envelope.")
    as_array: bool = Field(default=False, description="Wraps the lines in one array, which is one message.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.as_array and self.format not in (None, "lines"):
            raise ValueError("`as_array` wraps lines, so it needs `format: lines`")
        if self.as_array and (self.each or self.keep):
            raise ValueError("`as_array` makes one message of all lines, so it cannot go with `each` or `keep`")
        if self.each is None:
            if self.keep:
                raise ValueError("`keep` needs `each`: without it, the whole document is the message")
            return self
        if self.format == "whole":
            raise ValueError("`format: whole` makes one message of the file, so it cannot go with `each`")
        for pointer in self.keep:
            if all(ours == theirs for ours, theirs in zip(steps(pointer), steps(self.each), strict=False)):
                raise ValueError(f"`keep` is for other parts of the document, but {pointer!r} overlaps `each`")
        return self

    def format_of(self, name: str, reads_json: bool) -> Format:
        if self.format:
            return self.format
        if self.as_array or _LINES_NAME.search(name):
            return "lines"
        return "document" if reads_json or self.each is not None else "whole"
