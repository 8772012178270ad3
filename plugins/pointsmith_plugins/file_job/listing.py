"""Turns the job's `path` into files: placeholders, then wildcards, then index files."""

import glob
import os
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from pointsmith import JobContext, Run
from pointsmith.kit.files import (
    File,
    FileError,
    Files,
    absolute,
    absolute_pattern,
    find,
    fixed_folder,
    is_empty,
    split_url,
    unescaped,
)
from pointsmith.kit.items import Items, load_items
from pointsmith.kit.placeholders import Scope, Template, Value
from pointsmith.tables import replaced_tables
from pointsmith_plugins.file_job.index import Indexes
from pointsmith_plugins.file_job.position import FilePositions, name_of
from pointsmith_plugins.file_job.reading import ListedFile
from pointsmith_plugins.file_job.settings import FileSettings


def list_files(
    settings: FileSettings, job: JobContext, files: Files, run: Run, positions: FilePositions
) -> list[ListedFile]:
    """Each file once. A path that fails is reported, and does not stop the others."""
    by_url: dict[str, ListedFile] = {}
    searched = []
    for pattern, params, is_dated in _patterns(settings, job, run):
        try:
            for file in _matches(pattern, is_dated, settings, job, files, run):
                if settings.file_is_index:
                    listed = Indexes(files, job.folder).listed(file.url, params, run, positions)
                else:
                    listed = [ListedFile(file, params)]
                for one in listed:
                    if by_url.setdefault(one.file.url, one).params != one.params:
                        run.notice(f"{one.file.url} is listed again with other parameters, but is read only once.")
            searched.append(pattern)
        except FileError as error:
            run.fail(str(error))
    if searched and not by_url and replaced_tables(job.targets):
        _check_emptied(searched, files, run)
    return list(by_url.values()) if settings.file_is_index else _without_aliases(list(by_url.values()), run)


def why_out_of_reach(settings: FileSettings, job: JobContext, files: Files, run: Run) -> str | None:
    """For a `--full-refresh`: why `path` does not lead to what the job has loaded. A missing path fails the read."""
    patterns = {pattern: is_dated for pattern, _, is_dated in _patterns(settings, job, run)}
    found = [find(files, pattern, recursive=settings.recursive, exclude=settings.exclude) for pattern in patterns]
    names = {name_of(file.url) for each in found for file in each.files}
    if any(patterns.values()) and (left := set(FilePositions(run.positions)) - names):
        return f"`path` moves with the date, and no longer takes in {min(left)}"
    if not names and not any(each.missing for each in found) and all(map(files.stat, map(fixed_folder, patterns))):
        return "`path` matches no file now"
    return None


def check_paths(settings: FileSettings, job: JobContext, files: Files) -> str:
    """Lists each path and opens one of its files. For a path with an item or a date, it lists the folder above that."""
    said = []
    for path in settings.path:
        pattern = absolute_pattern(path.text.partition("${")[0] + "*" if path.uses else path.text, job.folder)
        found, folder = (
            find(files, pattern, recursive=settings.recursive, exclude=settings.exclude),
            fixed_folder(pattern),
        )
        if found.missing and (settings.delete or settings.file_is_index):
            folder = folder.rpartition("/")[0] or "/"
        if not found.files and not files.stat(folder):
            raise FileError(f"There is no file, folder or bucket {folder}. Check `path`.")
        for file in found.files[:1]:
            with files.open(file.url) as stream:
                stream.read(1)
            if settings.delete and not split_url(file.url)[0] and not os.access(os.path.dirname(file.url), os.W_OK):
                raise FileError(f"Cannot delete {file.url}: this user may not write to its folder.")
        count = f"{len(found.files):,} {'file' if len(found.files) == 1 else 'files'}"
        said.append(f"{folder} can be listed" if path.uses else f"{count} at {unescaped(pattern)}")
    return "; ".join(said)


def _check_emptied(patterns: list[str], files: Files, run: Run) -> None:
    """A full load of no files empties its tables. Only an empty folder shows that this is meant."""
    if not any(is_empty(files, fixed_folder(pattern)) for pattern in patterns):
        run.fail(
            f"The full load keeps the old rows, because it found no file at {unescaped(patterns[0])}. "
            "Check `path`. To empty the tables, load an empty file."
        )


def _without_aliases(listed: list[ListedFile], run: Run) -> list[ListedFile]:
    """Of the names that symbolic links give one file, keeps its real one, or else the first."""
    files = [one.file for one in listed if one.file.identity]
    sharing = Counter(file.identity for file in files)
    real = {file.url: os.path.realpath(file.url) for file in files if sharing[file.identity] > 1}
    chosen: dict[str, str] = {}
    for url, target in real.items():
        if url == target or target not in chosen:
            chosen[target] = url
    if aliases := real.keys() - chosen.values():
        run.skip("links to files that are listed already", len(aliases))
    return [one for one in listed if one.file.url not in aliases]


def _patterns(settings: FileSettings, job: JobContext, run: Run) -> Iterator[tuple[str, dict[str, Any], bool]]:
    items = load_items(settings.item_list, job, run) if settings.item_list else Items([], [])
    plain = Scope(now=job.now(), zone=job.timezone)
    for path in settings.path:
        scopes: list[tuple[Scope, dict[str, Any]]] = [(plain, {})]
        if "ITEM" in path.uses:
            scopes = [(items.scope(plain, item), items.params(item)) for item in items.values]
        for scope, params in scopes:
            try:
                patterns = path.expand(scope, partial(_as_text, path))
            except ValueError as error:
                run.fail(f"Cannot fill in the path {path}: {error}.")
                continue
            for pattern in patterns:
                yield absolute_pattern(pattern, job.folder), params, bool(path.uses & {"TIME", "DATE_ITEM"})


def _as_text(path: Template, value: Value) -> str:
    """An item names something inside the folder that the path puts it in, unless it is the whole path."""
    if "ITEM" in value.uses:
        root, rest = split_url(value.before)
        starts_anew = not value.before and len(path.parts) > 1 and (value.startswith(("/", "~")) or "://" in value)
        changes_server = root and not rest and any(character in value for character in "/@")
        if not value or ".." in value.split("/") or "\0" in value or starts_anew or changes_server:
            raise ValueError(f"the item {str(value)!r} would lead outside the folder that the path names")
    return glob.escape(value)


def _matches(
    pattern: str, is_dated: bool, settings: FileSettings, job: JobContext, files: Files, run: Run
) -> list[File]:
    found = find(files, pattern, recursive=settings.recursive, exclude=settings.exclude)
    matches, folder, pattern = found.files, fixed_folder(pattern), unescaped(pattern)
    if settings.archive:
        archive = absolute(settings.archive, job.folder) + "/"
        matches = [file for file in matches if not file.url.startswith(archive)]
        if found.files and not matches and f"{pattern}/".startswith(archive):
            raise FileError(f"{pattern} is inside `archive`, which is never read. Keep the copies somewhere else.")
    outputs = tuple(f"{output}/" for output in job.outputs)
    others = [file for file in matches if not f"{file.url}/".startswith(outputs)]
    written, matches = len(matches) - len(others), others
    for reason, count in (
        ("files that this job writes", written),
        ("hidden or temporary files", found.hidden),
        ("excluded files", found.excluded),
        ("sub-folders (see `recursive`)", found.folders),
    ):
        if count:
            run.skip(reason, count)
    if found.missing and settings.file_is_index:
        run.notice(f"There is no index file {pattern}, so it counts as consumed.")
    elif found.missing and not (settings.delete or is_dated):
        raise FileError(f"There is no file or folder {pattern}.")
    elif run.from_start and not (
        matches or settings.delete or settings.file_is_index or is_dated or files.stat(folder)
    ):
        raise FileError(f"There is no folder or bucket {folder}, so the old records stay. Check `path`.")
    elif not matches:
        run.notice(f"No file matches {pattern}.")
    return matches
