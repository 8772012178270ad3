"""Item lists: the values that `${ITEM}` takes in turn, and the rows that `LOOKUP` searches."""

import csv
import io
import json
import re
import shlex
import subprocess
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from pydantic import Field, GetJsonSchemaHandler, field_validator, model_validator

from pointsmith.api.settings import JobContext, JobPath, Settings
from pointsmith.api.source import Run
from pointsmith.base.errors import JobError, PointsmithError, shorten
from pointsmith.base.json_path.path import JsonPath
from pointsmith.base.unsaved import read_bytes
from pointsmith.kit.http.errors import HttpError
from pointsmith.kit.http.settings import Connection, HttpUrl
from pointsmith.kit.placeholders import Scope

__all__ = ["ItemList", "Items", "load_items"]

_KINDS = ("items", "file", "url", "command", "query", "atsd_property")
_COMMAND_SECONDS = 60


class AtsdProperty(Settings):
    """Property records in an Axibase Time Series Database. Each gives an item: its key values, then its tag values."""

    url: HttpUrl = Field(description="The database's address.")
    type: str = Field(description="The property type.")
    entity: str = Field("*", description="An entity's name, or a pattern.")
    fields: list[str] = Field([], description="The keys and tags to take, or `entity`. Default: all keys and tags.")


class ItemList(Settings):
    """Where the items come from: one of the first six settings. A plain list stands for `items`."""

    items: list[str] | None = Field(None, description="The items themselves.")
    file: JobPath | None = Field(None, description="A text file with an item on each line.")
    url: HttpUrl | None = Field(None, description="An address that gives lines of text, or JSON for `json_path`.")
    command: list[str] | None = Field(None, min_length=1, description="A program that prints the items. No shell.")
    query: str | None = Field(None, description="SQL on the store. Each row is an item.")
    atsd_property: AtsdProperty | None = Field(None, description="Property records in ATSD.")
    json_path: str | None = Field(None, description="Picks the items from a file, URL or command that gives JSON.")
    separator: str = Field(",", min_length=1, max_length=1, description="Stands between the fields of an item.")
    filter: re.Pattern[str] | None = Field(None, description="A regular expression: only items with a match are kept.")
    discard_duplicates: bool = Field(False, description="Whether an item that repeats is dropped.")
    connection: Connection = Field(default_factory=Connection, description="For `url` and `atsd_property`.")

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, value: object) -> object:
        return {"items": value} if isinstance(value, list) else value

    @field_validator("command", mode="before", json_schema_input_type=list[str] | str | None)
    @classmethod
    def _split_command(cls, value: object) -> object:
        return shlex.split(value) if isinstance(value, str) else value

    @field_validator("json_path")
    @classmethod
    def _compiles(cls, path: str | None) -> str | None:
        if path is not None:
            JsonPath(path)
        return path

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in _KINDS) != 1:
            raise ValueError(f"an item list needs exactly one of: {', '.join(_KINDS)}")
        if self.json_path and not (self.file or self.url or self.command):
            raise ValueError("`json_path` goes with `file`, `url` or `command`")
        return self

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {"anyOf": [{"type": "array", "items": {"type": ["string", "number"]}}, handler(core_schema)]}


@dataclass(frozen=True)
class Items:
    """An item list that has been loaded."""

    values: list[str]
    columns: list[str]
    """The names in a first line such as `#a,b,c`, or the keys of objects."""
    separator: str = ","

    def scope(self, plain: Scope, item: str) -> Scope:
        """The scope in which `${ITEM}` is this item."""
        return replace(plain, item=item, item_columns=self.columns, item_separator=self.separator)

    def params(self, item: str) -> dict[str, Any]:
        """The `Batch.params` of what was read for this item."""
        params: dict[str, Any] = {"item": item, "item_columns": self.columns} if self.columns else {"item": item}
        return params if self.separator == "," else params | {"item_separator": self.separator}


def load_items(settings: ItemList, job: JobContext, run: Run | None = None) -> Items:
    """The items, in order, without blank lines and `#` comments. Raises `PointsmithError` if they cannot be had.

    A source passes its `run`, which answers a query, and is told of an empty list. To it a missing file is one too,
    except in a full load, which would then delete the old rows.
    """
    if run and settings.file and not settings.file.exists() and not run.from_start:
        run.notice(f"The item list is empty: there is no file {settings.file}.")
        return Items([], [])
    lines, columns = _lines(settings, job, run)
    if settings.query is None and not settings.json_path and not settings.atsd_property:
        # Only text that people write has comments: a value from a database may well start with #.
        # A spreadsheet saves an empty row as separators, and may quote the header.
        lines = [line.strip() for line in lines if line.replace(settings.separator, "").strip()]
        if lines and lines[0].startswith(("#", '"#')):
            header = csv.reader([lines.pop(0).replace("#", "", 1)], delimiter=settings.separator)
            columns = [name.strip() for name in next(header, [])]
        lines = [line for line in lines if not line.startswith("#")]
    values = [line for line in lines if line and (not settings.filter or settings.filter.search(line))]
    if run and not values:
        picked = f": {settings.json_path} finds nothing in {_origin(settings)}" if settings.json_path else ""
        run.notice(f"The item list is empty{': `filter` keeps no item' if any(lines) else picked}.")
    return Items(list(dict.fromkeys(values)) if settings.discard_duplicates else values, columns, settings.separator)


def _lines(settings: ItemList, job: JobContext, run: Run | None) -> tuple[list[str], list[str]]:
    """The lines, and the names of their columns where the data has them."""
    if settings.items is not None:
        return settings.items, []
    if settings.query is not None:
        if run is None:
            raise JobError("Only a source's item list can be a `query`: the store is not open here.")
        return _table(run.query(settings.query), settings.separator)
    if settings.atsd_property:
        return _table(_properties(settings.atsd_property, settings.connection), settings.separator)
    origin = _origin(settings)
    try:
        text = _content(settings, job.folder).decode("utf-8-sig")
        if not settings.json_path:
            return list(io.StringIO(text, newline=None)), []
        return _table(list(_matches(settings.json_path, json.loads(text))), settings.separator)
    except UnicodeDecodeError:
        raise PointsmithError(f"The item list from {origin} is not UTF-8. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise PointsmithError(f"The item list from {origin} is not JSON, as `json_path` needs: {error}.") from None
    except OSError as error:
        raise PointsmithError(f"Cannot get the item list from {origin}: {error.strerror}.") from None


def _origin(settings: ItemList) -> object:
    return settings.file or settings.url or shlex.join(settings.command or ())


def _content(settings: ItemList, folder: Path) -> bytes:
    if settings.file:
        return read_bytes(settings.file)
    if settings.url:
        return _download(settings.connection, settings.url)
    return _output(settings.command or [], folder)


def _output(command: list[str], folder: Path) -> bytes:
    named = f"The item list's command, {shlex.join(command)},"
    try:
        done = subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=_COMMAND_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise PointsmithError(f"{named} did not end within {_COMMAND_SECONDS} s.") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise PointsmithError(f"{named} ended with status {done.returncode}. {shorten(said, 200)}".rstrip())
    return done.stdout


def _download(connection: Connection, url: str, query: object = None) -> bytes:
    from pointsmith.kit.http.session import Request, Session

    request = Request(url=url, home=url)
    if query is not None:
        headers = {"Content-Type": "application/json"}
        request = Request(url=url, home=url, method="POST", headers=headers, body=json.dumps(query).encode())
    with closing(Session(connection)) as session:
        download = session.download(request)
    download.refuse_html()
    with download.body:
        return download.body.read()


def _matches(path: str, document: Any) -> Iterable[Iterable[object]]:
    """The fields of each item. As in a mapping, a matched array stands for its elements."""
    matches = JsonPath(path).find(document).matches
    # By place, because `..` can match both an array and its elements.
    found = {place: value for match in matches for place, value in JsonPath.elements(*match)}
    return [value if isinstance(value, dict | list) else [value] for value in found.values()]


def _properties(wanted: AtsdProperty, connection: Connection) -> list[dict[str, object]]:
    url = wanted.url.rstrip("/") + "/api/v1/properties/query"
    query = {"type": wanted.type, "entity": wanted.entity, "startDate": "1970-01-01T00:00:00Z", "endDate": "now"}
    rows = []
    try:
        for record in json.loads(_download(connection, url, [query])):
            fields = record.get("key", {}) | record.get("tags", {})
            known = {"entity": record["entity"]} | fields
            rows.append({name: known.get(name) for name in wanted.fields or fields})
    except (ValueError, LookupError, TypeError, AttributeError):
        raise HttpError(url, "the answer is not a list of ATSD property records.") from None
    return rows


def _table(rows: Sequence[Iterable[object]], separator: str) -> tuple[list[str], list[str]]:
    """Objects are lined up by key, since one may lack a key of the others, or have them in another order."""
    keys = list({key: None for row in rows if isinstance(row, dict) for key in row})
    return [_joined(map(row.get, keys) if isinstance(row, dict) else row, separator) for row in rows], keys


def _joined(fields: Iterable[object], separator: str) -> str:
    """Several fields as a CSV row, so that `column` gets each back whole."""
    spelt = (json.dumps(cell, default=str) if isinstance(cell, bool | dict | list) else cell for cell in fields)
    cells = ["" if cell is None else str(cell) for cell in spelt]
    if len(cells) == 1:
        return cells[0]
    row = io.StringIO()
    csv.writer(row, delimiter=separator).writerow(cells)
    return row.getvalue().removesuffix("\r\n")
