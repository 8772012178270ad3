"""Reads the first records of some files, as the file source would, into a shape."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pointsmith import Batch, JobError, Limits, PointsmithError, Reject
from pointsmith.kit import did_you_mean, parse_json
from pointsmith.kit.files import Access, Files, absolute_pattern, find
from pointsmith.library.editing import Shape
from pointsmith.reading.framing import Framing, read_batches

_PROBLEMS_KEPT = 5
_FILES_PROBED = 200


class Location(Framing, Access):
    """The file source's settings that say where records are."""

    path: list[str]
    recursive: bool = False
    exclude: re.Pattern[str] | None = None


@dataclass
class Sample:
    shape: Shape = field(default_factory=Shape)
    files_found: int = 0
    files_read: int = 0
    folders_left: int = 0
    root_arrays: bool = False
    """Whether the files are root arrays, which `each: ""` would stream."""
    unusable: int = 0
    """How many of the messages would be rejects. `problems` says where and why, for the first few."""
    problems: list[str] = field(default_factory=list)

    @property
    def records(self) -> int:
        return self.shape.types.total()


def take_sample(location: Location, most: int | None, names: Sequence[str] = ()) -> Sample:
    """The first `most` records, or that many from each of the files that `names` picks."""
    with closing(Files(location)) as files:
        sampler = _Sampler(files, location)
        sample, urls = sampler.sample, sampler.find()
        for url in _named(urls, names) if names else urls:
            if not names and sample.records == most:
                break
            sampler.read(url, most and most + (sample.records if names else 0))
        sample.root_arrays = all(map(sampler.is_root_array, urls[:_FILES_PROBED]))
    return sample


def _named(urls: list[str], names: Sequence[str]) -> list[str]:
    picked: list[str] = []
    for name in names:
        matches = [url for url in urls if url in (name, os.path.abspath(name)) or url.endswith(f"/{name}")]
        if not matches:
            hint = did_you_mean(name, (url.rpartition("/")[2] for url in urls))
            raise JobError(f"There is no file {name!r} among the {len(urls):,} that were found.{hint}")
        picked += matches
    return list(dict.fromkeys(picked))


class _Sampler:
    def __init__(self, files: Files, location: Location) -> None:
        self.sample = Sample()
        self._files = files
        self._location = location
        self._by_element = location.model_copy(update={"each": ""})

    def find(self) -> list[str]:
        location, urls = self._location, set[str]()
        for path in location.path:
            pattern = absolute_pattern(path, Path())
            found = find(self._files, pattern, recursive=location.recursive, exclude=location.exclude)
            if not found.files:
                hint = " To look in its sub-folders, add --recursive." if found.folders else ""
                excluded = f" --exclude left out {found.excluded:,}." if found.excluded else ""
                raise PointsmithError(f"There is no file to read at {path}.{excluded}{hint}")
            self.sample.folders_left += found.folders
            urls.update(file.url for file in found.files)
        self.sample.files_found = len(urls)
        return sorted(urls)

    def is_root_array(self, url: str) -> bool:
        if self._location.each is not None or self._location.format_of(url, reads_json=True) != "document":
            return False
        first = next(self._batches(url, self._by_element), None)
        return first is None or 0 not in first.faults

    def read(self, url: str, until: int | None) -> None:
        self.sample.files_read += 1
        for batch in self._batches(url, self._by_element if self.is_root_array(url) else self._location):
            for index in range(len(batch)):
                for record in self._records(batch, index):
                    self.sample.shape.add(record)
                    if self.sample.records == until:
                        return

    def _batches(self, url: str, framing: Framing) -> Iterator[Batch]:
        with self._files.open(url) as stream:
            yield from read_batches(stream, framing, origin=url, name=url, limits=Limits())

    def _records(self, batch: Batch, index: int) -> list[Any]:
        try:
            if index in batch.faults:
                raise Reject(batch.faults[index])
            message = parse_json(batch.payloads[index])
            records = message if type(message) is list else [message]
            _check(records)
        except Reject as reject:
            self.sample.unusable += 1
            if self.sample.unusable <= _PROBLEMS_KEPT:
                self.sample.problems.append(f"{batch.origin}, {batch.unit} {batch.places[index]}: {reject.reason}")
            return []
        return records


def _check(records: list[Any]) -> None:
    if any(type(record) is not dict for record in records):
        raise Reject("rows need an object or a list of objects")
    level = records
    for _ in range(Limits.depth):
        items = (item for each in level for item in (each.values() if type(each) is dict else each))
        if not (level := [item for item in items if type(item) in (dict, list)]):
            return
    raise Reject(f"the message has more than {Limits.depth} levels of nesting")
