"""Samples the files, chooses the tables, shows the tree and writes the job."""

import os
import re
import shlex
from pathlib import Path
from typing import Any

from typer import echo

from pointsmith import JobError, PointsmithError
from pointsmith.kit import counted, did_you_mean, redact
from pointsmith.kit.files import absolute, split_url
from pointsmith.library.editing import (
    KeyPath,
    Shape,
    check_settings,
    default_paths,
    path_text,
    table_names,
    tables_job_text,
)
from pointsmith_plugins.tables.crawl.sampling import Location, Sample, take_sample
from pointsmith_plugins.tables.crawl.tree import tree_lines

Source = dict[str, Any]


def crawl(source: Source, most: int | None, names: list[str], choices: list[str], out: Path | None) -> None:
    location = check_settings(Location, source, "crawl")
    if any(path == "-" or re.match("https?://", path) for path in location.path):
        raise JobError("crawl reads files, not standard input or web addresses. Save a sample to a file first.")
    if out:
        _check_writable(source, out)

    sample = take_sample(location, most, names)
    _report(sample, is_cut=sample.records == most)
    tables = _choose(sample.shape, choices, _root_name(location.path[0]))
    echo("\n".join(tree_lines(sample.shape, tables)))

    if out:
        block = _source_block(source, location, out) | ({"each": ""} if sample.root_arrays else {})
        _write(out, tables_job_text(block, sample.shape, tables))
        echo(
            f"Wrote a job with {counted(len(tables), 'table')}. Next: pointsmith run {shlex.quote(str(out))}", err=True
        )


def with_settings(source: Source, settings: list[str]) -> Source:
    for setting in settings:
        if not (match := re.fullmatch(r"(\w+)\.(\w+)=(.*)", setting, re.DOTALL)) or not isinstance(
            source.setdefault(match[1], {}), dict
        ):
            raise JobError("--set takes BLOCK.NAME=VALUE, such as s3.region=eu-north-1.")
        source[match[1]][match[2]] = match[3]
    return source


def _check_writable(source: Source, out: Path) -> None:
    for existing in out.glob("job.y*ml"):
        raise JobError(f"{existing} exists, and crawl never overwrites a job. Choose another --out.")
    signing_in = [value for block in source.values() if isinstance(block, dict) for value in block.values()]
    if any("${ENV." not in value and redact(value) != value for value in (*source["path"], *signing_in)):
        raise JobError("That would write a secret into the job file. Pass it as --set 'sftp.password=${ENV.NAME}'.")


def _report(sample: Sample, *, is_cut: bool) -> None:
    if sample.unusable:
        echo(f"Left out {counted(sample.unusable, 'message')} that the job would reject:", err=True)
        for problem in sample.problems:
            options = re.sub(r"(?:the source's )?`(encoding|each|format):( \w+)?`", r"--\1\2", problem)
            echo(f"  {redact(options)}", err=True)
    if not sample.records:
        hint = " If a record spans several lines, add --format document." * (sample.unusable > sample.files_read)
        raise PointsmithError(f"Found no records in {counted(sample.files_read, 'file')}.{hint}")
    files = f"{sample.files_read:,} of " * (sample.files_read < sample.files_found) + counted(
        sample.files_found, "file"
    )
    echo(f"Sampled {counted(sample.records, 'record')} from {files}." + " --all samples every one." * is_cut, err=True)
    if sample.folders_left:
        echo(f"Did not look in {counted(sample.folders_left, 'sub-folder')}; --recursive does.", err=True)


def _choose(shape: Shape, choices: list[str], root_name: str) -> dict[KeyPath, str]:
    if not choices:
        return table_names(default_paths(shape), root_name)
    offered = {"@": ()} | {
        path_text(node.path): (*node.path, None) if node.shape.items and node.path[-1:] != (None,) else node.path
        for node in shape.nodes()
        if node.path[-1:] == (None,) or node.shape.items or node.shape.fields
    }
    wishes: dict[KeyPath, str] = {}
    for choice in choices:
        name, text = choice.split("=", 1) if re.match(r"[\w -]+=", choice) else ("", choice)
        if text not in offered:
            raise JobError(f"The sample has no array or object at {text!r}.{did_you_mean(text, offered)}")
        wishes[offered[text]] = name
    tables = {path: wishes[path] or name for path, name in table_names(wishes, root_name).items()}
    if len({name.casefold() for name in tables.values()}) < len(tables):
        raise JobError(f"Each --table needs a name of its own, but they are: {', '.join(tables.values())}.")
    return tables


def _fixed_part(path: str) -> str:
    """The file or folder that a path names before any wildcard."""
    return absolute(re.sub(r"[^/]*[*?].*", "", path), Path())


def _root_name(path: str) -> str:
    name = _fixed_part(path).rpartition("/")[2].partition(".")[0]
    return name if name[:1].isalpha() else f"records_{name}".rstrip("_")


def _source_block(source: Source, location: Location, out: Path) -> Source:
    """The settings as they were typed, but with paths that hold from the job's folder."""
    paths = [_from_folder(path, out) for path in source["path"]]
    block = {"type": "file", **source, "path": paths[0] if len(paths) == 1 else paths}
    for name, settings in source.items():
        if isinstance(settings, dict):
            files = {key for key, value in dict(getattr(location, name)).items() if isinstance(value, Path)}
            block[name] = {key: _from_folder(value, out) if key in files else value for key, value in settings.items()}
    folder = absolute(str(out), Path())
    for path in location.path:
        goes_deeper = location.recursive or re.search(r"\*\*|[*?].*/", path)
        if folder == _fixed_part(path) or (goes_deeper and folder.startswith(_fixed_part(path) + "/")):
            block["exclude"] = "|".join(filter(None, [source.get("exclude"), r"/job\.yaml$"]))
    return block


def _from_folder(path: str, folder: Path) -> str:
    if split_url(path)[0] or path.startswith(("/", "~", "${")):
        return path
    return os.path.relpath(path, folder)


def _write(folder: Path, text: str) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with open(folder / "job.yaml", "x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise PointsmithError(f"Cannot write {folder / 'job.yaml'}: {error.strerror}.") from error
