"""Index files: JSON lists of `{"file": ..., "params": {...}}`, from which entries are taken as they are loaded."""

import io
import json
import posixpath
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path, PurePosixPath
from typing import Any

from pointsmith import Run
from pointsmith.kit import shorten, to_json
from pointsmith.kit.files import File, FileError, Files, Missing, absolute, split_url
from pointsmith_plugins.file_job.position import FilePositions
from pointsmith_plugins.file_job.reading import ListedFile


@dataclass(frozen=True)
class Indexes:
    files: Files
    job_folder: Path

    def listed(self, index: str, params: Mapping[str, Any], run: Run, positions: FilePositions) -> list[ListedFile]:
        """The files that the index names, in its order. Entries whose files were loaded and deleted are dropped."""
        found, consumed = [], set()
        entries = self._entries(index, self._content(index))
        for entry in entries:
            places = self._places(index, entry["file"])
            if file := self._first_file(places):
                found.append(ListedFile(file, {**params, **(entry.get("params") or {})}, index, entry["file"]))
            elif any(positions[url].to_delete for url in places):
                consumed.add(entry["file"])
            else:
                run.fail(f"{index} lists {entry['file']}, but there is no file {' or '.join(places)}.")
        if (consumed or not entries) and not run.dry:
            self.remove(index, consumed)
        return found

    def remove(self, index: str, names: Collection[str]) -> None:
        """Reads the index again first, as its writer may have added to it. The other entries keep their spelling."""
        content = self._content(index)
        entries = zip(self._entries(index, content), _entry_texts(content), strict=True)
        if remaining := [text for entry, text in entries if entry["file"] not in names]:
            text = "[\n" + ",\n".join(remaining) + "\n]\n"
            self.files.write(index, io.BytesIO(text.encode(errors="surrogatepass")))
        else:
            self.files.remove(index)

    def _first_file(self, places: list[str]) -> File | None:
        return next((file for url in places if (file := self.files.stat(url)) and file.kind == "file"), None)

    def _places(self, index: str, name: str) -> list[str]:
        """From the index's folder, else the job's, else one above the index in which the name starts on the way to it.

        An index never leads to another server, or from one to this disk.
        """
        root, path = split_url(index)
        folder, start = posixpath.dirname(path), posixpath.normpath(name).partition("/")[0]
        above = [str(each.parent) for each in PurePosixPath(path).parents if start and each.name == start]
        if root:
            name = name.removeprefix(root) if name.startswith(f"{root}/") else name
            return [root + posixpath.normpath(posixpath.join(base, name)) for base in (folder, *above)]
        return list(dict.fromkeys(absolute(name, base) for base in (folder, str(self.job_folder), *above)))

    def _content(self, index: str) -> bytes:
        try:
            with self.files.open(index) as stream:
                return stream.read()
        except Missing:
            return b"[]"

    @staticmethod
    def _entries(index: str, content: bytes) -> list[dict[str, Any]]:
        try:
            entries = json.loads(content, parse_float=Decimal)
        except (ValueError, ArithmeticError, RecursionError) as error:
            raise FileError(f"The index file {index} is not JSON: {error}.") from None
        if not isinstance(entries, list):
            raise FileError(f'The index file {index} must be a list, such as [{{"file": "a.json", "params": {{}}}}].')
        params_by_name: dict[str, Any] = {}
        for number, entry in enumerate(entries, 1):
            name, params = (entry.get("file"), entry.get("params") or {}) if isinstance(entry, dict) else (None, {})
            if not (isinstance(name, str) and name.isprintable() and name and isinstance(params, dict)):
                fault = 'needs "file", a path, and may have "params", an object'
            elif split_url(name)[0] not in ("", split_url(index)[0]):
                fault = "names a file on another server"
            elif params_by_name.setdefault(name, params) != params:
                fault = "repeats a file with other params, but a file is read only once"
            else:
                continue
            raise FileError(f"Entry {number} of the index file {index} {fault}: {shorten(to_json(entry))}")
        return entries


def _entry_texts(content: bytes) -> Iterator[str]:
    """The objects of a valid index, as they are written."""
    text, decoder, end = content.decode(json.detect_encoding(content), "surrogatepass"), json.JSONDecoder(), 0
    while (start := text.find("{", end)) >= 0:
        end = decoder.raw_decode(text, start)[1]
        yield text[start:end]
