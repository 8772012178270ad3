"""Finds job files, and their samples."""

import glob
import os
from pathlib import Path

from pointsmith.base.errors import JobError

JOB_FILES = ("job.yaml", "job.yml")
_SKIPPED = ("__pycache__", "node_modules")


def job_file(path: Path) -> Path:
    """What a command's JOB argument means: a job file, its folder, or that folder's name in user_scripts/."""
    if path.is_file():
        return path
    for name in JOB_FILES:
        if (path / name).is_file():
            return path / name
    if path.is_dir():
        raise JobError(f"There is no job.yaml in {path}. Name a job file, or the folder of one.")
    if (named := path.parent / "user_scripts" / path.name).is_dir():
        return job_file(named)
    raise JobError(f"There is no job at {path}.")


def find_jobs(folder: Path) -> list[Path]:
    """The job files at any depth under a folder."""
    found = []
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _SKIPPED)
        # A link to a job counts. Links are not searched further, since they may lead in a circle.
        linked = [Path(parent, name) for name in folders if os.path.islink(Path(parent, name))]
        found += [Path(parent, name) for name in JOB_FILES if name in files][:1]
        for link in linked:
            found += [link / name for name in JOB_FILES if os.path.isfile(link / name)][:1]
    return found


def find_samples(folder: Path, name: str, setting: Path | None) -> Path:
    """The samples' folder of the job in `folder`."""
    return setting or folder.parent.parent / "samples" / name


def shown(path: Path) -> Path:
    """The same path as users would write it: from the current folder, if it is in there."""
    whole = Path(os.path.abspath(path))
    return whole.relative_to(Path.cwd()) if whole.is_relative_to(Path.cwd()) else whole


def literal_pattern(path: str) -> str:
    """A file source's `path` that names just this file."""
    return glob.escape(path).replace("${", "$${")
