"""Converts another tool's jobs into job folders."""

import io
import re
import textwrap
from pathlib import Path

from pointsmith.api.importer import Imported
from pointsmith.base.errors import JobError, PointsmithError
from pointsmith.base.yaml_text import to_yaml
from pointsmith.library.errors import own_errors
from pointsmith.library.reporting import Reporter
from pointsmith.registry.loading import registry


@own_errors
def import_jobs(
    file: str | Path, out: str | Path = "user_scripts", *, table: str | None = None, reporter: Reporter | None = None
) -> dict[Path, list[str]]:
    """Writes a folder under `out` for each job in another tool's file. Returns what each could not carry over."""
    jobs = _convert(Path(file), {} if table is None else {"table": table}, reporter or Reporter())
    folders = dict(zip(_free_folders(Path(out), jobs), jobs, strict=True))
    for folder, job in folders.items():
        _write(folder, {**job.files, "job.yaml": _job_text(job)})
    return {folder: list(job.notes) for folder, job in folders.items()}


def _convert(file: Path, options: dict[str, str], reporter: Reporter) -> list[Imported]:
    names = []
    for name in registry().names("importers"):
        try:
            importer = registry().get("importers", name)
        except JobError as error:
            reporter.advice(f"Warning: {error}")
            continue
        names.append(name)
        jobs: list[Imported] = importer().convert(file, options)
        if jobs:
            return jobs
    raise JobError(f"{file} is in no format that can be imported. The importers are: {', '.join(sorted(names))}.")


def _free_folders(out: Path, jobs: list[Imported]) -> list[Path]:
    """A folder directly under `out` for each job, whatever its name holds. None may exist yet."""
    folders: dict[str, Path] = {}
    for job in jobs:
        name = stem = re.sub(r"[^\w.-]+", "-", job.name)[:60].strip(".-") or "job"
        number = 1
        while name.lower() in folders:
            number += 1
            name = f"{stem}-{number}"
        folders[name.lower()] = out / name
    if taken := [str(folder) for folder in folders.values() if folder.exists()]:
        raise JobError(f"Nothing was written, as this exists: {', '.join(taken)}. Move it, or choose another --out.")
    return list(folders.values())


def _job_text(job: Imported) -> str:
    text = io.StringIO()
    for note in job.notes:
        printable = "".join(character if character.isprintable() else " " for character in note)
        print(textwrap.fill(printable, 118, initial_indent="# - ", subsequent_indent="#   "), file=text)
    return text.getvalue() + to_yaml(job.job)


def _write(folder: Path, files: dict[str, str]) -> None:
    try:
        folder.mkdir(parents=True)
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(content, "utf-8")
    except OSError as error:
        raise PointsmithError(f"Cannot write {folder}: {error.strerror}.") from None
