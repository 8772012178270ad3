"""The file sink: appends JSON Lines or CSV to a file, or adds Parquet files to a folder."""

import csv
import fcntl
import json
import os
import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from pointsmith import JobContext, JobPath, PointsmithError, Settings, Sink
from pointsmith.kit import sync_folder
from pointsmith.records.formats import CSV_COLUMNS, CSV_HEADER, csv_blocks, json_blocks

if TYPE_CHECKING:
    import pyarrow as pa

    from pointsmith import Records

_BY_EXTENSION = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".parquet": "parquet"}
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
_CHUNK = 2**20
_RECORD_START = re.compile(rb"\n(point|property|event|row),")


class FileSinkSettings(Settings):
    path: JobPath = Field(description="The file to append to. For Parquet, the folder to add files to.")
    format: Literal["jsonl", "csv", "parquet"] | None = Field(None, description="Default: by the path's extension.")

    @field_validator("path", mode="before")
    @classmethod
    def _is_local(cls, path: Any) -> Any:
        if path == "-" or "://" in str(path):
            raise ValueError("the file sink writes to a local path. To print records, use `run --dry-run`")
        return path

    @model_validator(mode="after")
    def _has_format(self) -> Self:
        if self.path.suffix.lower() in _COMPRESSED:
            raise ValueError("the file sink does not compress text. Parquet is compressed")
        if not self.format and self.path.suffix.lower() not in _BY_EXTENSION:
            raise ValueError(f"set `format` to jsonl, csv or parquet, or end the path in {', '.join(_BY_EXTENSION)}")
        return self


class FileSink(Sink[FileSinkSettings]):
    def __init__(self, settings: FileSinkSettings, job: JobContext) -> None:
        super().__init__(settings, job)
        format = settings.format or _BY_EXTENSION[settings.path.suffix.lower()]
        self._target = _TARGETS[format](settings.path)
        self._pending: list[Records] = []
        job.outputs.add(os.path.abspath(settings.path))

    def check(self) -> str:
        path, is_folder = self.settings.path, isinstance(self._target, _ParquetFolder)
        nearest = next(each for each in (path, *path.parents) if os.path.exists(each))
        if not (nearest.is_dir() if is_folder or nearest != path else nearest.is_file()):
            kind = "a folder" if is_folder or nearest != path else "an ordinary file"
            raise PointsmithError(f"Cannot write to {path}: {nearest} is not {kind}. Choose another path.")
        if not os.access(nearest, os.W_OK):
            raise PointsmithError(f"Cannot write to {path}: this user may not write to {nearest}.")
        if nearest == path and isinstance(self._target, _CsvFile):
            with self._explained(), path.open("rb") as file:
                self._target.check_header(file.fileno())
        return f"{path} can be {'written' if nearest == path else 'created'}"

    def begin(self) -> None:
        with self._explained():
            self._target.prepare()

    def write(self, records: "Records") -> None:
        if len(records):
            self._pending.append(records)

    def flush(self) -> None:
        pending, self._pending = self._pending, []
        if pending:
            with self._explained():
                self._target.add(pending)

    def abort(self) -> None:
        self._pending = []

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else error
            raise PointsmithError(
                f"Cannot write to {self.settings.path}: {cause}. No part of this batch was kept, "
                "and the next run will write it."
            ) from error


class _TextFile(ABC):
    """Opened for each commit, and locked, so that it may be rotated, or shared by several jobs."""

    header = b""

    def __init__(self, path: Path) -> None:
        self._path = path

    def prepare(self) -> None:
        self.add([])

    def add(self, batches: list["Records"]) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if self._path.exists() and not self._path.is_file():
            raise PointsmithError(f"Cannot write to {self._path}: it is not an ordinary file.")
        with open(self._path, "a+b", buffering=0) as opened:
            file = opened.fileno()
            fcntl.flock(file, fcntl.LOCK_EX)
            self._mend(file)
            start = os.fstat(file).st_size
            try:
                if not start:
                    _append(file, self.header)
                    sync_folder(self._path.parent)
                for records in batches:
                    for block in self._blocks(records):
                        _append(file, block)
                os.fsync(file)
            except BaseException:
                os.ftruncate(file, start)
                raise

    def _mend(self, file: int) -> None:
        """Cuts off a record that a crash left unfinished. It was never committed, so it will be written again."""
        size = os.fstat(file).st_size
        end = self._end_of_lines(file, size)
        if end < size and self._is_torn(os.pread(file, size - end, end)):
            os.ftruncate(file, end)
        elif end < size:
            _append(file, b"\n")

    @abstractmethod
    def _blocks(self, records: "Records") -> Iterator[memoryview]: ...

    @abstractmethod
    def _end_of_lines(self, file: int, size: int) -> int:
        """Where the last record that has its line end stops."""

    @abstractmethod
    def _is_torn(self, tail: bytes) -> bool:
        """Not if it lacks only its line end, or someone else wrote it."""


class _JsonLinesFile(_TextFile):
    def _blocks(self, records: "Records") -> Iterator[memoryview]:
        return json_blocks(records)

    def _end_of_lines(self, file: int, size: int) -> int:
        for stop in range(size, 0, -4096):
            start = max(stop - 4096, 0)
            if (found := os.pread(file, stop - start, start).rfind(b"\n")) >= 0:
                return start + found + 1
        return 0

    def _is_torn(self, tail: bytes) -> bool:
        return b'{"kind":"'.startswith(tail[:9].rstrip(b"\0")) and not _is_json(tail)


class _CsvFile(_TextFile):
    header = CSV_HEADER.encode()
    _scanned = (0, 0)
    """The file's inode, and a place in it where a record is known to end."""

    def _blocks(self, records: "Records") -> Iterator[memoryview]:
        return csv_blocks(records)

    def check_header(self, file: int) -> None:
        first = os.pread(file, len(self.header) + 4, 0).removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
        if not self.header.startswith(first[: len(self.header)]):
            raise PointsmithError(
                f"Cannot append to {self._path}: its first line is not {CSV_HEADER.strip()}. Choose another path."
            )

    def _end_of_lines(self, file: int, size: int) -> int:
        """Only the count of quotes before a line break tells whether it is inside a value, so this reads forwards."""
        self.check_header(file)
        inode, end = self._scanned
        if inode != os.fstat(file).st_ino or end > size:
            inode, end = os.fstat(file).st_ino, 0
        quotes = 0
        for start in range(end, size, _CHUNK):
            chunk = os.pread(file, _CHUNK, start)
            quotes += chunk.count(b'"')
            before, stop = quotes, len(chunk)
            while (found := chunk.rfind(b"\n", 0, stop)) >= 0:
                before, stop = before - chunk.count(b'"', found, stop), found
                if before % 2 == 0:
                    end = start + found + 1
                    break
        self._scanned = inode, end
        return end

    def _is_torn(self, tail: bytes) -> bool:
        if _RECORD_START.search(tail):  # More likely a slip in an editor than a crash, so nothing is cut.
            raise PointsmithError(
                f"Cannot append to {self._path}: a quote is never closed, in the record that starts "
                f"{tail[:60].decode(errors='replace')!r}. Mend or remove that record."
            )
        if self.header.startswith(tail) or tail.count(b'"') % 2:
            return True
        csv.field_size_limit(max(csv.field_size_limit(), len(tail)))
        cells = next(csv.reader([tail.decode(errors="replace")]))
        ends_in_json = cells[0] in ("property", "row")
        return len(cells) < len(CSV_COLUMNS) or (ends_in_json and not _is_json(cells[-1].encode()))


class _ParquetFolder:
    """A complete file for each commit. All have the same columns, so readers take the folder as one table."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def prepare(self) -> None:
        if self._path.is_file():
            raise PointsmithError(f"Cannot write to {self._path}: it is a file, and Parquet output is a folder.")
        self._path.mkdir(parents=True, exist_ok=True)
        sync_folder(self._path.parent)

    def add(self, batches: list["Records"]) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        table = pa.concat_tables(map(_one_table, batches))
        self.prepare()
        # Readers pass over a name that starts with a dot. There is one such name, so crashes leave no pile of them.
        unfinished = self._path / ".unfinished"
        with _opened_folder(self._path) as folder:
            fcntl.flock(folder, fcntl.LOCK_EX)
            try:
                with unfinished.open("wb") as file:
                    pq.write_table(table, file, compression="zstd")
                    file.flush()
                    os.fsync(file.fileno())
                unfinished.rename(self._path / f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{uuid.uuid4().hex[:8]}.parquet")
            finally:
                unfinished.unlink(missing_ok=True)
            os.fsync(folder)


_TARGETS: dict[str, type[_TextFile | _ParquetFolder]] = {
    "jsonl": _JsonLinesFile,
    "csv": _CsvFile,
    "parquet": _ParquetFolder,
}


def _one_table(records: "Records") -> "pa.Table":
    """The four kinds in one table, in the order that they were written."""
    import pyarrow as pa

    own = {"time": records.points["time"].type, "value": pa.float64(), "quality": pa.uint8()}
    names = (*CSV_COLUMNS, "value_type", "digits")
    schema = pa.schema(
        [*((name, own.get(name, pa.string())) for name in names), ("message", "int64"), ("group", "int32")]
    )
    points = records.points.rename_columns({"type": "value_type"})
    parts = []
    for kind, table in zip(("point", "property", "event", "row"), (points, *records.tables[1:4]), strict=True):
        table = table.append_column("kind", pa.repeat(kind, len(table)))
        columns = [table[name] if name in table.column_names else pa.nulls(len(table)) for name in schema.names]
        parts.append(pa.table(columns, schema.names).cast(schema))
    whole = pa.concat_tables(parts)
    if len(whole) > max(map(len, parts)):
        whole = whole.sort_by([("message", "ascending"), ("group", "ascending")])
    return whole.select(names)


def _append(file: int, data: bytes | memoryview) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(file, rest) :]


def _is_json(text: bytes) -> bool:
    try:
        json.loads(text, parse_int=str)
    except ValueError:
        return False
    return True


@contextmanager
def _opened_folder(path: Path) -> Iterator[int]:
    folder = os.open(path, os.O_RDONLY)
    try:
        yield folder
    finally:
        os.close(folder)
