"""Keeps the cost of a commit and the size of a table from growing with the number of commits."""

import logging
import re
import time
from collections.abc import Sequence

from deltalake import CommitProperties, DeltaTable
from deltalake.exceptions import CommitFailedError

from pointsmith import PointsmithError
from pointsmith_plugins.delta.folder import Folder
from pointsmith_plugins.delta.log import Log, log_file
from pointsmith_plugins.delta.version import DataFile

logger = logging.getLogger(__name__)

MOST_SMALL_FILES = 32
CLEAN_EVERY = 100
BUSY_COMMITS = 1000
"""In a day. With Delta Lake's own retention of 30 days, the log of such a table makes each commit slow."""
RETENTION = "interval 1 hours"

_SMALL_FILE = 2**24
_MOST_BYTES_AT_ONCE = 2**26
_FILE_RETENTION, _LOG_RETENTION = "delta.deletedFileRetentionDuration", "delta.logRetentionDuration"
# Not `load-` files: no version names those until their full load ends, however long that takes.
_OWN_FILE = re.compile(r"part-[0-9a-f]{32}\.parquet")


def keep_up(folder: Folder, files: Sequence[DataFile], before: int, now: int) -> None:
    """After a commit that took the table from one version to another. What fails is tried again after a later one."""
    try:
        with folder.explained():
            if to_compact(files):
                now = _compact(Log(folder))
            if now // CLEAN_EVERY > max(before, 0) // CLEAN_EVERY:
                _clean(folder)
    except PointsmithError as error:
        lost_a_race = isinstance(error.__cause__, CommitFailedError)
        logger.log(logging.DEBUG if lost_a_race else logging.WARNING, "The table's upkeep is put off: %s", error)


def to_compact(files: Sequence[DataFile]) -> list[DataFile]:
    """A file joins only smaller ones that add up to its size, so that each row is rewritten just a few times."""
    small = sorted((file for file in files if file.size < _SMALL_FILE), key=lambda file: file.size)
    if len(small) < MOST_SMALL_FILES:
        return []
    total = count = 0
    for number, file in enumerate(small, 1):
        if total + file.size > _MOST_BYTES_AT_ONCE:
            break
        count = number if file.size <= total else count
        total += file.size
    return small[:count]


def _compact(log: Log) -> int:
    version = log.next_version()
    version.combine(to_compact(version.files))
    return log.commit_compaction(version)


def _clean(folder: Folder) -> None:
    table = DeltaTable(folder.uri, storage_options=folder.options)
    properties = table.metadata().configuration
    unset = {name: RETENTION for name in (_FILE_RETENTION, _LOG_RETENTION) if name not in properties}
    earlier = folder.modified(log_file(table.version() - BUSY_COMMITS)) if unset else None
    if earlier and time.time() - earlier < 86_400:
        table.alter.set_table_properties(unset, commit_properties=CommitProperties(max_commit_retries=0))
        properties |= unset
    if _FILE_RETENTION in properties:
        for path in filter(_OWN_FILE.fullmatch, table.vacuum(dry_run=True, full=True)):
            folder.discard(path)
    table.create_checkpoint()
    table.cleanup_metadata()
