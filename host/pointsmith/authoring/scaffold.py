"""Writes a new source: user_scripts/NAME/ and samples/NAME/."""

import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from pointsmith.api.message import Batch
from pointsmith.base.errors import JobError
from pointsmith.base.yaml_text import to_yaml
from pointsmith.jobs.loader import load_processing
from pointsmith.jobs.paths import shown
from pointsmith.testing.cases import Case
from pointsmith.testing.running import CaseResult, run_case, sample_of, save_case, update_case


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
    settings: Mapping[str, Any] | None = None,
) -> dict[Path, bytes]:
    """A new source's files, but for the sample's expectation. Nothing is written.

    `source` adds to the job's file source, which by default reads the sample. `meta` is the sample's topic and so on.
    `settings` add to the job file's own, or replace them.
    """
    folder, samples = source_folders(root, name)
    case = Case(samples / Path(sample_name).name)
    texts = {"schema": ("schema.json", schema), "init": ("init.py", init), "script": ("parser.py", parser)}
    process = {setting: file for setting, (file, text) in texts.items() if text is not None}
    block = {"type": "file", "path": f"../../samples/{name}/{case.sample.name}", **(source or {})}
    files = {folder / "job.yaml": _job_text({"source": block, "process": process, **(settings or {})})}
    files |= {folder / file: text.encode() for file, text in texts.values() if text is not None}
    return files | {case.sample: sample} | ({case.meta: to_yaml(meta).encode()} if meta else {})


def write_source(root: Path, name: str, **parts: Any) -> tuple[list[Path], CaseResult]:
    """Writes the `source_files` of these parts, and what the sample gives as its expectation: all, or nothing."""
    files = source_files(root, name, **parts)
    folder, samples = source_folders(root, name)
    with _written(root, name, files):
        result = run_case(load_processing(folder), Case(next(path for path in files if path.parent == samples)))
        update_case(result)
    return [*files, result.case.expected], result


def write_job(
    root: Path, name: str, settings: Mapping[str, Any], texts: Mapping[str, str], samples: Mapping[str, Sequence[Batch]]
) -> tuple[list[Path], list[CaseResult]]:
    """Writes a job with these scripts and schemas, and a case of each list of messages: all, or nothing."""
    folder = source_folders(root, name)[0]
    files = {folder / "job.yaml": _job_text(settings)} | {folder / file: text.encode() for file, text in texts.items()}
    with _written(root, name, files):
        job = load_processing(folder)
        results = [save_case(job, case, *sample_of(messages)) for case, messages in samples.items()]
    saved = (shown(file) for each in results for file in (each.case.sample, each.case.meta, each.case.expected))
    return [*files, *saved], results


def _job_text(settings: Mapping[str, Any]) -> bytes:
    return to_yaml({**settings, "timezone": "UTC"}).encode()


@contextmanager
def _written(root: Path, name: str, files: Mapping[Path, bytes]) -> Iterator[None]:
    """If the block fails, the job's two folders are removed."""
    with ExitStack() as undo:
        for made in source_folders(root, name):
            made.mkdir(parents=True)
            undo.callback(shutil.rmtree, made)
        for path, content in files.items():
            path.write_bytes(content)
        yield
        undo.pop_all()
