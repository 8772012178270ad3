"""A job while it is being edited: its open files, and the job that their texts make."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from pointsmith import JobError
from pointsmith.library.editing import EditedJob, draft_job, read_settings, table_names
from pointsmith_plugins.playground.model.files import OpenFile, ProjectFolder
from pointsmith_plugins.playground.model.snippets import with_schema

INBOX = {"type": "file", "path": "inbox/*"}
"""A new job's source."""
_SCHEMA = "schema.json"


class OpenJob:
    def __init__(self, job_file: OpenFile, *others: OpenFile) -> None:
        self.job_file = job_file
        self._open = {file.path: file for file in (*others, job_file)}
        self._contents: Mapping[Path, bytes] = {}
        """What it was last built from."""
        self.discover()

    @classmethod
    def new(cls, within: ProjectFolder, texts: Mapping[str, str] | None = None, name: str | None = None) -> "OpenJob":
        """A job that is not on disk yet, from its files' texts by name. By default its script stores every value."""
        root = within.path.parent if within.path.name == "user_scripts" else within.path
        names = (f"untitled{number or ''}" for number in count())
        name = next(each for each in names if not any(root.glob(f"*/{each}"))) if name is None else name
        drafted = draft_job(root, name, INBOX)
        folder = next(iter(drafted)).parent
        texts = texts or {path.name: text for path, text in drafted.items()}
        files = {name: OpenFile(folder / name, text) for name, text in texts.items()}
        return cls(files.pop("job.yaml"), *files.values())

    @property
    def folder(self) -> Path:
        return self.job_file.path.parent

    @property
    def files(self) -> list[OpenFile]:
        return list(self._open.values())

    @property
    def edited(self) -> list[OpenFile]:
        return [file for file in self.files if file.edited]

    def unsaved(self) -> list[OpenFile]:
        """What a save writes. For a job that was deleted, that is also the files that no editor shows."""
        hidden = {path: content for path, content in self._contents.items() if not self.file_at(path)}
        lost = [path for path in hidden if self.job_file.is_gone and not path.exists()]
        return [*(OpenFile(path, hidden[path]) for path in lost), *self.edited]

    @property
    def schemas(self) -> list[OpenFile]:
        return [file for file in self.files if file.path.suffix != ".py" and file is not self.job_file]

    @property
    def code(self) -> list[OpenFile]:
        """Scripts first, and the job file, which holds any mapping or tables, last."""
        scripts, parsers = [file for file in self.files if file.path.suffix == ".py"], self.named("script")
        return [*sorted(scripts, key=lambda file: file not in parsers), self.job_file]

    @property
    def kinds(self) -> list[str]:
        """The types of its `process` blocks."""
        return [str(block.get("type", "script")) for block in self._blocks()]

    def named(self, setting: str) -> list[OpenFile]:
        """The open files that its blocks name as their `script`, `init` or `schema`."""
        return [self._open[path] for path in self._paths(setting) if path in self._open]

    def discover(self, job: EditedJob | None = None) -> None:
        """Opens the files that the job file names by now. A built `job` also knows its helpers and $refs."""
        paths = [path for setting in ("script", "init", "schema") for path in self._paths(setting)]
        for path in (paths := paths + (job.files if job else [])):
            self._add(path)
        if job:
            self._contents = job.contents
            in_use = [self.job_file, *map(self.file_at, paths)]
            for file in self.files:
                if file.is_gone and not file.is_retyped and file not in in_use:
                    del self._open[file.path]

    def add(self, file: OpenFile) -> OpenFile:
        return self._open.setdefault(file.path, file)

    def file_at(self, path: str | Path) -> OpenFile | None:
        return next((file for file in self.files if os.path.realpath(file.path) == os.path.realpath(path)), None)

    def locate(self, error: str) -> tuple[OpenFile, int]:
        """The file and line that an error in building the job ends up at."""
        if found := re.search(r"([^/\s]*)/([^/\n]+\.py), line (\d+):", error):
            for folder in self.folder, self.folder.parent / "lib":  # A broken helper has never been built.
                if folder.name == found[1]:
                    self._add(folder / found[2])
        places = []
        for file in self.files:
            tail = re.escape(str(Path(*file.path.resolve().parts[-2:])))
            if found := re.search(rf"(?:{re.escape(str(file.path))}|{tail})(?:(?::|, line )(\d+)| is not)", error):
                places.append((found.start(), int(found[1] or 1), file))
        _, line, file = max(places, key=lambda place: place[0], default=(0, 0, self.job_file))
        return file, line

    def set_schema(self, text: str, file: OpenFile | None = None) -> OpenFile:
        """Without a `file`, the job's first block is given a schema."""
        if file is None:
            if not self._paths("schema"):
                self.job_file.text = with_schema(self.job_file.text, _SCHEMA)
            path = self._paths("schema")[0]
            file = self.add(OpenFile(path, text))
        file.text = text
        return file

    def renamed(self, within: ProjectFolder, name: str) -> "OpenJob":
        """A new job's texts, under the name that it is to be saved by. Tables that were named after it follow."""
        texts = {file.path.name: file.text for file in self.files if file.is_new}
        for table in self._tables():
            if table == self.folder.name or table.startswith(f"{self.folder.name}_"):
                path = tuple(table.split("_", 1)[1:])
                renamed = table_names([path], name)[path]
                renamed = renamed if renamed[0].isalpha() else json.dumps(renamed)  # YAML would read 1_2 as a number.
                texts["job.yaml"] = re.sub(rf"""(["']?)\b{re.escape(table)}\b\1""", renamed, texts["job.yaml"])
        return OpenJob.new(within, texts, name)

    def all_texts(self) -> dict[Path, str]:
        """To tell whether a result is still about the editors' texts. Saving does not change it."""
        return {file.path: file.text for file in self.files}

    def texts(self) -> dict[Path, str]:
        """A snapshot for a trial, which may run on another thread while the typing goes on."""
        return {file.path: file.text for file in (*self.edited, self.job_file)}

    def build(self) -> EditedJob:
        return EditedJob(self.job_file.path, self.texts())

    def build_for_samples(self) -> EditedJob:
        """The job, or as much of it as says where its samples are while a script or schema is broken."""
        try:
            return self.build()
        except JobError:
            return EditedJob(self.job_file.path, self.texts(), samples_only=True)

    def _add(self, path: Path) -> None:
        if os.path.isfile(path) and not self.file_at(path):
            with suppress(JobError):  # Building the job gives the same error, where it can be shown.
                self.add(OpenFile(path))

    def _blocks(self) -> list[dict[str, Any]]:
        try:
            process = read_settings(self.job_file.path, self.job_file.text).get("process")
        except JobError:
            return []
        return [block for block in (process if isinstance(process, list) else [process]) if isinstance(block, dict)]

    def _tables(self) -> list[str]:
        lists = (tables for block in self._blocks() if isinstance(tables := block.get("tables"), list))
        return [str(entry.get("table")) for tables in lists for entry in tables if isinstance(entry, dict)]

    def _paths(self, setting: str) -> list[Path]:
        names = (
            block.get(setting, "parser.py" if (setting, block.get("type", "script")) == ("script", "script") else None)
            for block in self._blocks()
        )
        return [Path(os.path.abspath(self.folder / name)) for name in names if isinstance(name, str)]
