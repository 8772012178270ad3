"""Decides where each file is read from."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pointsmith.kit.files import File, FileError, split_url
from pointsmith_plugins.file_job.digests import HASH, MOST_IN_A_FILE, MOST_IN_A_JOB
from pointsmith_plugins.file_job.position import FilePositions, Position
from pointsmith_plugins.file_job.reading import ListedFile, Reader


def start_of(
    listed: ListedFile, position: Position, fingerprint: list[Any], ignore_unchanged: bool | str, full_load: bool
) -> Position | None:
    """Where to read from, or None for an unchanged file. The reader checks the contents against the position."""
    file = listed.file
    if not position.framing:
        return position
    if position.complete and position.params and listed.entry_params not in ("", position.params):
        return position.afresh()
    if full_load or (position.finished and not ignore_unchanged and not position.to_delete):
        return position.afresh()
    # Either a kill kept a loaded file from being deleted, or it was deleted and another has taken its place.
    is_same = file.size > position.size or (position.looks_like(file) and position.identity == file.identity)
    if position.to_delete and not is_same:
        return position.afresh()
    if position.framing != fingerprint:
        if not position.records and (position.cut or position.framing[:2] != fingerprint[:2]):
            return position.rewound()
        if position.framing[0] != fingerprint[0] and position.mark.restart < position.mark.size:
            return position.afresh()  # Its count of messages into a document means nothing now.
        if position.broken:
            return position
    is_unchanged = position.is_surely(file) or (ignore_unchanged == "mtime" and position.looks_like(file))
    return None if position.finished and is_unchanged else position


def survey(file: File, positions: FilePositions, reader: Reader) -> None:
    """Works a position and its digests out again, for today's encoding and limit. Nothing is loaded."""
    with suppress(FileError):  # Reading it will fail as well, and say why.
        if found := reader.survey(file, positions[file.url]):
            positions[file.url], digests = found
            positions.digests.remove(found[0].stream)
            positions.digests.add(found[0].stream, digests if reader.compares else b"")


def take_missing_digests(files: Sequence[File], positions: FilePositions, reader: Reader) -> None:
    """Once, for the local files that were read without any: the newest, as far as the job's limit goes."""
    missing = [file for file in files if positions[file.url].stream and positions[file.url].digested != HASH]
    room = MOST_IN_A_JOB
    for file in sorted(missing, key=lambda file: -file.written):
        position = positions[file.url]
        room -= min(position.mark.sequence, MOST_IN_A_FILE)
        if room >= 0 and not split_url(file.url)[0] and position.framing[:2] == reader.fingerprint[:2]:
            survey(file, positions, reader)
        positions[file.url] = positions[file.url]._replace(digested=HASH)
