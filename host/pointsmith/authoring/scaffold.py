"""Writes a new source: user_scripts/NAME/ and samples/NAME/."""

import re
import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pointsmith.base.errors import JobError
from pointsmith.base.yaml_text import to_yaml
from pointsmith.jobs.loader import load_processing
from pointsmith.testing.cases import Case
from pointsmith.testing.running import CaseResult, run_case, update_case


def source_folders(root: Path, name: str) -> tuple[Path, Path]:
    """The job's folder and the samples', neither of which may exist yet."""
    if not re.fullmatch(r"\w[\w.-]*", name) or name == "lib" or name.endswith(".py"):
        why = "user_scripts/lib is for helper modules" if name == "lib" else "use letters, digits, _ and -"
        raise JobError(f"{name!r} cannot be a source's name: {why}.")
    folders = root / "user_scripts" / name, root / "samples" / name
    for folder in folders:
        if folder.exists() or folder.is_symlink():
            raise JobError(f"{folder} exists already, and nothing is overwritten. Choose another name, or remove it.")
    return folders


def source_files(
    root: Path,
    name: str,
    *,
    parser: str,
    sample: bytes,
    sample_name: str = "message.json",
    schema: str | None = None,
    init: str | None = None,
    source: Mapping[str, Any] | None = None,
    meta: Mapping[str, Any] | None = None,
) -> dict[Path, bytes]:
    """A new source's files, but for the sample's expectation. Nothing is written.

    `source` adds to the job's file source, which by default reads the sample. `meta` is the sample's topic and so on.
    """
    folder, samples = source_folders(root, name)
    case = Case(samples / Path(sample_name).name)
    texts = {"schema": ("schema.json", schema), "init": ("init.py", init), "script": ("parser.py", parser)}
    process = {setting: file for setting, (file, text) in texts.items() if text is not None}
    block = {"type": "file", "path": f"../../samples/{name}/{case.sample.name}", **(source or {})}
    files = {folder / "job.yaml": to_yaml({"source": block, "process": process, "timezone": "UTC"}).encode()}
    files |= {folder / file: text.encode() for file, text in texts.values() if text is not None}
    return files | {case.sample: sample} | ({case.meta: to_yaml(meta).encode()} if meta else {})


def write_source(root: Path, name: str, **parts: Any) -> tuple[list[Path], CaseResult]:
    """Writes the `source_files` of these parts, and what the sample gives as its expectation: all, or nothing."""
    files = source_files(root, name, **parts)
    folder, samples = source_folders(root, name)
    with ExitStack() as undo:
        for made in folder, samples:
            made.mkdir(parents=True)
            undo.callback(shutil.rmtree, made)
        for path, content in files.items():
            path.write_bytes(content)
        result = run_case(load_processing(folder), Case(next(path for path in files if path.parent == samples)))
        update_case(result)
        undo.pop_all()
    return [*files, result.case.expected], result
