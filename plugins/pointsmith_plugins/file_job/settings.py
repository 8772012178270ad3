"""The file source's settings."""

import re
from collections.abc import Callable
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationError, ValidationInfo, field_validator, model_validator

from pointsmith.kit.files import Access, split_url
from pointsmith.kit.items import ItemList
from pointsmith.kit.placeholders import Placeholders, Template
from pointsmith.reading.framing import Framing

PathTemplate = Annotated[Template, Placeholders("ITEM", "TIME", "DATE_ITEM")]


class FileSettings(Framing, Access):
    path: list[PathTemplate] = Field(min_length=1, description="Files, folders, globs or URLs; - is standard input.")
    recursive: bool = Field(False, description="Whether sub-folders are searched too.")
    exclude: re.Pattern[str] | None = Field(None, description="A regular expression: paths with a match are skipped.")
    item_list: ItemList | None = Field(None, description="The values of ${ITEM} in `path`.")
    file_is_index: bool = Field(False, description="Whether `path` names lists of the files to read.")
    ignore_unchanged: bool | Literal["mtime"] = Field(
        True, description="false reads every file on each run. mtime trusts size and modification time alone."
    )
    delete: bool | Literal["always"] = Field(
        False, description="true removes a file once its records are committed; always, even if it gave none."
    )
    archive: str | None = Field(None, min_length=1, description="A folder or URL for a copy of each loaded file.")
    topic: str = Field("", description="The messages' topic.")

    @field_validator("path", mode="before", json_schema_input_type=str | list[str])
    @classmethod
    def _as_list(cls, value: object) -> object:
        return value if isinstance(value, list) else [value]

    @field_validator("path")
    @classmethod
    def _reachable(cls, paths: list[Template]) -> list[Template]:
        for path in paths:
            _check_location(path.text)
            if {"ITEM", "DATE_ITEM"} <= path.uses:
                raise ValueError("a path may use ${ITEM} or ${DATE_ITEM()}, but not both")
        return paths

    @field_validator("delete", "ignore_unchanged", mode="wrap")
    @classmethod
    def _three_ways(cls, value: object, check: Callable[[object], object], info: ValidationInfo) -> object:
        try:
            return check(value)
        except ValidationError:
            third = "always" if info.field_name == "delete" else "mtime"
            raise ValueError(f"should be true, false or {third}, not {value!r}") from None

    @field_validator("archive")
    @classmethod
    def _writable(cls, archive: str | None) -> str | None:
        return archive and _check_location(archive)

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        uses_item = any("ITEM" in path.uses for path in self.path)
        if uses_item and not self.item_list:
            raise ValueError("`path` uses ${ITEM}, so it needs an `item_list`")
        if self.item_list and not uses_item:
            raise ValueError("`item_list` needs ${ITEM} in `path`, as a file is read only once")
        if any(path.text == "-" for path in self.path):
            if len(self.path) > 1:
                raise ValueError("standard input (-) cannot be read together with other paths")
            for name in ("delete", "archive", "file_is_index"):
                if getattr(self, name):
                    raise ValueError(f"`{name}` is for files, and cannot go with standard input (-)")
        return self


def _check_location(location: str) -> str:
    scheme, _, server = split_url(location)[0].partition("://")
    if not location.strip():
        raise ValueError("the path is empty")
    if scheme in ("http", "https"):
        raise ValueError("a web address needs a source of `type: http`, with `url:`")
    if ":" in server.rpartition("@")[0]:
        raise ValueError("take the password out of the URL, and set `password` under `sftp` or `storage_options`")
    if "?" in server or "*" in server:
        raise ValueError("a host or bucket cannot have a wildcard")
    return location
