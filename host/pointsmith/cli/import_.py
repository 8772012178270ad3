import io
import re
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pointsmith.base.errors import JobError, PointsmithError

if TYPE_CHECKING:
    from pointsmith.api.importer import Imported


def import_(
    file: Annotated[Path, typer.Argument(help="The other tool's job file.", exists=True, dir_okay=False)],
    out: Annotated[Path, typer.Option(help="The folder for the new job folders.")] = Path("user_scripts"),
    table: Annotated[str | None, typer.Option(help="The table to load, if the file does not name it.")] = None,
) -> None:
    """Convert another tool's jobs into job folders, and list what could not be carried over."""
    from pointsmith.cli.console import harmless, say

    jobs = _convert(file, {} if table is None else {"table": table})
    folders = _free_folders(out, jobs)
    for folder, job in zip(folders, jobs, strict=True):
        _write(folder, {**job.files, "job.yaml": _job_text(job)})
        typer.echo(harmless(str(folder)))
        for note in job.notes:
            say(f"  note: {note}")


def _convert(file: Path, options: dict[str, str]) -> "list[Imported]":
    from pointsmith.registry.loading import registry

    importers = registry().all("importers")
    for importer in importers.values():
        jobs: list[Imported] = importer().convert(file, options)
        if jobs:
            return jobs
    raise JobError(f"{file} is in no format that can be imported. The importers are: {', '.join(sorted(importers))}.")


def _free_folders(out: Path, jobs: "list[Imported]") -> list[Path]:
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


def _job_text(job: "Imported") -> str:
    from pointsmith.base.yaml_text import to_yaml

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
